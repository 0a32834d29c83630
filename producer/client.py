"""The producer for a user's own Python code."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.producer.delivery import Delivery
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding import Decoder
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Event

_PARTITIONS = 4


class Producer:
    """Sends typed events to their streams' topics, each under the key that keeps it in order.

    ```python
    with Producer("localhost:9092") as producer:
        producer.send(Merge(session="s-1", commit="4f2a9c1"))
    ```

    `config` takes librdkafka's properties, such as those for SASL and TLS. `create_topics` makes
    a missing topic when it is first sent to. Raises `BeliefwaxError` if no broker answers.
    """

    def __init__(
        self,
        address: str,
        topic_prefix: str = "",
        config: Mapping[str, Any] | None = None,
        *,
        create_topics: bool = False,
    ) -> None:
        settings = KafkaSettings(address, topic_prefix, dict(config or {}))
        self._delivery = Delivery(settings, _PARTITIONS if create_topics else None)
        self._routes: dict[type[Event], tuple[str, Decoder[Event]]] = {}

    def __enter__(self) -> "Producer":
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def send(self, event: Event) -> None:
        """Check an event and queue it. One with no time of its own is dated by Kafka.

        `InvalidEvent` means that this event was not sent, and the producer may go on.
        `DeliveryError` means that an earlier one was not confirmed, and it may not.
        """
        topic, decoder = self._routes.get(type(event)) or self._route(type(event))
        value = _encode(event)
        checked = decoder.one(value)  # constructing a Struct checks nothing
        checked.check()
        if checked.time is not None:
            checked.instant()  # refuses a year out of range
        self._delivery.send(topic, value, checked.key())

    def flush(self) -> None:
        """Wait until Kafka has confirmed every event so far, or raise `DeliveryError`.

        Leaving a `with` block does this. Without either, the last events may never be sent.
        """
        self._delivery.flush()

    def _route(self, kind: type[Event]) -> tuple[str, Decoder[Event]]:
        if not issubclass(kind, tuple(STREAMS.values())):
            names = ", ".join(event.__name__ for event in STREAMS.values())
            raise TypeError(f"cannot send a {kind.__name__}; give one of {names}")
        topic = self._delivery.topics([kind.stream])[kind.stream]
        self._routes[kind] = topic, Decoder(STREAMS[kind.stream])
        return self._routes[kind]


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} has no JSON form")


_to_json = msgspec.json.Encoder(enc_hook=_plain).encode


def _encode(event: Event) -> bytes:
    try:
        value = _to_json(event)
        if value.find(b"null") < 0:  # several times as fast as `in`
            return value
        # msgspec writes NaN as null, which would read as absent; spelt out, it is refused by name.
        fields = msgspec.to_builtins(event, enc_hook=_plain)
        return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidEvent(f"the event cannot be written as JSON: {error}") from None
