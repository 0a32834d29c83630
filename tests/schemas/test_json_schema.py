import json
import tomllib

import pytest
from jsonschema import Draft202012Validator

from beliefwax.producer.simulator import simulate
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.json_schema import FOLDER, NAMES, schema_text
from beliefwax.schemas.rules import default_text
from tests.model_cases import reasons, record, run, scene, vital
from tests.support import NOON, Operator, beliefwax, episode


def validator(name):
    return Draft202012Validator(json.loads(schema_text(name)))


def as_json(value):
    return json.loads(json.dumps(value))


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    simulate(folder, events=2000, agents=10)
    return {stream: (folder / f"{stream}.jsonl").read_bytes().splitlines() for stream in STREAMS}


@pytest.mark.parametrize("name", NAMES)
def test_the_published_file_is_current(name):
    hint = "run: python -m beliefwax.schemas.json_schema"
    assert (FOLDER / f"{name}.json").read_text() == schema_text(name), hint
    Draft202012Validator.check_schema(json.loads(schema_text(name)))


@pytest.mark.parametrize("stream", STREAMS)
def test_schema_and_flow_accept_simulated_events(simulated, stream):
    assert simulated[stream]
    check = validator(stream).validate
    for line in simulated[stream][:200]:
        check(json.loads(line))
    assert not reasons(Operator().feed(stream, simulated[stream]))


@pytest.mark.parametrize(
    ("stream", "event"),
    [
        ("episodes", episode(importance=2)),
        ("answers", {"id": "q", "kind": "public_api", "session": "s"}),
        ("vetoes", {"id": "v", "ms": NOON // 1000}),
        ("merges", {"session": "s", "ms": NOON}),
        ("scenes", scene("move key")[0] | {"to": "bag"}),
        ("scenes", scene("enter")[0] | {"actor": None}),
        ("deltas", record({"entity": "e", "additions": {"beliefs": [{"statement": "s"}]}})),
        ("vitals", vital("trust", peer="p")),
        ("vitals", vital("pulse")),
    ],
)
def test_schema_and_flow_refuse_the_same(stream, event):
    assert not validator(stream).is_valid(as_json(event))
    assert reasons(Operator().feed(stream, [event]))


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        (default_text(), True),
        ("query.health.weights.errors = 0.5", True),
        ("scenes.containers = 'ajar'", False),
        ("vitals.alfa = 0.5", False),
    ],
    ids=["defaults", "partial", "choice", "misspelt"],
)
def test_rules_files(text, is_valid):
    assert validator("rules").is_valid(tomllib.loads(text)) == is_valid


def written(schema, choice):
    """What a constrained writer might produce. Fails on what structured output does not take."""
    keywords = {"description", "type", "enum", "items", "anyOf", "minimum", "maximum"}
    assert schema.keys() <= keywords | {"properties", "required", "additionalProperties"}
    assert all(isinstance(option, str) for option in schema.get("enum", ()))
    if "anyOf" in schema:
        options = [written(option, choice) for option in schema["anyOf"]]
        return options[choice]
    if schema["type"] == "object":
        assert schema["required"] == list(schema["properties"])
        assert schema["additionalProperties"] is False
        return {name: written(field, choice) for name, field in schema["properties"].items()}
    if schema["type"] == "array":
        return [written(schema["items"], choice)]
    plain = {"string": "word", "number": 7, "boolean": True, "null": None}[schema["type"]]
    return schema.get("enum", [schema.get("maximum", plain)])[choice]


@pytest.mark.parametrize(("choice", "value"), [(0, '"word"'), (-1, '["word"]')])
def test_what_the_updater_may_write_is_applied(tmp_path, choice, value):
    output = written(json.loads(schema_text("updater")), choice)
    output["deltas"][0]["modelId"] = None
    validator("updater").validate(output)
    twice = [output | {"id": number, "agent": "a"} for number in "12"]
    history = run(tmp_path, "deltas", twice).query("memory-history").filter(record="2")
    assert history.filter(kind="attribute")["value"].to_list() == [None, value]
    resolved = history.filter(change="resolved")["value"].item()
    assert json.loads(resolved)["resolution"] == ("word" if choice == 0 else None)


def test_the_command_prints_one():
    assert beliefwax("schema", "Scenes").stdout == schema_text("scenes")
    assert "updater" in beliefwax("schema", "scene", status=2).stderr
