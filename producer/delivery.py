"""Records into Kafka: in order per key, once each, and never failing in silence."""

from collections.abc import Collection
from contextlib import suppress
from time import monotonic
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message

from beliefwax.connectors.kafka.admin import MAX_MESSAGE_BYTES, TIMEOUT, Admin, Topic
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.schemas.errors import BeliefwaxError

_NO_TIMESTAMP = -1
_BY_KEY = -1
_POLL_SECONDS = 0.01
_RECOUNT_SECONDS = 1.0
_BATCH_BYTES = 1_000_000  # librdkafka's batch.size
_DEFAULT_LIMIT = 1_048_588  # a broker's message.max.bytes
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
        self._partitions: dict[str, tuple[int, float]] = {}
        """Each topic's count, and when to ask for it again."""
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
        self._describe(topics.values())
        return topics

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: str | None,
        dated: bool = True,
        partition: int = _BY_KEY,
    ) -> None:
        """Queue a record, waiting while the queue is full. Unless `dated`, it has no timestamp."""
        if monotonic() > self._poll_at:  # failures are heard of only in a poll
            self._client.poll(0)
            self._poll_at = monotonic() + _POLL_SECONDS
        while self._failure is None:
            try:
                if dated:  # keyword arguments are slow to parse
                    return self._client.produce(topic, value, key, partition)
                return self._client.produce(topic, value, key, timestamp=_NO_TIMESTAMP)
            except BufferError:
                self._client.poll(0.05)
            except KafkaException as error:
                self._fail(topic, error.args[0])
        raise DeliveryError(self._failure)

    def room_for_frames(self, topic: str) -> int:
        """The most bytes in one value. Refuses a compacted topic."""
        config = self._admin.config(topic)
        if "compact" in config.get("cleanup.policy", ""):
            raise BeliefwaxError(
                f"the topic {topic} is compacted, and a frame has no one key to be compacted by; "
                "send single events, or set its cleanup.policy to delete"
            )
        own = self._settings.properties.get("message.max.bytes", MAX_MESSAGE_BYTES)
        limit = min(int(config.get("max.message.bytes", _DEFAULT_LIMIT)), int(own))
        return limit - limit // 100 - 256  # for Kafka's headers, and bytes that compress to more

    def partitions(self, topic: str) -> int:
        """As this client's partitioner counts them. In an outage, the last count stands."""
        count, ask_at = self._partitions.get(topic, (0, 0.0))
        if monotonic() > ask_at:
            with suppress(KafkaException):
                listed = self._client.list_topics(topic, _RECOUNT_SECONDS if count else TIMEOUT)
                count = len(listed.topics[topic].partitions) or count
            count = count or self._describe([topic])[topic].partitions
            self._partitions[topic] = count, monotonic() + _RECOUNT_SECONDS
        return count

    def send_frame(self, topic: str, partition: int, frame: bytes, room: int) -> None:
        """Queue a value with no key. `room` is the topic's `room_for_frames`."""
        # The limit is on a whole batch, and librdkafka fills one with no regard to the topic's.
        if goes_alone := room < _BATCH_BYTES:
            self.flush()
        self.send(topic, frame, None, partition=partition)
        if goes_alone:
            self.flush()

    def flush(self) -> None:
        while self._failure is None and self._client.flush(0.1):
            pass
        if self._failure is not None:
            raise DeliveryError(self._failure)

    def _describe(self, names: Collection[str]) -> dict[str, Topic]:
        topics, absent = self._admin.describe(names)
        for name, why in absent.items():
            raise BeliefwaxError(
                f"the topic {name} {why}; check the topic prefix, or make it with "
                "--create-topics (in Python, create_topics=True)"
            )
        return topics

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
