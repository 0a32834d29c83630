"""`--publish`, against real Kafka. What it does after kill -9 is in faults/test_chaos.py."""

import time

from confluent_kafka.admin import AdminClient, ConfigResource

from beliefwax.analytics import Store
from deploy.local.broker import create_topic
from tests.faults.harness import (
    QUICK,
    Flow,
    consume,
    episodes,
    last_published,
    produce,
    producer,
    refused,
)
from tests.support import beliefwax, encode


def test_only_changed_beliefs_are_sent_and_versions_outlast_a_fresh_start(broker, prefix, tmp_path):
    store, topic = tmp_path / "store", f"{prefix}beliefs"
    flags = ("--kafka", broker.address, "--topic-prefix", prefix, "--until-caught-up", "--publish")
    create_topic(broker.address, f"{prefix}episodes")
    produce(broker.address, f"{prefix}episodes", episodes(0, 300))
    assert "add --create-topics" in refused(store, *flags)
    assert not store.exists()

    beliefwax("run", *flags, "--store", store, "--create-topics")
    admin = AdminClient({"bootstrap.servers": broker.address})
    (described,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
    assert described.result()["cleanup.policy"].value == "compact"
    assert len(consume(broker.address, topic)) == 101

    produce(broker.address, f"{prefix}episodes", episodes(300, 305))
    beliefwax("run", *flags, "--store", store)
    assert len(consume(broker.address, topic)) == 106

    rules = tmp_path / "rules.toml"
    rules.write_text("places.alpha = 0.5")
    beliefwax("run", *flags, "--store", store, "--fresh", "--rules", rules)
    published = last_published(broker.address, topic)
    assert published.drop("version").rows() == Store(store).beliefs().rows()


def test_it_starts_before_its_producers_and_publishes_in_a_codec_that_any_client_has(
    own_broker, tmp_path
):
    broker = own_broker()
    flags = ("--kafka", broker.address, "--publish", "--create-topics")
    with Flow(*flags, "--store", tmp_path / "store", *QUICK) as flow:
        flow.answers("/readyz", 200)
        produce(broker.address, "episodes", episodes(0, 101))
        flow.until(lambda: len(dict(consume(broker.address, "beliefs"))) == 101)
        flow.stop()
    logs = [log.read_bytes() for log in broker.folder.glob("data/beliefs-*/*.log")]
    assert {log[22] & 7 for log in logs} - {0} == {1}  # in a batch's attributes, 1 is gzip


def test_an_alert_reaches_its_agent(broker, prefix, tmp_path):
    create_topic(broker.address, f"{prefix}vitals")
    beat = {"id": "1", "agent": "a", "type": "heartbeat", "module": "planner"}
    client = producer(broker.address)
    client.produce(f"{prefix}vitals", encode(beat | {"ms": (time.time() - 3600) * 1000}), "a")
    assert client.flush(30) == 0
    kafka = ("--kafka", broker.address, "--topic-prefix", prefix, "--publish", "--create-topics")
    with Flow(*kafka, "--store", tmp_path / "store", *QUICK) as flow:
        flow.answers("/readyz", 200)
        flow.until(lambda: len(consume(broker.address, f"{prefix}alerts")) == 2)
        flow.stop()
    sent = {(key, a["name"], a["state"]) for key, a in consume(broker.address, f"{prefix}alerts")}
    assert sent == {("a", "planner", "DEGRADED"), ("a", "ARCHITECTURE", "hard")}
