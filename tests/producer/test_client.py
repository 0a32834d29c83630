import json
import subprocess
import sys
from datetime import datetime

import msgspec
import numpy as np
import pytest
from confluent_kafka import murmur2

import beliefwax.producer
from beliefwax.connectors.kafka.admin import Admin
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.producer import (
    Answer,
    BeliefwaxError,
    DeliveryError,
    Emotion,
    Episode,
    InvalidEvent,
    Merge,
    Producer,
)
from beliefwax.producer.simulator import simulate
from beliefwax.schemas.catalog import STREAMS
from tests.producer.topics import closed_port, read_topic
from tests.support import episode


def typed(number=0, **changes):
    return Episode(**episode(number, **changes))


def test_events_arrive_in_order_on_the_partition_that_java_would_pick(broker, prefix):
    with Producer(broker.address, prefix, create_topics=True) as producer:
        for number in range(200):
            producer.send(typed(number, owner_agent_id=f"agent-{number % 20}"))
    numbers = {}
    for message in read_topic(broker, prefix + "episodes"):
        event = json.loads(message.value())
        assert message.key().decode() == event["owner_agent_id"]
        assert message.partition() == murmur2(message.key(), 4)
        numbers.setdefault(event["owner_agent_id"], []).append(int(event["episode_id"][3:]))
    assert numbers == {f"agent-{n}": list(range(n, 200, 20)) for n in range(20)}


def test_integer_ids_numpy_numbers_and_no_time_are_accepted(broker, prefix):
    with Producer(broker.address, prefix, create_topics=True) as producer:
        producer.send(typed(owner_agent_id=7, importance=np.float32(0.5), details={"a": None}))
        producer.send(Merge(session="s-1", commit="abc"))
    [message] = read_topic(broker, prefix + "episodes")
    assert (message.key(), json.loads(message.value())["importance"]) == (b"7", 0.5)
    [merge] = read_topic(broker, prefix + "merges")
    assert merge.key() == b"s-1"
    assert merge.timestamp()[1] > 0


def test_every_stream_has_a_type_that_can_be_sent(broker, prefix, tmp_path):
    simulate(tmp_path, events=1000)
    with Producer(broker.address, prefix, create_topics=True) as producer:
        for stream, kind in STREAMS.items():
            assert getattr(beliefwax.producer, kind.__name__) is kind
            read = msgspec.json.Decoder(kind)
            events = read.decode_lines((tmp_path / f"{stream}.jsonl").read_bytes())[:1]
            producer.send(*events)
            producer.flush()
            assert [read.decode(m.value()) for m in read_topic(broker, prefix + stream)] == events


def test_an_invalid_event_is_named_and_not_sent_and_its_neighbours_are(broker, prefix):
    long_ago = datetime(1970, 1, 2)
    invalid = {
        "importance": typed(importance=1.5),
        "channel": typed(channel="SMOKE"),
        "emotion.arousal: NaN": typed(emotion=Emotion(arousal=float("nan"))),
        "details.wait_ticks: NaN": typed(details={"wait_ticks": float("inf")}),
        "not seconds": typed(ms=1_780_000_000),
        "time: outside": typed(time=long_ago),
        "answered_time": Answer(id="q", kind="reach", session="s", answered_time=long_ago),
        "1 MiB": typed(details={"note": "x" * 2**20}),
        "nested deeper": typed(details={"deep": json.loads("[" * 70 + "]" * 70)}),
        "surrogates": typed(location_id="\ud800"),
        "no JSON form": typed(details={"what": object()}),
    }
    with Producer(broker.address, prefix, create_topics=True) as producer:
        for reason, event in invalid.items():
            with pytest.raises(InvalidEvent, match=reason):
                producer.send(event)
            producer.send(typed())
        with pytest.raises(TypeError, match="cannot send a dict; give one of Episode"):
            producer.send(episode())
    assert len(read_topic(broker, prefix + "episodes")) == len(invalid)


def test_a_missing_topic_is_not_made_unasked(broker, prefix):
    with pytest.raises(BeliefwaxError, match=r"episodes does not exist.*create_topics=True"):
        Producer(broker.address, prefix).send(typed())


def test_a_failed_delivery_raises_and_so_does_every_later_call(broker, prefix):
    admin = Admin(KafkaSettings(broker.address))
    admin.create([prefix + "episodes"], 1, **{"max.message.bytes": "100"})
    producer = Producer(broker.address, prefix)
    with pytest.raises(DeliveryError, match=r"max\.message\.bytes"), producer:
        producer.send(typed())
    with pytest.raises(DeliveryError):
        producer.send(typed())


def test_a_full_queue_waits_and_drops_nothing(broker, prefix):
    config = {"queue.buffering.max.messages": 5, "linger.ms": 0}
    with Producer(broker.address, prefix, config, create_topics=True) as producer:
        for number in range(100):
            producer.send(typed(number))
    assert len(read_topic(broker, prefix + "episodes")) == 100


def test_a_broker_that_dies_midway_raises(own_broker):
    broker = own_broker()
    producer = Producer(broker.address, config={"delivery.timeout.ms": 3000}, create_topics=True)
    producer.send(typed(1))
    broker.kill()
    with pytest.raises(DeliveryError, match="timed out"), producer:
        producer.send(typed(2))


def test_an_unreachable_broker_raises_at_once():
    with closed_port() as address, pytest.raises(BeliefwaxError, match="cannot reach Kafka"):
        Producer(address)


def test_importing_it_loads_neither_bytewax_nor_polars():
    code = "import sys, beliefwax.producer; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert "confluent_kafka" in loaded
    assert not {"bytewax", "polars", "pyarrow"} & set(loaded)
