"""What no Python pipeline on this client can beat: consume, decode with msgspec, and discard."""

import sys

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.peers import job


class Emotion(msgspec.Struct, gc=False):
    arousal: float
    threat: float


class Details(msgspec.Struct, gc=False):
    wait_ticks: int


class Episode(msgspec.Struct, gc=False):
    episode_id: str
    owner_agent_id: str
    tick: int
    ms: int
    location_id: str
    channel: str
    emotion: Emotion
    importance: float
    reliability: float
    tags: tuple[str, ...]
    details: Details


def main(address: str, topic: str, count: str, *_folders: str) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": address,
            "group.id": "ceiling",
            "enable.auto.commit": False,
            "queued.max.messages.kbytes": 4096,
            **job.CONSUMER_SETTINGS,
        }
    )
    partitions = consumer.list_topics(topic).topics[topic].partitions
    consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in partitions])
    decode = msgspec.json.Decoder(Episode).decode
    job.calm_the_collector()
    left = int(count)
    while left:
        for message in consumer.consume(min(left, 1000), 0.1):
            decode(message.value())  # type: ignore[arg-type]
            left -= 1
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
