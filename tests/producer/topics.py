"""Looking at Kafka with a plain client."""

import socket
from contextlib import closing, contextmanager

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from beliefwax.connectors.kafka.admin import Admin
from beliefwax.connectors.kafka.settings import KafkaSettings
from tests.support import wait_for


def read_topic(broker, topic):
    """Every message that the topic holds now."""
    admin = Admin(KafkaSettings(broker.address))
    ends = admin.ends(admin.describe([topic]).topics)
    held = sum(ends.values())
    config = {"bootstrap.servers": broker.address, "group.id": topic, "enable.auto.commit": False}
    with closing(Consumer(config | {"fetch.wait.max.ms": 10})) as consumer:
        consumer.assign([TopicPartition(*where, OFFSET_BEGINNING) for where in ends])
        messages = []
        wait_for(lambda: messages.extend(consumer.consume(10_000, 0.05)) or len(messages) >= held)
    return messages


@contextmanager
def closed_port():
    """An address of our own on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"
