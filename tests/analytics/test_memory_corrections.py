"""Deltas as language models really write them: corrections, other spellings, wrong types."""

import json

import msgspec
import pytest

from beliefwax.operators.models.memory import Memory, Mind
from beliefwax.operators.models.memory_ids import text_id
from beliefwax.schemas.memory import Delta
from tests.model_cases import at, record, run

PLAIN = "Ann's café is open 9-5"
SPELLINGS = [
    "Ann\u2019s café is open 9-5",
    "Ann's café is open 9-5.",
    "ANN'S  CAFE\u0301 is\u00a0open 9\u20135. ",
]
LISTS = ("beliefs", "openLoops", "constraints", "relationships")


def adding(text, entity="e"):
    additions = {
        "beliefs": [{"statement": text, "conviction": 1}],
        "openLoops": [{"description": text}],
        "constraints": [{"description": text}],
        "relationships": [{"type": "near", "target": text}],
    }
    return {"entity": entity, "additions": additions}


def deducting(text, entity="e"):
    names = ("beliefIds", "loopIds", "constraintIds", "relationshipTargets")
    return {"entity": entity, "deductions": {name: [text] for name in names}}


def only_model(path, *deltas):
    (model,) = run(path, "deltas", [record(delta) for delta in deltas]).memories().to_dicts()
    return model


def test_a_delta_never_removes_what_it_adds(tmp_path):
    def correcting(value, kind):
        delta = adding("s") | deducting("s")
        delta["additions"] |= {"attributes": {"k": value}, "schema": [{"key": "k", "type": kind}]}
        delta["deductions"] |= {"attributeKeys": ["k"], "schemaKeys": ["k"]}
        return delta

    model = only_model(tmp_path, correcting("one", "string"), correcting(2, "number"))
    assert json.loads(model["attributes"]) == {"k": 2}
    assert [field["type"] for field in model["schema"]] == ["number"]
    assert [len(model[name]) for name in LISTS] == [1, 1, 1, 1]


def test_a_resolution_alone_resolves_its_loop(tmp_path):
    resolving = {"entity": "e", "deductions": {"loopResolutions": {"s": "Done", "other": "Too"}}}
    store = run(tmp_path, "deltas", [record(adding("s")), record(resolving)])
    changes = store.query("memory-history", kind="loop").select("change", "text").rows()
    assert changes == [("added", "s"), ("resolved", "s"), ("unmatched", "other")]
    assert store.memories()["resolvedLoops"][0][0]["resolution"] == "Done"


def test_only_a_value_of_its_type_closes_a_question(tmp_path):
    fitting = {
        "number": [1.5, -2, "2019"],
        "Integer": [3, 3.0],
        "boolean": [False, "yes"],
        "string": ["red", 12],
        "date": ["2026-03-04", "4 March"],
        "array": [["a"]],
        "object": [{"a": 1}],
        "colour": [True],
        None: [["a"], True],
    }
    unfit = {
        "number": ["unknown", "1 or 2", True, [1]],
        "Integer": [3.5],
        "boolean": ["maybe", 7],
        "string": ["", " ", True, ["a"], {"a": 1}],
        "date": ["soon", False],
        "array": ["a"],
        "object": [["a"]],
    }
    pairs = [(kind, v) for table in (fitting, unfit) for kind in table for v in table[kind]]
    additions = {
        "schema": [{"key": str(n), "type": kind} for n, (kind, _) in enumerate(pairs)],
        "attributes": {str(n): value for n, (_, value) in enumerate(pairs)},
    }
    store = run(tmp_path, "deltas", [record({"entity": "e", "additions": additions})])
    found = store.query("questions").select("type", "value").rows()
    assert [(kind, json.loads(value)) for kind, value in found] == [
        (kind, value) for kind in unfit for value in unfit[kind]
    ]


@pytest.mark.parametrize("first", [PLAIN, SPELLINGS[-1]])
def test_spellings_of_one_text_are_one_thing_with_the_first_one_s_id(tmp_path, first):
    deltas = [adding(text, entity=text) for text in (first, PLAIN, *SPELLINGS)]
    model = only_model(tmp_path / "added", *deltas)
    assert [len(model[name]) for name in LISTS] == [1, 1, 1, 1]
    assert model["modelId"] == text_id("model", first)
    assert model["beliefs"][0]["id"] == text_id("belief", first)
    model = only_model(tmp_path / "deducted", deltas[0], deducting(SPELLINGS[0], SPELLINGS[1]))
    assert not any(model[name] for name in LISTS)


def test_texts_that_differ_in_meaning_stay_apart(tmp_path):
    texts = ["It is 1.5", "It is 15", "It is 1.5?", "x2", "x²"]
    assert len(only_model(tmp_path, *map(adding, texts))["beliefs"]) == len(texts)


def test_filters_take_any_spelling(tmp_path):
    store = run(tmp_path, "deltas", [record(adding(SPELLINGS[0], SPELLINGS[1]))])
    assert store.query("memory-history", entity=SPELLINGS[2], item=PLAIN).height == 4


def test_a_log_may_name_the_id_of_a_second_spelling(tmp_path):
    second = SPELLINGS[0]
    by_id = {
        "modelId": text_id("model", second),
        "deductions": {"beliefIds": [text_id("belief", second)]},
    }
    assert not only_model(tmp_path, adding(PLAIN, PLAIN), adding(second, second), by_id)["beliefs"]


def test_a_snapshot_of_format_1_keeps_its_ids_and_learns_the_spellings():
    text = SPELLINGS[0]
    model_id, belief_id = "model-3526bca67ee44278", "belief-3526bca67ee44278"
    items = {"belief": {belief_id: [1, text, None]}, "relationship": {"link": [2, text, None]}}
    saved = [None, {model_id: [text, "", "", 2, 0, items, {text.casefold(): ["link"]}]}]
    mind = msgspec.msgpack.decode(msgspec.msgpack.encode(saved), type=Mind)
    event = msgspec.convert(record(deducting(PLAIN, PLAIN)), Delta)
    rows = Memory().apply(mind, event, None)
    removed = [(row.model_id, row.item) for row in rows if row.change == "removed"]
    assert removed == [(model_id, belief_id), (model_id, "link")]
    assert (text_id("model", text), text_id("belief", text)) == (model_id, belief_id)


def test_a_late_record_makes_nothing_older(tmp_path):
    records = [record(adding("s"), seconds=seconds) for seconds in (60, 0)]
    store = run(tmp_path, "deltas", [*records, record(adding("s"), ms=None)])
    assert store.memories()["updated"].item() == store.query("convictions")["time"].item() == at(60)


def test_a_name_that_deltas_do_not_have_is_logged_and_the_rest_applied(tmp_path):
    delta = adding("s") | {"deductions": {"beliefs": ["old"], "loops": []}}
    delta["additions"]["facts"] = {"k": 1}
    store = run(tmp_path, "deltas", [record(delta)])
    assert store.query("memory-history", kind="unread").select("text", "value").rows() == [
        ("additions.facts", '{"k":1}'),
        ("deductions.beliefs", '["old"]'),
    ]
    assert store.query("convictions").height == 1
