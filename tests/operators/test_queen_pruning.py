"""What the queen drops of a session, and what it makes of a record that comes afterwards."""

import pytest

from beliefwax.operators.models.queen.pruning import prune_sessions
from beliefwax.operators.models.queen.session import Session
from tests.operators.test_queen import merge, question, standing, veto
from tests.support import NOON, Operator

CUT = 100
FINISHED = [question(answer="no", files=["a.py"]), merge(), veto()]


def cut_short(records, spared=0):
    operator = Operator(shards=1).feed_mixed(records)
    (shard,) = operator._shards.values()
    finished = prune_sessions(shard.state, (NOON + CUT) * 1000, spared)
    return operator.restart(), finished, shard.state["0:s"]


def lines(operator):
    return sorted(dict(line)["line"] for line in standing(operator))


def test_a_finished_session_keeps_only_its_first_escalation():
    operator, finished, session = cut_short(FINISHED)
    assert finished == 1
    assert session == Session(NOON * 1000, pruned_before=(NOON + CUT) * 1000)
    assert lines(operator.feed_mixed([veto(200, id="later", merged=True)])) == ["no", "raised"]


@pytest.mark.parametrize(
    "late", [*FINISHED, question(50, id="new"), veto(-5, id="new", merged=True)]
)
def test_a_record_from_before_the_cut_is_ignored_and_counted(late):
    operator, _, _ = cut_short(FINISHED)
    assert lines(operator.feed_mixed([late])) == ["no", "raised"]
    assert operator.outcomes["ignored"] == 1


def test_an_open_question_stays_and_takes_its_answer():
    operator, finished, session = cut_short([*FINISHED, question(20, id="open")])
    assert (finished, list(session.questions)) == (0, ["open"])
    operator.feed_mixed([question(20, id="open", answer="yes")])
    assert lines(operator) == ["no", "raised", "raised", "stamp"]


def test_a_session_that_goes_on_still_knows_that_its_work_had_merged():
    merges = [merge(at, commit=f"c{at}", landed=at == 1) for at in range(1, 30)]
    operator, _, session = cut_short([*merges, merge(150, commit="new", landed=False)])
    assert len(session.commits) < 10
    assert lines(operator.feed_mixed([veto(200)])) == ["missed"]


def test_a_short_session_that_goes_on_can_be_spared():
    operator, _, _ = cut_short([*FINISHED, question(200, id="later")], spared=3)
    assert operator.feed_mixed([question(50, id="late")]).outcomes["ignored"] == 0
