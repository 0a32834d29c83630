from collections import Counter

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beliefwax.operators.models.queen import Queen, misses
from beliefwax.operators.models.queen.session import Session
from beliefwax.schemas.queen import Merge
from beliefwax.schemas.rules import load_rules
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
        row = row | {"files": tuple(row["files"] or ())}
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


FIX = veto(kind="regret", files=["a.py", "b.py"])


@pytest.mark.parametrize(
    ("records", "lines"),
    [
        ([FIX], ["missed", "rework"]),
        ([FIX, question()], ["rework"]),
        ([FIX, question(files=["c.py"])], ["rework"]),
        ([FIX, question(files=["c.py", "b.py"])], ["rework_asked"]),
        ([FIX, question(), question(11, id="r", files=["a.py"])], ["rework"]),
        ([FIX, question(files=["a.py"], session="other")], ["missed", "rework"]),
        ([veto(files=["a.py"]), question(), merge()], ["rework"]),
        ([veto(files=["a.py"]), question()], []),
        ([veto(kind="regret"), question()], []),
    ],
)
def test_only_a_question_about_its_files_excuses_rework(records, lines):
    assert verdicts(records) == verdicts(records[::-1]) == lines


@pytest.mark.parametrize(
    ("versions", "line"),
    [
        ([{"answer": "no"}, {"answer": "no", "verdict": "unclear"}], "unclear"),
        ([{"verdict": "redirected"}, {"answer": "why this?"}], "asked_back"),
        ([{"verdict": "redirected"}, {"verdict": "unclear"}], "unclear"),
        ([{"answer": "why?"}, {"verdict": "informed"}, {"verdict": "accepted"}], "stamp"),
        ([{"one_sided": True}, {"answer": "yes", "answered_ms": NOON + 9}], "stamp"),
        ([{"one_sided": True}, {"one_sided": True, "dismissed": "stale"}], "dismissed"),
        ([{"one_sided": True, "answer": "no"}, {}], "one_sided"),
    ],
)
def test_which_version_of_an_answer_stands(versions, line):
    records = [question(kind="plan", **fields) for fields in versions]
    assert verdicts(records) == verdicts(records[::-1]) == [line]


def test_a_permission_in_two_logs_has_the_decision_of_one_and_the_words_of_the_other():
    said = {"answer": "ok", "answered_ms": NOON + 5000, "command": "go test", "one_sided": True}
    logs = [
        question(kind="permission", **said),
        question(4990, kind="permission", verdict="redirected"),
    ]
    for records in (logs, logs[::-1]):
        lines = map(dict, standing(Operator().feed_mixed(records)))
        (closing,) = [line for line in lines if line["line"] != "raised"]
        found = [closing[name] for name in ("line", "text", "waited_seconds", "command")]
        assert found == ["no", "ok", 5, "go test"]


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
files = st.lists(name, max_size=2)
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
        kind=st.sampled_from(["public_api", "permission"]),
        verdict=st.sampled_from([None, None, "accepted", "redirected"]),
        one_sided=st.booleans(),
        files=files,
    ),
    st.builds(
        veto,
        moment,
        id=name,
        session=name,
        owner=name,
        kind=st.sampled_from(["veto", "veto", "regret"]),
        merged=st.sampled_from([None, None, True, False]),
        files=files,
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


@settings(max_examples=100)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 8), st.booleans()), max_size=14),
    st.randoms(use_true_random=True),
)
def test_misses_agree_with_a_plain_reading_of_the_merges(merges, chance):
    def plainly(time):
        latest = {}
        for commit, _, landed in sorted(
            (each for each in merges if each[1] <= time), key=lambda each: (each[1], not each[2])
        ):
            latest[commit] = landed
        return "missed" if any(latest.values()) else None if latest else "merge_unknown"

    log = [veto(time, id=str(time)) for time in range(9)]
    log += [merge(time, commit=commit, landed=landed) for commit, time, landed in merges]
    chance.shuffle(log)
    operator = Operator(shards=1).feed_mixed(log[:10]).restart().feed_mixed(log[10:])
    found = {line["id"]: line["line"] for line in map(dict, standing(operator))}
    assert [found.get(str(time)) for time in range(9)] == list(map(plainly, range(9)))


@pytest.mark.parametrize(
    "later",
    [
        [merge(-n, commit=str(n)) for n in range(300)],
        [merge(-n) for n in range(300)],
        [merge(-999)] + [merge(-n, commit=str(n // 2), landed=n % 2 == 1) for n in range(300)],
        [question(-n, id=str(n), files=["a.py"]) for n in range(300)],
    ],
)
@pytest.mark.parametrize("ids", [1, 100])
def test_a_record_judges_only_the_vetoes_that_it_can_change(monkeypatch, later, ids):
    calls, weigh = [], misses._weigh
    monkeypatch.setattr(misses, "_weigh", lambda *given: calls.append(1) or weigh(*given))
    Operator().feed_mixed([veto(n, id=str(n % ids), files=["a.py"]) for n in range(100)] + later)
    assert len(calls) == 200


def test_a_session_of_format_1_continues():
    time = NOON * 1000
    fact = [time, "missed", "veto", None, None, None, None]
    saved = [None, time - 9, {}, {"v": [[[fact, None]], fact]}, {"c": [[time - 9, False]]}]
    session = msgspec.convert(saved, Session)
    reverted = Merge(session="s", commit="c", landed=False)
    (row,) = Queen(load_rules().queen).apply(session, reverted, time - 1)
    assert (row.line, row.sign, row.id) == ("missed", -1, "v")
