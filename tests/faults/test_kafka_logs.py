"""Every odd thing that a real Kafka log can hold, or have done to it."""

import json
import time
from types import SimpleNamespace

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from beliefwax.analytics import Store
from beliefwax.connectors.kafka.admin import NO_TOPIC_ID, Topic
from beliefwax.connectors.kafka.errors import Diverged
from beliefwax.connectors.kafka.positions import Positions
from beliefwax.operators.runtime.shard import SCATTERED_KEYS
from deploy.local.broker import create_topic, group_lag
from tests.connectors.kafka.reading import Reading, subscription
from tests.faults.harness import (
    QUICK,
    Flow,
    assert_undisturbed,
    episodes,
    produce,
    producer,
    read_count,
    refused,
)
from tests.support import NOON, beliefwax, encode, episode, wait_for

COMPACT = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.01"}


@pytest.fixture
def kafka(broker, prefix, tmp_path):
    """One test's topics, store and flags."""
    source = ("--kafka", broker.address, "--topic-prefix", prefix, "--group", prefix)
    topic, store = f"{prefix}episodes", tmp_path / "store"
    return SimpleNamespace(
        topic=topic,
        store=store,
        source=(*source, "--until-caught-up"),
        admin=AdminClient({"bootstrap.servers": broker.address}),
        create=lambda *options: create_topic(broker.address, topic, *options),
        send=lambda events, **where: produce(broker.address, topic, events, **where),
        drain=lambda *flags: beliefwax(
            "run", *source, "--until-caught-up", "--store", store, *flags
        ),
        reading=lambda saved=None: Reading(
            subscription(broker.address, prefix, until_caught_up=True), saved
        ),
        live=lambda *flags: Flow(*source, "--store", store, *QUICK, *flags),
    )


def applied(store):
    return sorted(Store(store).ledger("belief_updates")["tick"])


def recreate(kafka):
    kafka.admin.delete_topics([kafka.topic])[kafka.topic].result()
    wait_for(lambda: kafka.topic not in kafka.admin.list_topics(timeout=30).topics)
    kafka.create()


def expire(kafka, before):
    where = TopicPartition(kafka.topic, 0, before)
    for future in kafka.admin.delete_records([where]).values():
        future.result()


def test_aborted_and_open_transactions(kafka, broker, prefix):
    kafka.create()
    client = producer(broker.address, **{"transactional.id": prefix})
    client.init_transactions(60)
    for start, end in ((0, client.commit_transaction), (10, client.abort_transaction), (20, None)):
        client.begin_transaction()
        for event in episodes(start, start + 10):
            client.produce(kafka.topic, encode(event))
        client.flush()
        if end:
            end()
    kafka.drain()
    assert applied(kafka.store) == [*range(10)]
    with kafka.live() as flow:
        client.commit_transaction()
        flow.until(lambda: read_count(kafka.store) == 20)
        flow.until(lambda: Store(kafka.store).status()["lag"].to_list() == [0])
    assert applied(kafka.store) == [*range(10), *range(20, 30)]


def test_a_compacted_topic_with_tombstones_and_odd_records(kafka, broker):
    kafka.create(1, COMPACT)
    kafka.send(episodes(0, 303))
    client = producer(broker.address)
    client.produce(kafka.topic, None, key="gone")
    client.produce(kafka.topic, b"", key="empty")
    client.produce(kafka.topic, b"\xff{", key="binary")
    odd = {"key": "odd", "headers": [("trace", None)], "timestamp": NOON}
    client.produce(kafka.topic, encode(episode(tick=-1)), **odd)

    def compacted():
        client.produce(kafka.topic, None, key="a later write")
        client.flush()
        kafka.drain("--fresh")
        return applied(kafka.store) == [-1, *range(202, 303)]

    wait_for(compacted)
    store = Store(kafka.store)
    assert store.dead_letters()["record"].to_list() == [b"", b"\xff{"]
    assert "a tombstone" in store.query("reasons")["reason"]
    status = store.status().row(0, named=True)
    assert status["read"] == 102 + status["ignored"] + 2
    assert store.ledger("belief_updates").filter(tick=-1)["time"][0].timestamp() * 1000 == NOON


def test_an_expired_offset(kafka):
    kafka.create()
    kafka.send(episodes(0, 10))
    kafka.drain()
    kafka.send(episodes(10, 30))
    expire(kafka, before=25)
    assert "up to 15 records expired" in refused(kafka.store, *kafka.source)
    assert "expired unread" in kafka.drain("--skip-expired").stderr
    assert applied(kafka.store) == [*range(10), *range(25, 30)]


def test_a_new_store_on_a_topic_that_has_lost_its_start_says_so_once(kafka):
    kafka.create()
    kafka.send(episodes(0, 30))
    expire(kafka, before=25)
    assert f"{kafka.topic} no longer starts at offset 0: up to 25 records" in kafka.drain().stderr
    assert "expired" not in kafka.drain().stderr
    (warning,) = Store(kafka.store).query("reasons").iter_rows(named=True)
    assert (warning["outcome"], warning["records"]) == ("warning", 25)


