"""Confluent's wire format, and a registry that is down or unwilling."""

import json
import ssl
import subprocess
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import MessageField, SerializationContext

from beliefwax.analytics import Store
from beliefwax.connectors.kafka.registry import Registry
from beliefwax.connectors.kafka.registry_client import (
    RegistryClient,
    RegistryDown,
    RegistrySettings,
    registry_settings,
)
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.schemas.errors import BeliefwaxError
from deploy.local.broker import create_topic, free_ports
from tests.connectors.kafka.mock_registry import LOGIN, MockRegistry, avro, episode_schema, record
from tests.connectors.kafka.reading import Reading, subscription
from tests.faults.harness import QUICK, Flow, producer
from tests.support import Operator, beliefwax, encode, episode, wait_for

EPISODE = episode_schema()
BASIC = {"basic.auth.user.info": LOGIN}


def oauth(issuer, login=LOGIN):
    name, secret = login.split(":")
    return {
        "bearer.auth.credentials.source": "OAUTHBEARER",
        "bearer.auth.issuer.endpoint.url": f"{issuer}/token",
        "bearer.auth.client.id": name,
        "bearer.auth.client.secret": secret,
        "bearer.auth.scope": "schemas",
        "bearer.auth.logical.cluster": "lsrc-1",
        "bearer.auth.identity.pool.id": "pool-1",
    }


def produce(broker, topic, values):
    """Each is bytes, or bytes and headers."""
    create_topic(broker.address, topic)
    client = producer(broker.address, **{"linger.ms": 500})
    for each in values:
        value, headers = each if isinstance(each, tuple) else (each, None)
        client.produce(topic, value, headers=headers)
    assert client.flush(30) == 0


def in_header(frame, payload):
    """As Confluent's own serializer writes it."""
    context = SerializationContext("topic", MessageField.VALUE, [("trace", b"1")])
    guid = str(UUID(int=int.from_bytes(frame)))
    return header_schema_id_serializer(
        payload, context, SchemaId("AVRO", guid=guid)
    ), context.headers


@pytest.mark.parametrize("plain_at", [None, 0, 2])
def test_framed_json_needs_no_registry_and_dead_letters_keep_the_frame(plain_at):
    frame = b"\0\0\0\0\7"
    values = [frame + encode(episode(n)) for n in range(3)]
    bad = [frame + encode(episode(7, importance=2)), frame + avro(EPISODE, episode(8))]
    values[1:1] = bad
    if plain_at is not None:
        values.insert(plain_at, encode(episode(9)))
    operator = Operator().feed("episodes", values)
    letters = operator.rows["dead_letters"]
    assert operator.outcomes["applied"] == len(values) - 2
    assert [letter["record"] for letter in letters] == bad
    assert letters[0]["reason"].startswith("importance:")
    assert "--schema-registry" in letters[1]["reason"]


def test_every_framing_in_one_topic_and_what_is_refused_keeps_its_bytes(broker, prefix, registry):
    emotion = record("Emotion", arousal="double")
    registry.register(emotion, "emotion")

    def referring(subject):
        reference = {"name": "Emotion", "subject": subject, "version": 1}
        return registry.register(episode_schema(emotion="Emotion"), references=[reference] * 2)

    frame, as_json = registry.register(EPISODE), registry.register({}, schemaType="JSON")
    aroused = avro(episode_schema(emotion=emotion), episode(0, emotion={"arousal": 0.5}))
    good = [
        referring("emotion") + aroused,
        as_json + encode(episode(1)),
        encode(episode(2)),
        in_header(frame, avro(EPISODE, episode(3))),
        in_header(as_json, encode(episode(4))),
        (avro(EPISODE, episode(5)), [("__value_schema_id", frame)]),
        (encode(episode(6)), [("__value_schema_id", b"not a frame")]),
    ]
    bad = {
        frame + avro(EPISODE, episode(importance=2.0)): "importance",
        frame + avro(EPISODE, episode())[:-6]: "not valid Avro",
        frame + avro(EPISODE, episode()) + b"more": "not valid Avro",
        registry.register("message A {}", schemaType="PROTOBUF") + b"\0\n": "PROTOBUF",
        registry.register({"type": "nonsense"}) + b"\2": "is not valid Avro",
        b"\0\0\0\0\x63\2a": "with the id 99, is not in the registry",
        b"\1" + bytes(16) + b"\2a": "-000000000000, is not in the registry",
        referring("deleted") + aroused: "version 1 of the subject deleted, which is not in",
    }
    produce(broker, f"{prefix}episodes", [*good, *bad, in_header(frame, b"\2")])
    settings = RegistrySettings(registry.url, BASIC)
    with Reading(subscription(broker.address, prefix, registry=settings)) as reading:
        events = reading.take(len(good) + len(bad) + 1).events()
    assert [event["episode_id"] for event in events] == [f"ep-{n}" for n in range(len(good))]
    assert events[0]["emotion.arousal"] == 0.5
    *letters, (_, with_its_header) = reading.dead_letters()
    assert [kept for _, kept in letters] == list(bad)
    assert [reason for reason, kept in letters if bad[kept] not in reason] == []
    assert with_its_header == b"\1" + int.from_bytes(frame).to_bytes(16) + b"\2"


def test_a_header_with_no_registry_spares_json_and_says_what_avro_needs(broker, prefix):
    values = [encode(episode(0)), avro(EPISODE, episode(1))]
    produce(broker, f"{prefix}episodes", [in_header(b"\1", value) for value in values])
    with Reading(subscription(broker.address, prefix)) as reading:
        assert len(reading.take(2).events()) == 1
    ((reason, kept),) = reading.dead_letters()
    assert "--schema-registry" in reason
    assert kept == b"\1" + (1).to_bytes(16) + values[1]


