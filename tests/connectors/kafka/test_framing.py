import base64
import io
import json
import signal
import subprocess
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro
import numpy as np
import pytest
from confluent_kafka import Producer

from beliefwax.analytics import Store
from beliefwax.connectors.kafka.framing import Registry, RegistrySettings, registry_settings
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.messages import Records
from deploy.local.broker import create_topic
from tests.support import COMMAND, Operator, beliefwax, encode, episode, wait_for

LOGIN = "reader:open-sesame"
EMOTION = {"type": "record", "name": "Emotion", "fields": [{"name": "arousal", "type": "double"}]}
EPISODE = {
    "type": "record",
    "name": "Episode",
    "fields": [
        *({"name": n, "type": "string"} for n in ("episode_id", "owner_agent_id", "location_id")),
        {"name": "tags", "type": {"type": "array", "items": "string"}},
        {"name": "importance", "type": "double"},
        {"name": "reliability", "type": "double"},
        {"name": "emotion", "type": ["null", "Emotion"]},
        {"name": "time", "type": ["null", {"type": "long", "logicalType": "timestamp-millis"}]},
    ],
}
AVRO, JSON, PROTOBUF, UNKNOWN = 1, 2, 3, 4
ANSWERS = {
    "/schemas/ids/1": {
        "schema": json.dumps(EPISODE),
        "references": [{"name": "Emotion", "subject": "emotion", "version": 1}],
    },
    "/subjects/emotion/versions/1": {
        "schema": json.dumps(EMOTION),
        "subject": "emotion",
        "version": 1,
        "id": 9,
    },
    "/schemas/ids/2": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/3": {"schema": "message Episode {}", "schemaType": "PROTOBUF"},
}


class MockRegistry(BaseHTTPRequestHandler):
    def do_GET(self):
        body = ANSWERS.get(self.path.partition("?")[0])
        if self.server.is_down:
            status, body = 503, {"error_code": 50301, "message": "down"}
        elif self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            status, body = 401, {"error_code": 401, "message": "who?"}
        else:
            status, body = (200, body) if body else (404, {"error_code": 40403, "message": "no"})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockRegistry) as server:
        server.is_down, server.url = False, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def framed(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


def avro(event):
    named, payload = {}, io.BytesIO()
    fastavro.parse_schema(EMOTION, named)
    fastavro.schemaless_writer(payload, fastavro.parse_schema(EPISODE, named), event)
    return framed(AVRO, payload.getvalue())


def produce(broker, topic, values):
    create_topic(broker.address, topic)
    producer = Producer({"bootstrap.servers": broker.address})
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(30) == 0


@pytest.mark.parametrize("plain_at", [None, 0, 2])
def test_framed_json_needs_no_registry_and_dead_letters_keep_the_frame(plain_at):
    values = [framed(JSON, encode(episode(n))) for n in range(3)]
    values[1:1] = bad = [framed(JSON, encode(episode(7, importance=2))), avro(episode(8))]
    if plain_at is not None:
        values.insert(plain_at, encode(episode(9)))
    operator = Operator().feed("episodes", values)
    letters = operator.rows["dead_letters"]
    assert operator.outcomes["applied"] == len(values) - 2
    assert [letter["record"] for letter in letters] == bad
    assert letters[0]["reason"].startswith("importance:")
    assert "--schema-registry" in letters[1]["reason"]


def test_avro_becomes_json_and_what_is_refused_keeps_its_bytes(registry):
    noon = datetime(2026, 3, 4, 12, tzinfo=UTC)
    values = [
        avro(episode(0, emotion={"arousal": 0.5}, time=noon)),
        framed(JSON, encode(episode(1))),
        encode(episode(2)),
        avro(episode(3, importance=2.0)),
        avro(episode(4))[:-6],
        avro(episode(5)) + b"more",
        framed(PROTOBUF, b"\0\n"),
        framed(UNKNOWN, b"\2a"),
    ]
    schemas = Registry(RegistrySettings(registry.url, {"basic.auth.user.info": LOGIN}))
    wait_for(lambda: schemas.knows(values))
    records = schemas.decoded(Records("episodes", "topic", values, np.arange(len(values))))
    expected = episode(0, emotion={"arousal": 0.5}, time="2026-03-04T12:00:00Z")
    assert json.loads(records.values[0]) == expected
    assert records.values[1:] == values[1:]
    causes = ["importance", "not valid Avro", "not valid Avro", "PROTOBUF", "not in the registry"]
    assert list(records.refused) == [3, 4, 5, 6, 7]
    assert all(map(str.__contains__, records.refused.values(), causes))


def test_a_wrong_password_is_an_error_that_does_not_show_it(registry):
    url = registry.url.replace("//", "//reader:guess@")
    schemas = Registry(RegistrySettings(url))
    with pytest.raises(BeliefwaxError, match="refused access") as refusal:
        wait_for(lambda: schemas.knows([avro(episode())]))
    assert "guess" not in str(refusal.value)


def test_the_registrys_properties_never_reach_librdkafka():
    properties = {"sasl.username": "a", "basic.auth.credentials.source": "USER_INFO"}
    kafka = KafkaSettings("", "", properties | {"schema.registry.basic.auth.user.info": LOGIN})
    assert {name for name in kafka.client(dict, {}) if "auth" in name or "sasl" in name} == {
        "sasl.username"
    }
    assert registry_settings(kafka, "http://127.0.0.1").properties == {
        "basic.auth.user.info": LOGIN
    }


@pytest.mark.parametrize("login", ["reader:sesame", "http://reader:open,sesame"])
def test_a_mistyped_url_is_an_error_that_does_not_show_its_password(login):
    with pytest.raises(BeliefwaxError, match="must begin with http") as refusal:
        registry_settings(KafkaSettings(""), f"{login}@127.0.0.1:8081")
    assert "sesame" not in str(refusal.value)


def test_a_registry_that_is_down_holds_the_flow_up_and_loses_nothing(
    broker, prefix, registry, tmp_path
):
    bad = avro(episode(99, importance=2.0))
    produce(broker, f"{prefix}episodes", [*(avro(episode(n)) for n in range(20)), bad])
    (config := tmp_path / "kafka.properties").write_text(f"basic.auth.user.info={LOGIN}\n")
    store, log = tmp_path / "out", tmp_path / "log"
    through = ["--store", store, "--kafka-config", config, "--schema-registry", registry.url]
    run = ["run", "--kafka", broker.address, "--topic-prefix", prefix, "--until-caught-up"]

    def start_and_wait():
        with log.open("w") as errors:
            process = subprocess.Popen([*COMMAND, *run, *map(str, through)], stderr=errors)
        wait_for(lambda: "Waiting for the schema registry" in log.read_text())
        return process

    registry.is_down = True
    with start_and_wait() as stopped:
        stopped.send_signal(signal.SIGINT)
    assert stopped.returncode == 0
    assert Store(store).status()["read"].sum() == 0

    with start_and_wait() as held:
        registry.is_down = False
    assert held.returncode == 0
    assert "open-sesame" not in log.read_text()
    counts = Store(store).status().filter(stream="episodes")
    assert counts.select("read", "applied").row(0) == (21, 20)
    assert Store(store).query("dead-letters")["record"].to_list() == [bad]

    beliefwax("export-dead-letters", tmp_path / "mend", *through)
    assert json.loads((tmp_path / "mend" / "episodes.jsonl").read_text())["importance"] == 2
