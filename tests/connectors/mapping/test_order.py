import random

import pytest

from beliefwax.connectors.files import feed
from beliefwax.connectors.files.formats import content
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.messages import Counters
from tests.connectors.mapping.maps import details, mapped
from tests.support import write_lines


@pytest.mark.parametrize(
    ("order_by", "keys", "expected"),
    [
        ("k", ["10", "", "9", "9.5", "9"], [2, 4, 3, 0, 1]),
        ("k DESC", ["10", "9", "11"], [2, 0, 1]),
        ("k", ["10/24/2026", "3/24/2026", "2026-05-01T00:00+02:00"], [1, 2, 0]),
        ("k % 2, x desc", ["1", "2", "3", "4"], [3, 1, 2, 0]),
        (["k", "-x"], ["b", "a", "a"], [2, 1, 0]),
    ],
)
def test_rows_come_in_the_order_of_their_keys(tmp_path, order_by, keys, expected):
    rows = [{"k": key, "x": n} for n, key in enumerate(keys)]
    assert details(mapped(tmp_path, rows, order_by=order_by, details__x="x").run()) == expected


def test_a_key_that_cannot_be_read_makes_a_dead_letter_with_its_line(tmp_path):
    source = mapped(tmp_path, [{"k": 2}, {"k": "x"}, {"k": 1}], order_by="k")
    assert [event["offset"] for event in source.run()] == [4, 2]
    assert [(line, record) for line, _, record in source.dead_letters] == [
        (3, b'{"who":"p1","k":"x"}')
    ]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_restart_at_any_point_goes_on_in_the_same_order(tmp_path, monkeypatch, form):
    monkeypatch.setattr(content, "BLOCK_BYTES", 64)
    keys = random.Random(1).sample(range(20), 20)
    source = mapped(tmp_path, [{"x": k} for k in keys], form, 3, order_by="x", details__x="x")
    events = []
    while source.start().reader.behind:
        while source.reader.behind and not (polled := source.poll()):
            pass
        events += polled
    assert details(events) == list(range(20))


def test_what_is_appended_during_a_sort_is_sorted_by_itself_afterwards(tmp_path):
    source = mapped(tmp_path, [{"x": k} for k in (9, 5, 7)], "csv", 1, order_by="x", details__x="x")
    source.start()
    while not (events := source.poll()):
        pass
    write_lines(tmp_path / "log.csv", [b"p,8", b"p,1"])
    assert details(events + source.run()) == [5, 7, 9, 1, 8]


def test_a_followed_file_is_sorted_a_stretch_at_a_time(tmp_path):
    source = mapped(tmp_path, [{"x": 9}, {"x": 5}], order_by="x", details__x="x")
    assert details(source.start(follow=True).drain()) == [5, 9]
    write_lines(tmp_path / "log.csv", [b"p,8", b"p,1"])
    assert details(source.drain()) == [1, 8]


def test_a_file_too_large_to_sort_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "MAX_SORTED_BYTES", 100)
    with pytest.raises(BeliefwaxError, match="sorts up to 1 GiB"):
        mapped(tmp_path, [{"x": n} for n in range(100)], order_by="x").run()


def test_progress_follows_the_sorted_rows_and_not_the_reading_before_them(tmp_path):
    source = mapped(tmp_path, [{"x": n} for n in range(10, 50)], order_by="x").start()
    counters, done = Counters(), []
    while source.reader.behind:
        if source.reader.poll(counters, {"episodes": 10}):
            done.append(counters.bytes_read / (tmp_path / "log.csv").stat().st_size)
    assert done == pytest.approx([0.25, 0.5, 0.75, 1], abs=0.01)