def test_a_maps_topic_has_any_name_feeds_several_streams_and_keeps_every_field(
    broker, prefix, registry
):
    flight, topic = record("Flight", tailnum="string", delay="int"), f"{prefix}flights"
    value = registry.register(flight) + avro(flight, {"tailnum": "N1", "delay": 7})
    produce(broker, topic, [value])
    mapped, settings = {"episodes": topic, "vitals": topic}, RegistrySettings(registry.url, BASIC)
    with Reading(subscription(broker.address, registry=settings, mapped=mapped)) as reading:
        polls = reading.take(2).polls
    assert [(poll.stream, json.loads(poll.values[0]), poll.original(0)) for poll in polls] == [
        (stream, {"tailnum": "N1", "delay": 7}, value) for stream in mapped
    ]


def test_oauth(registry):
    registry.register(EPISODE)
    client = RegistryClient(RegistrySettings(registry.url, oauth(registry.url)))
    assert client.schema(1) == ("AVRO", [json.dumps(EPISODE)])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (lambda url: (url.replace("//", "//reader:guess@"), {}), "refused access"),
        (lambda url: (url, oauth(url, "reader:guess")), "no OAuth token .*invalid_client"),
        (lambda url: (f"{url}/wrong", BASIC), r"does not answer as a registry does \(HTTP 404"),
    ],
)
def test_what_waiting_cannot_cure_is_an_error_that_shows_no_secret(registry, settings, cause):
    value, schemas = registry.register(EPISODE), Registry(RegistrySettings(*settings(registry.url)))
    with pytest.raises(BeliefwaxError, match=cause) as refusal:
        wait_for(lambda: schemas.knows([value]))
    assert "guess" not in str(refusal.value)


def test_a_certificate_that_is_not_trusted_is_an_error(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout"
    subprocess.run([*request.split(), key, "-out", certificate], check=True, capture_output=True)
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), MockRegistry()
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server.serving(), pytest.raises(BeliefwaxError, match=r"not trusted.*ssl\.ca\.location"):
        RegistryClient(RegistrySettings(server.url.replace("http", "https"))).schema(1)


def test_an_outage_of_the_registry_or_of_its_issuer_is_waited_for(registry):
    registry.is_down, closed = True, f"http://127.0.0.1:{free_ports(1)[0]}"
    up = registry.url
    for settings in ((up, BASIC), (closed, BASIC), (up, oauth(up)), (up, oauth(closed))):
        with pytest.raises(RegistryDown):
            RegistryClient(RegistrySettings(*settings)).schema(1)


def test_the_registrys_properties_never_reach_librdkafka():
    properties = {"sasl.username": "a", "basic.auth.credentials.source": "USER_INFO"}
    kafka = KafkaSettings("", "", properties | {"schema.registry.basic.auth.user.info": LOGIN})
    assert {name for name in kafka.client(dict, {}) if "auth" in name or "sasl" in name} == {
        "sasl.username"
    }
    assert registry_settings(kafka, "http://127.0.0.1").properties == BASIC


@pytest.mark.parametrize("login", ["reader:sesame", "http://reader:open,sesame"])
def test_a_mistyped_url_is_an_error_that_does_not_show_its_password(login):
    with pytest.raises(BeliefwaxError, match="must begin with http") as refusal:
        registry_settings(KafkaSettings(""), f"{login}@127.0.0.1:8081")
    assert "sesame" not in str(refusal.value)


def test_a_missing_property_is_named():
    properties = oauth("http://127.0.0.1")
    del properties["bearer.auth.issuer.endpoint.url"]
    with pytest.raises(BeliefwaxError, match=r"issuer\.endpoint\.url; check --kafka-config"):
        registry_settings(KafkaSettings("", "", properties), "http://127.0.0.1")


def test_a_registry_that_is_down_holds_the_flow_up_visibly_and_loses_nothing(
    broker, prefix, registry, tmp_path
):
    frame = registry.register(EPISODE)
    events = [*map(episode, range(20)), episode(99, importance=2.0)]
    produce(broker, f"{prefix}episodes", values := [frame + avro(EPISODE, e) for e in events])
    (config := tmp_path / "kafka.properties").write_text(f"basic.auth.user.info={LOGIN}\n")
    store = tmp_path / "out"
    through = ["--store", store, "--kafka-config", config, "--schema-registry", registry.url]
    source = ["--kafka", broker.address, "--topic-prefix", prefix, *through, *QUICK]

    registry.is_down = True
    with Flow(*source, "--until-caught-up") as stopped:
        stopped.until(lambda: "the schema registry is not" in stopped.get("/readyz")[1])
        stopped.until(lambda: stopped.metric("beliefwax_lag_records") == 21)
        assert stopped.metric("beliefwax_registry_up") == 0
        assert "Waiting for the schema registry" in stopped.stop()
    assert Store(store).status().select("read", "lag").row(0) == (0, 21)

    with Flow(*source) as held:
        held.until(lambda: "Waiting for the schema registry" in held.log)
        registry.is_down = False
        held.until(lambda: held.metric("beliefwax_records_total") == 21)
        held.answers("/readyz", 200)
        assert "open-sesame" not in held.stop()
    assert Store(store).status().select("read", "applied", "lag").row(0) == (21, 20, 0)
    assert Store(store).query("dead-letters")["record"].to_list() == values[-1:]

    beliefwax("export-dead-letters", tmp_path / "fix", *through)
    assert json.loads((tmp_path / "fix" / "episodes.jsonl").read_text())["importance"] == 2
