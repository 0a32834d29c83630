import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from beliefwax.analytics.results import queen
from tests.model_cases import at, stored
from tests.support import NOON, Operator

DAY = 86_400


def asked(name, seconds, answer=None, after=60, **fields):
    """The open record, and then the answered one."""
    question = {"id": name, "session": name, "kind": "irreversible", "engineer": "eng-1", **fields}
    question["ms"] = NOON + 1000 * seconds
    closing = {"answer": answer, "answered_ms": question["ms"] + 1000 * after}
    return [("answers", question)] + [("answers", question | closing)] * (answer is not None)


def vetoed(session, seconds, **fields):
    return [("vetoes", {"id": "v", "session": session, "ms": NOON + 1000 * seconds, **fields})]


LOG = [
    *asked("a", 0, "Not yet!", after=10),
    *asked("b", 100, "not yet", after=20),
    *vetoed("b", 200, merged=True),
    *asked("c", 300, "ok", after=90, engineer="eng-2"),
    *asked("d", 400, question="Drop it?"),
    *asked("e", DAY, "stop", after=1000, engineer="eng-2"),
    *vetoed("f", 2 * DAY, kind="regret", owner="eng-2", correction="it broke the export"),
]


def store_of(path, log):
    return stored(path, Operator().feed_mixed(log))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """In this order, a miss is logged and then taken back."""
    return store_of(tmp_path_factory.mktemp("store"), LOG[::-1])


def test_the_yield_and_its_interval(store):
    team = store.team_yield().row(0, named=True)
    assert [team[name] for name in ("no", "stamps", "missed", "reward")] == [3, 1, 1, -1]
    assert [team["share_low"], team["share_high"]] == pytest.approx([0.3006, 0.9544], abs=1e-4)
    assert store.team_yield(alpha=2, beta=0.5)["reward"].item() == 0.5


def test_a_group_with_only_a_miss_has_no_share(store):
    rows = store.team_yield(by="day,engineer")["engineer", "answered", "missed", "share_low"].rows()
    assert [row[:3] for row in rows] == [
        ("eng-1", 2, 0),
        ("eng-2", 1, 0),
        ("eng-2", 1, 0),
        ("eng-2", 0, 1),
    ]
    assert rows[-1][-1] is None


def test_a_plain_date_covers_its_whole_day(store):
    day = str(at(DAY).date())
    assert store.team_yield(since=day, until=day)["answered"].item() == 1
    assert store.team_yield(as_of=day)["answered"].item() == 4
    assert store.team_yield(until=at(10))["answered"].item() == 0
    assert store.team_yield(as_of=at(10))["answered"].item() == 1


def test_what_lies_behind_the_yield(store):
    assert store.query("waits")["median_seconds"].item() == 55
    assert store.query("open-escalations")["id", "question"].rows() == [("d", "Drop it?")]
    assert store.query("open-escalations", as_of=at(350))["id"].to_list() == ["c"]
    assert store.query("misses")["cause", "correction"].rows() == [
        ("regret", "it broke the export")
    ]
    assert store.query("no-answers").rows() == [("not yet", 2, 1), ("stop", 1, 1)]


@settings(max_examples=10)
@given(st.integers(0, len(LOG) - 1), st.integers())
def test_as_of_equals_a_fresh_run_over_that_prefix(tmp_path_factory, cut, seed):
    whole = store_of(tmp_path_factory.mktemp("whole"), random.Random(seed).sample(LOG, len(LOG)))
    prefix = store_of(tmp_path_factory.mktemp("prefix"), LOG[: cut + 1])
    last = LOG[cut][1]
    as_of = at((last.get("answered_ms", last["ms"]) - NOON) / 1000)
    for result in queen.RESULTS:
        assert_frame_equal(whole.query(result.name, as_of=as_of), prefix.query(result.name))


@pytest.fixture(scope="module")
def coding(tmp_path_factory):
    shell = {"kind": "permission", "tool": "Bash", "command": "go test", "session": "s"}
    log = [
        *asked("a", 0, "yes", after=3600, files=["a.py"], **shell),
        *asked("b", 1, "no", after=1800, one_sided=True, **shell),
        *asked("c", 2, one_sided=True, **shell),
        *asked("d", 3, "why?", after=1800, kind="prose", question="Done. " * 50 + "Commit?"),
        *vetoed("s", DAY, id="v", kind="regret", files=["a.py"]),
        *vetoed("s", DAY, id="w", kind="regret", files=["b.py"]),
    ]
    return store_of(tmp_path_factory.mktemp("coding"), log[::-1])


def test_one_sided_answers_are_shown_and_enter_no_share(coding):
    assert coding.query("answers")["id", "answer", "verdict", "one_sided"].rows() == [
        ("c", None, None, True),
        ("b", "no", "redirected", True),
        ("d", "why?", "asked_back", False),
        ("a", "yes", "accepted", False),
    ]
    team = coding.team_yield()["answered", "share", "reward", "one_sided", "asked_back"]
    assert team.row(0) == (1, 0, -1, 2, 1)


def test_an_unlogged_decision_is_neither_open_nor_a_wait(coding):
    assert coding.query("open-escalations").is_empty()
    assert coding.query("waits")["answered", "timed", "total_hours"].row(0) == (3, 3, 2)


def test_a_question_in_prose_keeps_its_end(coding):
    assert coding.query("answers", verdict="asked_back")["question"].item().endswith("Commit?")


@pytest.mark.parametrize(
    ("by", "name"), [("tool", "Bash"), ("command", "go test"), ("session", "s")]
)
def test_groups_and_filters_by_what_was_asked_about(coding, by, name):
    assert coding.team_yield(by=by, **{by: name})[by, "stamps"].rows() == [(name, 1)]
    assert coding.query("waits", by=by, **{by: name})[by, "total_hours"].rows() == [(name, 1.5)]


def test_rework_stands_beside_the_misses(coding):
    assert coding.team_yield()["missed", "rework", "rework_asked"].row(0) == (0, 1, 1)
    assert coding.query("rework")["files", "asked"].rows() == [(["a.py"], True), (["b.py"], False)]
