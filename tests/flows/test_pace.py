from beliefwax.flows.source import Pace


def shares(pace, seconds_for_a_full_turn, turns=6):
    now, taken = 0.0, []
    for _ in range(turns):
        taken.append(pace.next(now, is_behind=True))
        now += taken[-1] * seconds_for_a_full_turn
    return taken


def test_quick_turns_double_up_to_the_full_size():
    assert shares(Pace(2), 1) == [1 / 8, 1 / 4, 1 / 2, 1, 1, 1]
    assert shares(Pace(2, largest=1 / 2), 1) == [1 / 8, 1 / 4, *[1 / 2] * 4]


def test_slow_turns_shrink_to_the_time_allowed():
    assert shares(Pace(2), 64) == [1 / 8, *[1 / 32] * 5]


def test_waiting_for_records_is_not_taken_for_a_slow_turn():
    pace = Pace(2)
    assert [pace.next(now, is_behind=False) for now in (0, 100, 200)] == [1 / 8] * 3
