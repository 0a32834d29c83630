"""Arrow frames through Apache Kafka."""

import json

import polars as pl
import pyarrow as pa
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from beliefwax.analytics import Store
from beliefwax.producer import BeliefwaxError, Episode, InvalidEvent, Producer
from beliefwax.schemas.frames.unpacking import unpack
from deploy.local.broker import create_topic
from tests.connectors.kafka.reading import Reading, subscription
from tests.connectors.mapping.maps import write_map
from tests.faults.harness import episodes, producer
from tests.fuzz import as_frame
from tests.producer.topics import read_topic
from tests.support import beliefwax, encode, episode


def topic_with(broker, name, **config):
    admin = AdminClient({"bootstrap.servers": broker.address})
    config = {key.replace("_", "."): str(value) for key, value in config.items()}
    admin.create_topics([NewTopic(name, 1, config=config)])[name].result(60)


def put(broker, topic, *values):
    """Each of them bytes, one event, or the events of a frame."""
    create_topic(broker.address, topic)
    client = producer(broker.address, **{"compression.type": "lz4"})
    for value in values:
        is_frame = isinstance(value, list)
        client.produce(topic, as_frame(pa.Table.from_pylist(value)) if is_frame else encode(value))
    assert client.flush(60) == 0


def reading(broker, prefix, saved=None):
    return Reading(subscription(broker.address, prefix, until_caught_up=True), saved)


def test_a_key_has_one_partition_and_one_order_whichever_way_it_is_sent(broker, prefix):
    names = [*(f"agent-{n}" for n in range(20)), "Ünal", " x", "7"]
    create_topic(broker.address, f"{prefix}episodes", 5)
    with Producer(broker.address, prefix) as sender:
        for tick, keys in enumerate([names, names, names, [7], [7.0]]):
            events = [episode(owner_agent_id=key, tick=tick) for key in keys]
            for event in events if tick == 1 else ():
                sender.send(Episode(**event))
            if tick != 1:
                sender.send_frame("episodes", pl.DataFrame(events))
    found = {name: [] for name in names}
    for message in read_topic(broker, f"{prefix}episodes"):
        value = message.value()
        for event in [json.loads(value)] if message.key() else unpack(value, None).to_pylist():
            key = str(event["owner_agent_id"]).removesuffix(".0")
            found[key].append((message.partition(), event["tick"]))
    for name, [(partition, _), *_] in found.items():
        assert found[name] == [(partition, tick) for tick in range(5 if name == "7" else 3)]
    assert len({own[0][0] for own in found.values()}) == 5


def test_frames_fit_the_topic_and_what_cannot_be_sent_is_named(broker, prefix):
    topic_with(broker, f"{prefix}episodes", max_message_bytes=20_000)
    topic_with(broker, f"{prefix}scenes", cleanup_policy="compact")
    table = pl.DataFrame(episodes(0, 2000))
    with Producer(broker.address, prefix, config={"compression.type": "none"}) as sender:
        refusals = {
            "row 1 takes .* has room for": pl.DataFrame(
                [episode(role=r) for r in ("", "x" * 30_000)]
            ),
            "no column for owner_agent_id": table.drop("owner_agent_id"),
            "owner_agent_id: expected text": table.with_columns(owner_agent_id="tags"),
            "tick: expected an array": {"episode_id": ["e"], "tick": 1},
        }
        for reason, unfit in refusals.items():
            with pytest.raises(InvalidEvent, match=reason):
                sender.send_frame("episodes", unfit)
        with pytest.raises(BeliefwaxError, match="is compacted"):
            sender.send_frame("scenes", {"room": ["r"]})
        sender.send_frame("episodes", table)
    with reading(broker, prefix) as read:
        assert read.take(2000).ticks() == list(range(2000))


def test_small_frames_are_joined_and_a_poll_of_large_ones_ends_early(broker, prefix):
    small = [episodes(n, n + 5) for n in range(0, 500, 5)]
    large = [episodes(n, n + 700) for n in range(501, 7501, 700)]
    put(broker, f"{prefix}episodes", *small, *episodes(500, 501), *large)
    with reading(broker, prefix) as first:
        first.take(2000)
        saved = first.reader.snapshot()
    with reading(broker, prefix, saved) as second:
        second.until(lambda: second.reader.done)
    assert first.ticks() + second.ticks() == list(range(7501))
    assert len(first.polls) < 50 and max(map(len, first.polls + second.polls)) <= 1400
    readings = [*first.counters.readings.values(), *second.counters.readings.values()]
    assert sum(each.records for each in readings) == 7501
    assert (readings[-1].offset, readings[-1].lag) == (111, 0)


def test_a_bad_row_is_one_dead_letter_that_can_be_fixed_and_sent_again(broker, prefix, tmp_path):
    events, store, fixes = episodes(0, 300), tmp_path / "store", tmp_path / "fixes"
    events[250]["importance"], events[3]["importance"] = 7.5, 8.5
    damaged = as_frame(pa.Table.from_pylist(events))[:-99]
    put(broker, f"{prefix}episodes", events[0], events, damaged, events[299])
    kafka = ("--kafka", broker.address, "--topic-prefix", prefix)
    run = ("run", *kafka, "--until-caught-up", "--store", store)

    assert f"{prefix}episodes[0]@1#3 would be a dead letter" in beliefwax(*run, "--dry-run").stdout
    assert "303 read, 298 applied, 0 ignored, 2 duplicates, 3 dead" in beliefwax(*run).stderr
    letters = Store(store).query("dead-letters")
    assert letters["position"].str.split("@").list.last().to_list() == ["1#3", "1#250", "2"]
    assert letters["record"][2] == damaged

    beliefwax("forget", "--agent", events[3]["owner_agent_id"], "--store", store)
    letters = Store(store).query("dead-letters")
    assert list(map(bool, letters["record"])) == [False, True, False]
    assert letters["reason"][2] == "the Arrow stream is cut short or damaged"
    beliefwax("export-dead-letters", fixes, "--store", store)
    file = fixes / "episodes.jsonl"
    assert json.loads(file.read_text()) == events[250]
    file.write_text(file.read_text().replace("7.5", "0.5"))
    beliefwax("send", file, "--arrow", *kafka)
    assert "1 read, 1 applied" in beliefwax(*run).stderr


def test_a_map_reads_frames_as_it_reads_json(broker, prefix, tmp_path):
    rows = [{"who": 7, "at": {"gate": f"g{n % 3}"}, "late": n / 2} for n in range(6)]
    put(broker, f"{prefix}log", rows, *rows)
    fields = {"location_id": '"at.gate"', "importance": "late / 2", "reliability": "1"}
    mapped = write_map(tmp_path, topic=f"{prefix}log", **fields)
    kafka = ("--kafka", broker.address, "--until-caught-up")
    beliefwax("run", *kafka, "--map", mapped, "--store", tmp_path / "store")
    store = Store(tmp_path / "store")
    kept = store.ledger("events_episodes").sort("offset", "row")
    assert kept["episode_id"].n_unique() == 10
    values = kept.select("owner_agent_id", "location_id", "importance").rows()
    assert values == [("7", f"g{n % 3}", n / 4) for n in range(5)] * 2
    letters = store.query("dead-letters")
    assert letters.select("offset", "row").rows() == [(0, 5), (6, None)]
    assert list(map(json.loads, letters["record"])) == [rows[5]] * 2
