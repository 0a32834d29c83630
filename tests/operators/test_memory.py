import pytest

from tests.model_cases import random_records, reasons, record, state
from tests.support import Operator

GOOD = {"entity": "kettle", "additions": {"attributes": {"litres": 2}}}


def believing(**fields):
    belief = {"statement": "s", "conviction": 1} | fields
    return {"entity": "e", "additions": {"beliefs": [belief]}}


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (believing(conviction=1.4), "deltas[1].additions.beliefs[0].conviction: expected"),
        (believing(statement=" "), "deltas[1].additions.beliefs[0].statement: expected"),
        ({"entity": "kettle", "modelId": "m-9"}, "deltas[1].modelId: unknown"),
        ({"entity": " "}, "deltas[1].entity: missing"),
    ],
)
def test_one_bad_delta_refuses_the_whole_record(bad, reason):
    operator = Operator().feed("deltas", [record(GOOD, bad)])
    (found,) = reasons(operator)
    assert found.startswith(reason)
    assert not operator.rows["memory_changes"]


def test_a_refused_record_changes_nothing():
    operator = Operator(shards=1).feed("deltas", [record(GOOD)])
    for each in random_records(seed=3, count=150):
        before, refused = (state(operator), len(operator.rows["memory_changes"])), reasons(operator)
        operator.feed("deltas", [each])
        is_same = (state(operator), len(operator.rows["memory_changes"])) == before
        assert is_same == (reasons(operator) != refused)
    assert 10 < len(reasons(operator)) < 100


def test_a_model_belongs_to_its_agent_from_the_delta_that_makes_it():
    model_id = Operator().feed("deltas", [record(GOOD)]).rows["memory_changes"][-1]["model_id"]
    assert model_id == "model-7efa36cd8630deb9"  # ids are handed to updaters, so they never change
    by_id = {"modelId": model_id}
    operator = Operator().feed("deltas", [record(GOOD, by_id), record(by_id, agent="other")])
    assert (operator.outcomes["applied"], operator.outcomes["dead_letters"]) == (1, 1)


def test_values_evidence_and_summaries_are_not_kept_in_state():
    def talk(number):
        delta = believing(evidence=[f"sign {number}"]) | {"summary": {"spirit": "x" * number}}
        delta["additions"]["attributes"] = {"notes": "y" * number}
        return record(delta)

    operator = Operator().feed("deltas", [talk(number) for number in range(500)])
    assert len(state(operator)[0]) < 200


@pytest.mark.parametrize(
    "deltas",
    [
        [{"entity": "e", "deductions": {"beliefIds": [""] * 20_000}}],
        [{"entity": "e", "additions": {"attributes": dict.fromkeys(map(str, range(20_000)), 1)}}],
        [{"entity": "e", "deductions": {"loopIds": ["l"]}}] * 10_001,
    ],
)
def test_a_record_with_too_many_entries_is_refused_at_the_limit(deltas):
    operator = Operator().feed("deltas", [record(*deltas)])
    assert "over the limit of 20,000 for one record" in reasons(operator)[0]
    assert not operator.rows["memory_changes"]


@pytest.mark.parametrize(("entries", "is_refused"), [(50, False), (500, True)])
def test_long_names_are_not_copied_into_rows_without_bound(entries, is_refused):
    name = "\N{MOUSE}" * 512
    operator = Operator().feed("deltas", [record({"entity": name})])
    delta = {"modelId": operator.rows["memory_changes"][-1]["model_id"]}
    delta["deductions"] = {"beliefIds": ["x" * 40 * (not is_refused)] * entries}
    operator.feed("deltas", [record(delta)])
    assert ["limit of 64 times" in reason for reason in reasons(operator)] == [True] * is_refused
