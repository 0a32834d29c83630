"""Looking at Kafka with a plain client."""

import socket
from contextlib import closing, contextmanager

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.support import wait_for


def read_topic(broker, topic):
    """Every message that the topic holds now."""
    config = {"bootstrap.servers": broker.address, "group.id": topic, "enable.auto.commit": False}
    with closing(Consumer(config | {"fetch.wait.max.ms": 10})) as consumer:
        numbers = consumer.list_topics(timeout=30).topics[topic].partitions
        partitions = [TopicPartition(topic, number, OFFSET_BEGINNING) for number in numbers]
        held = sum(consumer.get_watermark_offsets(each, timeout=30)[1] for each in partitions)
        consumer.assign(partitions)
        messages = []
        wait_for(lambda: messages.extend(consumer.consume(10_000, 0.05)) or len(messages) >= held)
    return messages


@contextmanager
def closed_port():
    """An address of our own on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"
