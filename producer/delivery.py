"""Records into Kafka: in order per key, once each, and never failing in silence."""

from collections.abc import Collection
from time import monotonic
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message

from beliefwax.connectors.kafka.admin import MAX_MESSAGE_BYTES, Admin
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.schemas.errors import BeliefwaxError

_NO_TIMESTAMP = -1
_POLL_SECONDS = 0.01
_REQUIRED = {
    "enable.idempotence": True,
    # librdkafka refuses idempotence with other values of these.
    "acks": "all",
    "retries": 2**31 - 1,
    "max.in.flight": 5,
    "queue.buffering.backpressure.threshold": 1,
    "queuing.strategy": "fifo",
    "partitioner": "murmur2_random",  # as Java's clients do, so that a key has one partition
    "delivery.report.only.error": True,
}
_PREFERRED = {
    "linger.ms": 20,
    "message.timeout.ms": 30_000,  # outlasts a broker's restart; the default is five minutes
    "message.max.bytes": MAX_MESSAGE_BYTES,
    "queue.buffering.max.kbytes": 32 * 1024,
}
_WAYS_OUT = {
    KafkaError._MSG_TIMED_OUT: "check the broker, or raise delivery.timeout.ms",
    KafkaError.MSG_SIZE_TOO_LARGE: "raise the topic's max.message.bytes",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "have an ACL allow this user to write to it",
}


class DeliveryError(BeliefwaxError):
    """Kafka did not confirm a record. Those sent after it may be missing too."""


class Delivery:
    """After one failure every call raises, since going on would leave a gap in a key's order."""

    def __init__(
        self,
        settings: KafkaSettings,
        create_partitions: int | None = None,
        compression: str = "lz4",
    ) -> None:
        """With `create_partitions`, a missing topic is made with that many."""
        self._settings = settings
        self._create_partitions = create_partitions
        self._admin = Admin(settings)
        self._failure: str | None = None
        self._poll_at = 0.0
        required = _REQUIRED | {"on_delivery": self._on_failure}
        preferred = _PREFERRED | {"compression.type": compression}
        self._client = settings.client(confluent_kafka.Producer, required, preferred)
        self._admin.describe([settings.topic("episodes")])  # a dead broker fails here, and fast

    def __enter__(self) -> "Delivery":
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def topics(self, streams: Collection[str]) -> dict[str, str]:
        """Each stream's topic, once it is known to exist."""
        topics = {stream: self._settings.topic(stream) for stream in streams}
        if self._create_partitions is not None:
            self._admin.create_inputs(topics.values(), self._create_partitions)
        for name, why in self._admin.describe(topics.values()).absent.items():
            raise BeliefwaxError(
                f"the topic {name} {why}; check the topic prefix, or make it with "
                "--create-topics (in Python, create_topics=True)"
            )
        return topics

    def send(self, topic: str, value: bytes | None, key: str | None, dated: bool = True) -> None:
        """Queue a record, waiting while the queue is full. Unless `dated`, it has no timestamp."""
        if monotonic() > self._poll_at:  # failures are heard of only in a poll
            self._client.poll(0)
            self._poll_at = monotonic() + _POLL_SECONDS
        while self._failure is None:
            try:
                if dated:  # keyword arguments are slow to parse
                    return self._client.produce(topic, value, key)
                return self._client.produce(topic, value, key, timestamp=_NO_TIMESTAMP)
            except BufferError:
                self._client.poll(0.05)
            except KafkaException as error:
                self._fail(topic, error.args[0])
        raise DeliveryError(self._failure)

    def flush(self) -> None:
        while self._failure is None and self._client.flush(0.1):
            pass
        if self._failure is not None:
            raise DeliveryError(self._failure)

    def _on_failure(self, error: Any, message: Message) -> None:
        self._fail(message.topic(), error)

    def _fail(self, topic: str | None, error: KafkaError) -> None:
        if self._failure is None:
            way_out = _WAYS_OUT.get(error.code(), "check the broker's log")
            self._failure = (
                f"Kafka at {self._settings.address} did not take a record for the topic {topic}: "
                f"{self._settings.redact(error.str())}; {way_out}, then send again: "
                "the flow drops repeats within its duplicate window"
            )
