"""Sends messages to one topic, and returns once Kafka has them."""

from collections.abc import Iterable
from itertools import islice

from confluent_kafka import KafkaError, Message, Producer

from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.schemas.errors import BeliefwaxError

_IN_FLIGHT = 20_000
_REQUIRED = {"enable.idempotence": True, "partitioner": "murmur2_random"}
_PREFERRED = {"compression.type": "lz4", "message.timeout.ms": 10_000}


class Outbox:
    def __init__(self, settings: KafkaSettings, topic: str) -> None:
        self._settings = settings
        self._topic = topic
        self._failure: KafkaError | None = None
        self._producer: Producer | None = None

    def send(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Raises if any message was not acknowledged; some may have arrived even so."""
        reporting = {"on_delivery": self._on_delivery, "delivery.report.only.error": True}
        if self._producer is None:
            self._producer = self._settings.client(Producer, _REQUIRED | reporting, _PREFERRED)
        remaining = iter(messages)
        while chunk := list(islice(remaining, _IN_FLIGHT)):
            for key, value in chunk:
                self._producer.produce(self._topic, value, key)
            self._producer.flush()
            if self._failure is not None:
                # An idempotent producer may be unusable after a failure, so take a new one.
                failure, self._failure, self._producer = self._failure, None, None
                raise BeliefwaxError(f"cannot publish to the topic {self._topic}: {failure.str()}")

    def _on_delivery(self, error: KafkaError | None, message: Message) -> None:
        self._failure = self._failure or error
