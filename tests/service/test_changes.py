import json
from typing import NamedTuple

import pytest
from fastapi.testclient import TestClient
from msgspec.structs import replace

from beliefwax.service import changes, limits
from beliefwax.service.app import build_app
from beliefwax.service.live import LiveStore
from tests.model_cases import record
from tests.service.growing import GrowingStore
from tests.support import episode


class Event(NamedTuple):
    name: str
    id: str
    data: dict


def blocks(client, last_id=None, **parameters):
    headers = {"Last-Event-ID": last_id} if last_id else {}
    reply = client.get("/v1/changes", params={"seconds": 0} | parameters, headers=headers)
    assert reply.headers["content-type"].startswith("text/event-stream"), reply.text
    texts = reply.text.split("\n\n")[:-1]
    return [dict(line.split(": ", 1) for line in text.split("\n")) for text in texts]


def events(client, last_id, **parameters):
    """All that follow `last_id`, through as many connections as that takes."""
    sent = [block for block in blocks(client, last_id, **parameters) if "event" in block]
    own = [Event(block["event"], block["id"], json.loads(block["data"])) for block in sent]
    return own and own + events(client, own[-1].id, **parameters)


def now(client, **parameters):
    return blocks(client, **parameters)[0]["id"]


def ids(sent):
    return [event.data["episode_id"] for event in sent]


@pytest.fixture
def store(tmp_path):
    return GrowingStore(tmp_path)


@pytest.fixture
def client(store):
    with TestClient(build_app(LiveStore(store.path)), base_url="http://localhost") as client:
        yield client


def test_a_client_resumes_after_any_event_and_gets_each_row_once(store, client, monkeypatch):
    monkeypatch.setattr(changes, "_ROWS_SENT", 2)
    store.publish("episodes", [episode("before")])
    start = now(client)
    for run, writer in enumerate([0, 1, 0]):
        store.publish("episodes", [episode(3 * run + n) for n in range(3)], writer)
        store.begin_new_files()
    sent = events(client, start)
    assert {event.name for event in sent} == {"belief_updates"}
    assert ids(sent) == [f"ep-{number}" for number in range(9)]
    for at in (0, 2, 4, 8):
        assert ids(events(client, sent[at].id)) == ids(sent[at + 1 :])


def test_filters_choose_rows_and_ledgers(store, client):
    start, text = now(client), "line\n\nevent: forged\u2028"
    store.publish("episodes", [episode(1), episode(text, owner_agent_id="a")])
    store.publish("deltas", [record({"entity": "oak", "additions": {"attributes": {"age": [3]}}})])
    own = events(client, start, agent="a")
    assert {event.name for event in own} == {"belief_updates", "memory_changes"}
    assert ids(events(client, start, agent="a", ledger="belief_updates")) == [f"ep-{text}"]
    assert ids(events(client, start, place="depot")) == ["ep-1", f"ep-{text}"]


def test_rows_that_were_dropped_unsent_are_a_reset_and_others_are_not(store, client):
    early = now(client)
    store.publish("episodes", [episode(1)])
    late = now(client)
    store.begin_new_files()
    store.publish("episodes", [episode(2)])
    manifest, ends = store.folder.manifest(), {"00": ("00-000001-000000.parquet", 1)}
    kept = replace(manifest.pruned, generation=1, ends={"belief_updates": ends})
    store.folder.save(replace(manifest, pruned=kept))
    assert ids(events(client, late)) == ["ep-2"]
    [reset] = events(client, early)
    assert (reset.name, reset.data["reason"]) == ("reset", "rows were pruned before they were sent")


def test_without_rows_it_says_only_that_the_store_changed(store, client):
    start = now(client, rows=False)
    assert events(client, start, rows=False) == []
    store.publish("episodes", [episode(1), episode(2)])
    assert [event.name for event in events(client, start, rows=False)] == ["published"]


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ("ledger=belief_update", "did you mean belief_updates"),
        ("ledger=queen_lines&place=depot", "queen_lines: cannot be filtered by place"),
        ("last_event_id=7", "Last-Event-ID: expected the id"),
        ("rows=false&agent=a", "takes no filter"),
    ],
)
def test_bad_parameters_are_refused_before_the_stream_begins(client, query, error):
    reply = client.get(f"/v1/changes?seconds=0&{query}")
    assert reply.status_code == 400
    assert error in reply.json()["error"]


def test_streams_are_limited_and_an_ended_one_frees_its_place(client, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STREAMS", 1)
    assert now(client) == now(client)
    monkeypatch.setattr(limits, "MAX_STREAMS", 0)
    assert client.get("/v1/changes?seconds=0").status_code == 429
