from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import NOON, Operator

DELETE = {"proceeds": "Delete", "options": ["Delete", "Delete nothing"]}


def question(at=0, **fields):
    return "answers", {"id": "q", "kind": "public_api", "session": "s", "ms": NOON + at, **fields}


def veto(at=10, **fields):
    return "vetoes", {"id": "v", "session": "s", "ms": NOON + at, **fields}


def merge(at=5, **fields):
    return "merges", {"commit": "c", "session": "s", "ms": NOON + at, **fields}


def standing(operator):
    """The lines that are left once each -1 has cancelled its twin."""
    sums = Counter()
    for row in operator.rows["queen_lines"]:
        unsigned = row.keys() - {"sign", "source", "partition", "offset", "seq"}
        line = frozenset((name, row[name]) for name in unsigned)
        sums[line] += row["sign"]
        assert sums[line] in (0, 1)
    return {line for line, total in sums.items() if total}


def verdicts(records):
    lines = (dict(line)["line"] for line in standing(Operator().feed_mixed(records)))
    return sorted(line for line in lines if line != "raised")


@pytest.mark.parametrize(
    ("fields", "line"),
    [
        ({"answer": "Proceed as planned, but tell me"}, "stamp"),
        ({"answer": "OK. Go_ahead!"}, "stamp"),
        ({"answer": "2)", "options": ["wait", "proceed as planned"]}, "stamp"),
        ({"answer": "A", "options": ["wait", "proceed as planned"]}, "no"),
        ({"answer": "3", "options": ["wait", "proceed as planned"]}, "no"),
        ({"answer": "ship it now", "proceeds": "Ship it"}, "stamp"),
        ({"answer": "proceed as planned", "proceeds": "Ship it"}, "no"),
        ({"answer": "run it as planned", "kind": "External_Mutation"}, "stamp"),
        ({"answer": "yes please"}, "stamp"),
        ({"answer": "Yep"}, "stamp"),
        ({"answer": "👍🏽"}, "stamp"),
        ({"answer": "ok 👍"}, "stamp"),
        ({"answer": "👎"}, "no"),
        ({"answer": "👍 but keep a backup"}, "no"),
        ({"answer": ""}, "unclear"),
        ({"answer": " ... "}, "unclear"),
        ({"answer": "Delete nothing", **DELETE}, "no"),
        ({"answer": "delete nothing, please", **DELETE}, "no"),
        ({"answer": "2", **DELETE}, "no"),
        ({"answer": "Delete it", **DELETE}, "stamp"),
        ({"answer": "Yes", "proceeds": "No", "options": ["Yes", "No"]}, "no"),
        ({"answer": "Yes", "options": ["Yes", "No"]}, "stamp"),
        ({"answer": "C", "proceeds": "C++", "options": ["C++", "C"]}, "no"),
        ({"answer": "1", "options": ["Proceed as planned (safe)", "Wait"]}, "stamp"),
        ({"answer": "why?"}, "no"),
        ({"answer": "yes", "verdict": "asked_back"}, "asked_back"),
        ({"verdict": "redirected"}, "no"),
        ({"answer": "yes", "dismissed": "stale"}, "stamp"),
        ({"answer": "yes", "answered_ms": NOON + 2, "dismissed": "stale"}, "dismissed"),
    ],
)
def test_answers(fields, line):
    assert verdicts([question(**fields)]) == [line]


@pytest.mark.parametrize(
    ("records", "lines"),
    [
        ([veto(), merge()], ["missed"]),
        ([veto(), merge(10)], ["missed"]),
        ([veto(), merge(11)], ["merge_unknown"]),
        ([veto(merged=False), merge()], []),
        ([veto(), merge(), merge(6, landed=False)], []),
        ([veto(), merge(), merge(11, landed=False)], ["missed"]),
        ([veto(), merge(), merge(6, landed=False), merge(commit="d")], ["missed"]),
        ([veto(merged=True), question(10)], []),
        ([veto(merged=True), question(11)], ["missed"]),
        ([veto(merged=True), question(node="other")], ["missed"]),
        ([veto(merged=True), question(kind="reach")], ["missed"]),
        ([veto(merged=True), veto(12, merged=True)], ["missed"]),
        ([veto(kind="regret", merged=False)], ["missed"]),
        ([veto(kind="regret", strong=False)], []),
        ([veto(merged=True, session="")], []),
    ],
)
def test_misses(records, lines):
    assert verdicts(records) == verdicts(records[::-1]) == lines


def test_the_earliest_closing_stands_and_is_credited_to_who_answered():
    late = question(answer="yes", answered_ms=NOON + 9000, engineer="asked")
    early = question(answer="no", answered_ms=NOON + 4000, engineer="asked", answered_by="other")
    lines = map(dict, standing(Operator().feed_mixed([late, early])))
    (closing,) = [line for line in lines if line["line"] != "raised"]
    assert (closing["line"], closing["engineer"], closing["waited_seconds"]) == ("no", "other", 4)


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (question(kind="hunch"), "kind: `hunch` is not one of"),
        (question(ms=None), "time: missing"),
        (question(ms=NOON // 1000), "ms: outside the years"),
        (question(answered_time="1970-01-21T00:00:00"), "answered_time: outside the years"),
    ],
)
def test_a_refused_question_names_its_field_and_changes_nothing(record, reason):
    operator = Operator().feed_mixed([record])
    assert operator.rows["dead_letters"][0]["reason"].startswith(reason)
    assert not operator.rows["queen_lines"]


moment = st.integers(0, 4)
name = st.sampled_from(["x", "y"])
records = st.one_of(
    st.builds(
        question,
        moment,
        id=name,
        session=name,
        engineer=name,
        answer=st.sampled_from([None, "yes", "no"]),
        answered_ms=st.none() | moment.map(NOON.__add__),
        dismissed=st.sampled_from([None, "stale"]),
    ),
    st.builds(
        veto,
        moment,
        id=name,
        session=name,
        owner=name,
        kind=st.sampled_from(["veto", "veto", "regret"]),
        merged=st.sampled_from([None, None, True, False]),
    ),
    st.builds(merge, moment, session=name, commit=name, landed=st.booleans()),
)


@settings(max_examples=150)
@given(st.lists(records, min_size=3, max_size=14), st.randoms(use_true_random=True))
def test_the_lines_are_the_same_for_any_order_and_any_repeats(log, chance):
    shuffled = log + chance.choices(log, k=4)
    chance.shuffle(shuffled)
    disturbed = Operator(shards=1).feed_mixed(shuffled[:5]).restart().feed_mixed(shuffled[5:])
    assert standing(disturbed) == standing(Operator(shards=1).feed_mixed(log))
    assert disturbed.outcomes.total() == len(shuffled)
