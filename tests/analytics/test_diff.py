"""`diff` says when more than the rules sets two stores apart."""

import pytest

from beliefwax.analytics import Store
from tests.faults.harness import episodes
from tests.support import beliefwax, episode, write_lines


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diff")
    logs = {"first": episodes(0, 9), "shorter": episodes(0, 8)}
    logs["edited"] = [*episodes(0, 8), episode(8)]
    logs["copied"] = logs["unkept"] = logs["first"]
    rules = {"copied": "places.alpha = 0.5", "unkept": "events.keep = false"}
    for name, events in logs.items():
        log = write_lines(folder / f"{name}-log" / "episodes.jsonl", events)
        given = ("--rules", "/dev/stdin") if name in rules else ()
        beliefwax("run", log, "--store", folder / name, *given, input=rules.get(name, ""))
    return folder


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        ("first", "copied", None),
        ("unkept", "unkept", None),
        ("first", "shorter", "episodes: 9 records against 8"),
        ("first", "edited", "episodes: as many records, but not the same events"),
        ("first", "unkept", "episodes: as many records, but from other files"),
    ],
)
def test_different_input_is_named(stores, first, second, said, caplog):
    Store(stores / first).diff(Store(stores / second), "ranking")
    assert ("read different input" in caplog.text) == bool(said)
    assert (said or "") in caplog.text
