"""The schemas that a model reads, and what it is told when a call does not fit."""

import json
import re

import jsonschema
import pytest

from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.service.mcp.arguments import parse, schema_of
from beliefwax.service.mcp.tools import TOOLS
from tests.mcp_clients import visit


def delta(**fields):
    return {"id": "d", "agent": "a", "deltas": [{"entity": "boiler", **fields}]}


def parsed(tool, given):
    return parse(given, TOOLS[tool].arguments)


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_a_schema_is_valid_and_has_no_references(tool):
    schema = json.loads(text := json.dumps(schema_of(tool.arguments)))
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object"
    assert "$ref" not in text


def test_the_examples_in_descriptions_fit_their_schemas():
    queries = re.findall(r"\{.*?\}", TOOLS["query"].description)
    change = json.loads(TOOLS["apply_memory_delta"].description.partition("One delta: ")[2])
    assert len(queries) == 3
    for tool, given in [
        *(("query", json.loads(q)) for q in queries),
        ("apply_memory_delta", delta(**change)),
    ]:
        jsonschema.validate(given, schema_of(TOOLS[tool].arguments))
        assert parsed(tool, given)


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ({"agent": 7}, {"agent": "7"}),
        ({"tags": "queue_served"}, {}),
        ({"tags": '["queue_served"]'}, {}),
        ({"importance": "0.5", "tick": None}, {"importance": 0.5}),
        ({"channel": "body-signal"}, {"channel": "BODY_SIGNAL"}),
    ],
)
def test_a_slip_with_one_meaning_is_forgiven(slip, meant):
    assert parsed("record_episode", visit("e", **slip)) == parsed(
        "record_episode", visit("e", **meant)
    )


@pytest.mark.parametrize(
    ("tool", "given", "said"),
    [
        ("record_episode", visit(None), "`id` is missing. A new id"),
        ("record_episode", visit("e", importance=5), "importance: Expected `float` at most 1"),
        ("record_episode", visit("e", location="x"), "`location`; the fields are id, agent, place"),
        ("query", {"name": "belief"}, "name: `belief` is not one of answers, beliefs"),
        (
            "apply_memory_delta",
            delta(additions={"constraints": [{"description": "Never", "kind": "hard"}]}),
            "deltas[0].additions.constraints[0]: no field is called `kind`",
        ),
        (
            "apply_memory_delta",
            delta(additions={"openLoops": ["Call back"]}),
            "openLoops[0]: expected an object with the fields description, trigger",
        ),
    ],
)
def test_an_error_names_the_place_and_the_fix(tool, given, said):
    with pytest.raises(BeliefwaxError, match=re.escape(said)):
        parsed(tool, given)
