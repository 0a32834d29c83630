from beliefwax.flows.source import AdaptiveBatchSize


def fractions(size, seconds_for_a_full_batch, batches=6):
    now, taken = 0.0, []
    for _ in range(batches):
        taken.append(size.next(now, is_behind=True))
        now += taken[-1] * seconds_for_a_full_batch
    return taken


def test_quick_batches_double_up_to_the_full_size():
    assert fractions(AdaptiveBatchSize(2), 1) == [1 / 8, 1 / 4, 1 / 2, 1, 1, 1]


def test_slow_batches_shrink_to_the_time_allowed():
    assert fractions(AdaptiveBatchSize(2), 64) == [1 / 8, *[1 / 32] * 5]


def test_waiting_for_records_is_not_taken_for_a_slow_batch():
    size = AdaptiveBatchSize(2)
    assert [size.next(now, is_behind=False) for now in (0, 100, 200)] == [1 / 8] * 3
