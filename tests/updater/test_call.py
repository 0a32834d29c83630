"""The one call in Python."""

import json
import traceback

import numpy as np
import pytest

from beliefwax.embedded import Models
from beliefwax.producer import BeliefwaxError, EndpointError, InvalidEvent, NotDistilled, distill
from beliefwax.producer.updater.prompt import INSTRUCTIONS
from beliefwax.schemas.json_schema import schema_text
from tests.updater.stand_in import HANG, KEY, CutShort, Status, exchange


def test_a_record_applies_and_the_next_exchange_is_shown_its_model(model):
    models = Models()
    for number in range(2):
        given = exchange(number, agent=np.int64(7), time="2026-03-01T10:00:00Z")
        record = distill(given, models.query("memories"), model="small")
        assert models.apply("deltas", record)[0].outcome == "applied"
    assert (record.id, record.agent, record.time.day) == ("x-1", "7", 1)
    assert models.query("memories")["attributes"].to_list() == ['{"count":2}']
    wanted = model.requests[0]["response_format"]["json_schema"]
    assert wanted["strict"] and wanted["schema"] == json.loads(schema_text("updater"))
    assert model.keys == [f"Bearer {KEY}"] * 2


def test_another_agents_memory_is_not_shown_nor_can_a_reply_write_to_it(model):
    model.script.append('```json\n{"deltas": [], "sessionAction": "", "agent": "bo"}\n```')
    record = distill(exchange(1), [{"agent": "bo", "entity": "Boiler"}], model="small")
    assert record.agent == "ada" and "existingModel" not in model.given()[0]


def test_a_large_memory_is_cut_to_the_targets_the_named_and_the_newest(model):
    def entity(name, day):
        return {"entity": name, "updated": f"2026-03-{day:02}", "attributes": {"a": "x" * 5000}}

    existing = [entity("Boiler", 1), entity("Cat", 2), entity("Ann", 3), entity("Van", 4)]
    distill(exchange(1, prompt="Plan for the cat"), existing, model="small")
    (given,) = model.given()
    assert [each["entity"] for each in given["existingModel"]] == ["Boiler", "Cat", "Van"]
    assert given["otherEntities"] == ["Ann"]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("Sure! Here it is", "not one JSON object"),
        ("", "not one JSON object"),
        ("[]", "not one JSON object"),
        ('{"deltas": []}', "sessionAction: missing"),
        ('{"deltas": [{"type": "cat"}], "sessionAction": ""}', r"deltas[0].entity: missing"),
        ('{"deltas": [{"modelId": "m-1"}], "sessionAction": ""}', "no existing model has the id"),
        (
            '{"deltas": [{"entity": "a", "additions": {"beliefs": '
            '[{"statement": "b", "conviction": 80}]}}], "sessionAction": ""}',
            "conviction",
        ),
    ],
)
def test_a_reply_that_does_not_fit_is_retried_once_with_the_reason(model, reply, reason):
    model.script += [reply, None, reply, reply]
    assert distill(exchange(1), model="small").deltas[0].entity == "Boiler"
    assert reason in model.requests[1]["messages"][-1]["content"]
    with pytest.raises(NotDistilled) as failure:
        distill(exchange(2), model="small")
    assert reason in str(failure.value) and len(model.requests) == 4


def test_facts_do_not_go_to_the_model_of_another_entity(model):
    def reply(entity):
        return json.dumps({"deltas": [{"entity": entity, "modelId": "m-1"}], "sessionAction": ""})

    model.script += [reply("Boiler"), reply("the cat")]
    record = distill(exchange(1), [{"entity": "Cat", "modelId": "m-1"}], model="small")
    assert record.deltas[0].entity == "the cat"
    assert "the id of `Cat`" in model.requests[1]["messages"][-1]["content"]


def test_a_reply_that_ran_on_is_not_shown_again(model):
    model.script.append(CutShort('{"deltas": [' + "again, " * 50))
    distill(exchange(1), model="small", max_tokens=50)
    *_, shown, reason = (message["content"] for message in model.requests[1]["messages"])
    assert "again" not in shown and "be briefer" in reason


def test_the_prompts_own_example_fits(model):
    model.script.append(INSTRUCTIONS.splitlines()[-1])
    assert distill(exchange(1), model="small").deltas[0].entity == "bicycle"


def test_rate_limits_errors_and_timeouts_are_waited_out(model):
    model.script += [Status(429), Status(503), HANG]
    assert distill(exchange(1), model="small", timeout=2).id == "x-1"
    assert len(model.requests) == 4


@pytest.mark.parametrize("status", [400, 401, 404, 429, 500])
def test_no_error_holds_the_key(model, status):
    model.script.append(Status(status, f"{'x' * 140} bad key {KEY} {'y' * 300}"))
    with pytest.raises(NotDistilled if status == 400 else EndpointError) as failure:
        distill(exchange(1), model="small", retries=0)
    shown = "".join(traceback.format_exception(failure.value))
    assert str(status) in str(failure.value) and KEY[:8] not in shown
    assert getattr(failure.value, "is_transient", False) == (status in (429, 500))


def test_a_local_server_needs_no_key_and_no_other_is_guessed(model, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert distill(exchange(1), model="small")
    with pytest.raises(BeliefwaxError, match="base URL is not one"):
        distill(exchange(1), model="small", base_url="localhost:8080")


def test_an_exchange_is_checked_first_and_its_default_id_follows_its_content(model):
    with pytest.raises(InvalidEvent, match="response: missing"):
        distill({"agent": "ada", "prompt": "Hello"}, model="small")
    assert not model.requests
    ids = [distill(exchange(number, id=None), model="small").id for number in (1, 1, 2)]
    assert ids[0] == ids[1] != ids[2]


def test_fields_may_be_in_snake_case_and_targets_in_json_text(model):
    given = {"agent": "ada", "prompt": "Hello", "response": "", "tool_actions": ["ls"]}
    distill(given | {"Memory Targets": '[{"name": "Boiler"}]'}, model="small")
    (shown,) = model.given()
    assert (shown["toolActions"], shown["memoryTargets"]) == (["ls"], [{"name": "Boiler"}])