@pytest.mark.parametrize("gone", ["expired", "compacted"])
def test_a_store_goes_on_when_the_last_record_that_it_read_is_gone(kafka, gone):
    kafka.create(1, COMPACT if gone == "compacted" else {})
    kafka.send(episodes(0, 10))
    with kafka.reading() as first:
        saved = first.take(10).reader.snapshot()
    kafka.send(episodes(110, 111))  # the same key as the last
    if gone == "expired":
        expire(kafka, before=10)

    def is_gone():
        kafka.send(episodes(200, 201))
        with kafka.reading() as everything:
            return 9 not in everything.until(lambda: everything.reader.done).ticks()

    wait_for(is_gone)
    with kafka.reading(saved) as second:
        assert second.take(1).ticks()[0] == 110


def test_a_topic_with_no_id_is_known_by_its_last_record(kafka):
    """As on Kafka before 2.8, and on a cluster that has since been upgraded."""
    Positions({"a": "an id"}).check_identity("a", Topic(NO_TOPIC_ID, 1))
    kafka.create()
    kafka.send(episodes(0, 10))
    with kafka.reading() as first:
        with_id = first.take(10).reader.snapshot()
    saved = with_id | {"ids": {kafka.topic: NO_TOPIC_ID}}
    kafka.send(episodes(10, 11))
    with kafka.reading(saved) as second:
        assert second.take(1).reader.snapshot()["ids"] == with_id["ids"]
    recreate(kafka)
    kafka.send(episodes(100, 120))
    with pytest.raises(Diverged):
        kafka.reading(saved)


def test_an_offset_that_expires_during_a_run(kafka, broker):
    kafka.create()
    kafka.send(episodes(0, 10))
    with kafka.live() as flow:
        flow.until(lambda: read_count(kafka.store) == 10)
        with flow.frozen():
            # A fetch under way may still bring one batch. This one fills it, so it brings no more.
            kafka.send([episode(10, tick=10, padding="x" * 100_000)])
            time.sleep(0.5)
            kafka.send(episodes(11, 50))
            expire(kafka, before=45)
        assert "records expired before they were read" in flow.ends(1)
    assert applied(kafka.store) == [*range(len(applied(kafka.store)))]


def test_a_topic_recreated_during_a_run_and_between_runs(kafka):
    kafka.create()
    kafka.send(episodes(0, 10))
    with kafka.live() as flow:
        flow.until(lambda: read_count(kafka.store) == 10)
        with flow.frozen():
            recreate(kafka)
            kafka.send(episodes(100, 200))
        assert "was recreated" in flow.ends(1)
    assert "was recreated" in refused(kafka.store, *kafka.source)
    assert applied(kafka.store) == [*range(10)]
    kafka.drain("--fresh")
    assert applied(kafka.store) == [*range(100, 200)]


def test_missing_topics(kafka):
    assert "none of the topics" in refused(kafka.store, *kafka.source)
    kafka.create()
    assert "vetoes does not exist" in refused(kafka.store, *kafka.source, "--streams", "vetoes")
    assert f"Reading the topics {kafka.topic}\n" in kafka.drain().stderr
    kafka.send(episodes(0, 1))
    kafka.drain()
    kafka.admin.delete_topics([kafka.topic])[kafka.topic].result()
    wait_for(lambda: kafka.topic not in kafka.admin.list_topics(timeout=30).topics)
    assert "episodes does not exist" in refused(kafka.store, *kafka.source)


def test_added_and_uneven_partitions_a_new_topic_and_the_groups_lag(kafka, broker, prefix):
    kafka.create(2)
    kafka.send(episodes(0, 3000), partition=0)
    with kafka.live("--processes", 2, "--log-format", "json") as flow:
        flow.until(lambda: read_count(kafka.store) == 3000)
        kafka.admin.create_partitions([NewPartitions(kafka.topic, 18)])[kafka.topic].result()
        create_topic(broker.address, f"{prefix}vetoes")
        kafka.send([episode(1, owner_agent_id="late")], partition=17)
        client = producer(broker.address)
        client.produce(f"{prefix}vetoes", encode({"id": "v", "session": "s", "merged": True}))
        client.flush()
        flow.until(lambda: read_count(kafka.store) == 3002)  # and the topics are quiet from here
        flow.until(lambda: group_lag(broker.address, prefix).get((kafka.topic, 17)) == 0)
        assert flow.metric("beliefwax_records_total", stream="episodes", outcome="applied") == 3001
        assert flow.metric("beliefwax_state_keys", model="places") == 102
        assert 'beliefwax_lag_records{partition="17"' in flow.get("/metrics")[1]
        assert all(json.loads(line)["level"] == "info" for line in flow.stop().splitlines())
    kafka.send(episodes(3000, 3005), partition=0)
    assert group_lag(broker.address, prefix)[kafka.topic, 0] == 5
    kafka.drain()
    assert set(group_lag(broker.address, prefix).values()) == {0}
    assert_undisturbed(kafka.store, *kafka.source)


def test_an_agent_on_several_partitions_is_warned_of(kafka):
    kafka.create(2)
    kafka.send(episodes(0, 101), partition=0)
    kafka.send(episodes(101, 202), partition=1)
    assert SCATTERED_KEYS in kafka.drain().stderr
