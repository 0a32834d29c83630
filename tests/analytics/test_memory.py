import json

import pytest

from tests.model_cases import at, record, run

WATER = "The boiler heats the water too"
BOILER = {
    "entity": "Flat 3 Boiler",
    "modelId": None,
    "type": "object",
    "subtype": "appliance",
    "summary": {"userIntent": "Asked when to service it", "keyPoints": ["Yearly"]},
    "additions": {
        "schema": [
            {"key": key, "type": "string", "description": "For the engineer", "required": True}
            for key in ("flat", "maker", "fuel", "installed", "warranty", "service_months")
        ],
        "attributes": {"flat": "3", "service_months": 12},
        "beliefs": [{"statement": WATER, "conviction": 0.95, "evidence": ["Cold showers"]}],
        "openLoops": [{"description": "Find the maker", "trigger": "A photo", "priority": "high"}],
        "constraints": [{"type": "soft", "description": "Mornings only", "source": "Said so"}],
        "relationships": [{"type": "inside", "target": "Flat 3"}],
    },
    "deductions": {},
    "reasoning": "A new appliance",
}
FOLLOW_UP = {
    "entity": "  flat 3 boiler",
    "additions": {"attributes": {"maker": 'Acme "Hot"'}},
    "deductions": {
        "beliefIds": [WATER, "never held"],
        "loopIds": ["find the maker"],
        "loopResolutions": {"Find the maker": "On the label"},
    },
}


@pytest.fixture(scope="module")
def boiler(tmp_path_factory):
    records = [record(BOILER, id="first"), record(FOLLOW_UP, id="second", seconds=60)]
    return run(tmp_path_factory.mktemp("boiler"), "deltas", records)


def model_after(path, *changes):
    """The model after one record for each pair of additions and deductions."""
    records = [record({"entity": "e", "additions": add, "deductions": cut}) for add, cut in changes]
    (model,) = run(path, "deltas", records).query("memories").to_dicts()
    return model


def test_the_first_state_is_still_there_as_of_its_time(boiler):
    (model,) = boiler.query("memories", as_of=at(59)).to_dicts()
    assert [field["populated"] for field in model["schema"]] == [1, 0, 0, 0, 0, 1]
    assert json.loads(model["attributes"]) == {"flat": "3", "service_months": 12}
    assert model["beliefs"][0] | {"id": ""} == {
        "id": "",
        "statement": WATER,
        "conviction": 0.95,
        "band": "stated",
        "evidence": ["Cold showers"],
    }
    assert model["constraints"][0]["source"] == "Said so"
    assert model["relationships"] == [{"type": "inside", "target": "Flat 3"}]
    assert model["recentDialog"][0]["keyPoints"] == ["Yearly"]
    assert boiler.query("loops", as_of=at(59))["priority"].to_list() == ["high"]
    assert boiler.query("questions", as_of=at(59)).height == 4


def test_a_second_record_fills_closes_and_withdraws(boiler):
    (model,) = boiler.query("memories", entity="FLAT 3 boiler").to_dicts()
    assert (model["entity"], model["subtype"]) == ("Flat 3 Boiler", "appliance")
    assert json.loads(model["attributes"])["maker"] == 'Acme "Hot"'
    assert model["beliefs"] == model["openLoops"] == []
    assert model["resolvedLoops"][0]["resolution"] == "On the label"
    assert boiler.query("questions")["key"].to_list() == ["fuel", "installed", "warranty"]
    assert boiler.query("loops").is_empty()


def test_history_names_the_record_behind_each_change(boiler):
    by_text = boiler.query("memory-history", item=WATER)
    assert by_text.select("record", "change").rows() == [("first", "added"), ("second", "removed")]
    assert boiler.query("memory-history", item=by_text["item"][0]).equals(by_text)
    assert boiler.query("memory-history", item="never held")["change"].to_list() == ["unmatched"]


def test_ids_from_a_result_work_in_a_later_record_on_a_replay(boiler, tmp_path):
    (model,) = boiler.query("memories", as_of=at(0)).to_dicts()
    cuts = {
        "beliefIds": [model["beliefs"][0]["id"]],
        "loopIds": [model["openLoops"][0]["id"]],
        "constraintIds": [model["constraints"][0]["id"]],
        "relationshipTargets": ["flat 3"],
        "schemaKeys": ["fuel"],
        "attributeKeys": ["flat"],
    }
    records = [record(BOILER), record({"modelId": model["modelId"], "deductions": cuts})]
    store = run(tmp_path, "deltas", records)
    (after,) = store.query("memories").to_dicts()
    assert not any(after[name] for name in ("beliefs", "openLoops", "constraints", "relationships"))
    assert store.query("questions")["key"].to_list() == ["flat", "maker", "installed", "warranty"]


def test_what_is_stated_again_keeps_one_entry(tmp_path):
    def stating(number, strength):
        return {
            "schema": [{"key": "k", "description": f"definition {number}"}],
            "attributes": {'a "key"': {"n": number}, "absent": None},
            "beliefs": [{"statement": "s", "conviction": number / 4, "evidence": ["e", number]}],
            "openLoops": [{"description": "l"}],
            "constraints": [{"description": "c", "type": strength}],
            "relationships": [{"type": "t", "target": "x"}],
        }, {}

    model = model_after(tmp_path, stating(3, "soft"), stating(2, "HARD"), stating(1, "soft"))
    assert [field["description"] for field in model["schema"]] == ["definition 3"]
    assert json.loads(model["attributes"]) == {'a "key"': {"n": 1}}
    beliefs = [(belief["conviction"], belief["evidence"]) for belief in model["beliefs"]]
    assert beliefs == [(0.25, ["e", "3", "2", "1"])]
    assert [constraint["type"] for constraint in model["constraints"]] == ["hard"]
    assert len(model["openLoops"]) == len(model["relationships"]) == 1


def test_what_was_withdrawn_starts_afresh(tmp_path):
    def stating(evidence):
        belief = {"statement": "s", "conviction": 1, "evidence": [evidence]}
        return {"beliefs": [belief], "openLoops": [{"description": "l"}]}

    cuts = {"beliefIds": ["s"], "loopIds": ["l"]}
    model = model_after(tmp_path, (stating("old"), {}), ({}, cuts), (stating("new"), {}))
    assert [belief["evidence"] for belief in model["beliefs"]] == [["new"]]
    assert (len(model["openLoops"]), model["resolvedLoops"]) == (1, [])


def test_conviction_bands_start_at_their_bounds(tmp_path):
    bands = {1: "stated", 0.9: "stated", 0.89: "implied", 0.7: "implied", 0.69: "inferred"}
    bands |= {0.5: "inferred", 0.49: "speculative", 0.3: "speculative", 0.29: "doubtful"}
    beliefs = [{"statement": str(value), "conviction": value} for value in bands]
    store = run(tmp_path, "deltas", [record({"entity": "e", "additions": {"beliefs": beliefs}})])
    assert dict(store.query("convictions").select("conviction", "band").rows()) == bands


def test_the_recent_dialog_is_the_newest_twenty(tmp_path):
    records = [record({"entity": "e", "summary": {"spirit": str(n)}}) for n in range(21)]
    (dialog,) = run(tmp_path, "deltas", records).query("memories")["recentDialog"].to_list()
    assert [int(summary["spirit"]) for summary in dialog] == list(range(1, 21))


def test_session_only_is_logged_and_changes_no_model(tmp_path):
    store = run(tmp_path, "deltas", [record(BOILER, memoryAction="session_only")])
    assert store.query("memories").is_empty()
    assert store.query("memory-history").select("kind", "text").rows() == [("session", "talked")]
