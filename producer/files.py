"""Files into Kafka, such that a run over the topics gives what a run over the files would."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from beliefwax.connectors.files.formats import Chunk, read_chunks
from beliefwax.producer.delivery import Delivery
from beliefwax.schemas.catalog import STREAMS, event_type
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES, Decoder
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Event
from beliefwax.schemas.rules import Rules


class BadRecord(NamedTuple):
    line: int
    reason: str
    sent: bool
    """So that the flow keeps it as a dead letter. Only an oversized one is not."""


class Step(NamedTuple):
    """One stretch of a file, queued for Kafka."""

    stream: str
    path: Path
    records: int
    bad: list[BadRecord]
    bytes_read: int


def send_files(
    files: Mapping[str, Sequence[Path]], delivery: Delivery, rules: Rules
) -> Iterator[Step]:
    """Send each stream's files in order. Every topic is checked before the first record goes."""
    for stream, topic in delivery.topics(files).items():
        sender = _StreamSender(stream, topic, delivery, rules)
        for path in files[stream]:
            left = path.stat().st_size
            for chunk in read_chunks(path, stream):
                bad = sender.send(chunk)
                yield Step(stream, path, len(chunk.values), bad, left - chunk.bytes_left)
                left = chunk.bytes_left


class _StreamSender:
    def __init__(self, stream: str, topic: str, delivery: Delivery, rules: Rules) -> None:
        self._topic = topic
        self._delivery = delivery
        self._decoder = Decoder(event_type(stream, rules))
        self._without_rules: Decoder[Event] = Decoder(STREAMS[stream])

    def send(self, chunk: Chunk) -> list[BadRecord]:
        send, topic, bad = self._delivery.send, self._topic, []
        decoded, undecodable = self._decoder.many(chunk.values)
        events = iter(decoded)
        for index, value in enumerate(chunk.values):
            try:
                if index in undecodable:
                    raise InvalidEvent(chunk.refused.get(index, undecodable[index]))
                event = next(events)
                if index in chunk.refused:
                    # Such as a table's ambiguous number, which the flow would read one way.
                    value = b"# %s\n%s" % (chunk.refused[index].encode(), value)
                    raise InvalidEvent(chunk.refused[index])
                event.check()
                event.instant()
            except InvalidEvent as refusal:
                bad.append(BadRecord(int(chunk.lines[index]), str(refusal), self._send_bad(value)))
            else:
                send(topic, value, event.key())
        return bad

    def _send_bad(self, value: bytes) -> bool:
        if len(value) > MAX_RECORD_BYTES:
            return False
        try:
            key = self._without_rules.one(value).key()  # a flow under other rules may accept it
        except InvalidEvent:
            key = None
        # With a timestamp, a record that lacks its time would pass as having happened today.
        self._delivery.send(self._topic, value, key, dated=False)
        return True
