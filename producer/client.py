"""The producer for a user's own Python code."""

import json
import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.connectors.partitions import PARTITIONS
from beliefwax.producer.delivery import Delivery
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.normalise import MAX_DEPTH
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES, Decoder
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Event
from beliefwax.schemas.python_values import plain_value

if TYPE_CHECKING:
    from beliefwax.producer.frames import FrameSender

_DECODERS = {stream: Decoder(kind) for stream, kind in STREAMS.items()}

_Route = tuple[str, Callable[[bytes], Event]]
"""An event type's topic, and its strict decoder."""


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
        self._delivery = Delivery(settings, PARTITIONS if create_topics else None)
        self._routes: dict[type[Event], _Route] = {}
        self._frame_senders: dict[str, FrameSender] = {}

    def __enter__(self) -> "Producer":
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def send(self, event: Event) -> None:
        """Check an event and queue it. One with no time of its own is dated by Kafka.

        `InvalidEvent` means that this event was not sent, and the producer may go on.
        `DeliveryError` means that an earlier one was not confirmed, and it may not.
        """
        topic, decode = self._routes.get(type(event)) or self._route(type(event))
        # Constructing a Struct checks nothing, so each event is read back from its JSON.
        try:
            value = _to_json(event)
            is_plain = (
                len(value) <= MAX_RECORD_BYTES
                and value.find(b"null") < 0
                and value.count(b"{") + value.count(b"[") <= MAX_DEPTH
            )
            checked = decode(value) if is_plain else _check_in_full(event)
        except (TypeError, UnicodeError, RecursionError) as error:
            raise InvalidEvent(f"the event cannot be written as JSON: {error}") from None
        except msgspec.ValidationError:
            checked = _check_in_full(event)
        checked.check()
        if checked.time is not None:
            checked.instant()  # refuses a year out of range
        self._delivery.send(topic, value, checked.key())

    def send_frame(self, stream: str, frame: Any) -> None:
        """Queue a table of one stream's events as Arrow, with no Python object for each.

        `frame` is a DataFrame of Polars or pandas, anything else with the Arrow C stream
        interface, NumPy's structured array, or a dict of arrays. Its columns are named after the
        stream's fields. Each key's rows stay in order, also with the events given to `send`.

        The flow judges the rows, and keeps a bad one as a dead letter. `InvalidEvent` means that
        the columns are unfit or a row is too large, and the producer may go on.
        """
        if stream not in self._frame_senders:
            from beliefwax.producer.frames import FrameSender  # loads pyarrow

            if stream not in STREAMS:
                raise InvalidEvent(f"no stream is named {stream!r}; give {', '.join(STREAMS)}")
            topic = self._delivery.topics([stream])[stream]
            self._frame_senders[stream] = FrameSender(self._delivery, stream, topic)
        self._frame_senders[stream].send(frame)

    def flush(self) -> None:
        """Wait until Kafka has confirmed every event so far, or raise `DeliveryError`.

        Leaving a `with` block does this. Without either, the last events may never be sent.
        """
        self._delivery.flush()

    def _route(self, kind: type[Event]) -> _Route:
        if not issubclass(kind, tuple(STREAMS.values())):
            names = ", ".join(event.__name__ for event in STREAMS.values())
            raise TypeError(f"cannot send a {kind.__name__}; give one of {names}")
        topic = self._delivery.topics([kind.stream])[kind.stream]
        self._routes[kind] = topic, msgspec.json.Decoder(STREAMS[kind.stream]).decode
        return self._routes[kind]


_to_json = msgspec.json.Encoder(enc_hook=plain_value).encode


def _check_in_full(event: Event) -> Event:
    """As the flow would. `json` spells NaN out, where msgspec hides it in a null."""
    fields = msgspec.to_builtins(event, enc_hook=plain_value)
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    checked = _DECODERS[event.stream].one(text.encode())
    # The flow lets these pass until a rule reads them, but they would be sent as null.
    for name, value in fields.get("details", {}).items():
        if isinstance(value, float) and not math.isfinite(value):
            raise InvalidEvent(f"details.{name}: NaN or infinity, where JSON needs a number")
    return checked
