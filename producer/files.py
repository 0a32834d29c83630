"""Files into Kafka, such that a run over the topics gives what a run over the files would."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.once import read_once
from beliefwax.connectors.mapping.rows import InputRows
from beliefwax.connectors.mapping.step import apply_map
from beliefwax.producer.delivery import Delivery
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES, Decoder
from beliefwax.schemas.decoding.tables import TableRows
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Event
from beliefwax.schemas.messages import Records
from beliefwax.schemas.places import details_type
from beliefwax.schemas.rules import Rules


class BadRecord(NamedTuple):
    line: int
    reason: str
    sent: bool
    """So that the flow keeps it as a dead letter. Only an oversized one is not."""


class Step(NamedTuple):
    """One stretch of a file, queued for Kafka."""

    stream: str
    source: str
    records: int
    bad: list[BadRecord]
    left_out: int
    """By the map's `where`."""
    bytes_read: int


def send_files(
    inputs: FileInputs, files: Mapping[str, Sequence[Path]], delivery: Delivery, rules: Rules
) -> Iterator[Step]:
    """Send each stream's files in order. Every topic is checked before the first record goes."""
    for stream, topic in delivery.topics(files).items():
        sender = _StreamSender(stream, topic, delivery, rules)
        for read, bytes_read in read_once(stream, inputs, files[stream]):
            batch = apply_map(read) if isinstance(read, InputRows) else read
            records = batch.as_json() if isinstance(batch, TableRows) else batch
            bad = sender.send(records, batch if isinstance(read, InputRows) else None)
            yield Step(stream, batch.source, len(batch), bad, len(read) - len(batch), bytes_read)


class _StreamSender:
    def __init__(self, stream: str, topic: str, delivery: Delivery, rules: Rules) -> None:
        self._topic = topic
        self._delivery = delivery
        self._decoder: Decoder[Event] = Decoder(STREAMS[stream])
        self._details = Decoder(details_type(rules.places)) if stream == "episodes" else None

    def send(self, records: Records, mapped: Records | TableRows | None) -> list[BadRecord]:
        """`mapped` has the input's own content, where the records are what a map made of it."""
        send, topic, bad = self._delivery.send, self._topic, []
        decoded, undecodable = self._decoder.many(records.values)
        against_rules = self._against_rules(records.values)
        events = iter(decoded)
        for index, value in enumerate(records.values):
            event = None if index in undecodable else next(events)
            reason = records.refused.get(index) or undecodable.get(index) or _fault(event)
            if reason and (mapped or (event and index in records.refused)):
                # The flow must not accept it, such as by reading an ambiguous number one way.
                value = b"# %s\n%s" % (reason.encode(), (mapped or records).original(index))
            if reason := reason or against_rules.get(index):
                bad.append(BadRecord(int(records.offsets[index]), reason, self._send_bad(value)))
            elif event:
                send(topic, value, event.key())
        return bad

    def _against_rules(self, values: list[bytes]) -> dict[int, str]:
        """By index, the fault in a detail that a rule reads. It is no fault to have none."""
        reasons = self._details.many(values)[1] if self._details else {}
        return {index: why for index, why in reasons.items() if why.startswith("details.")}

    def _send_bad(self, value: bytes) -> bool:
        if len(value) > MAX_RECORD_BYTES:
            return False
        try:
            key = self._decoder.one(value).key()  # a flow under other rules may accept it
        except InvalidEvent:
            key = None
        # With a timestamp, a record that lacks its time would pass as having happened today.
        self._delivery.send(self._topic, value, key, dated=False)
        return True


def _fault(event: Event | None) -> str | None:
    """What the types of its fields cannot show."""
    try:
        if event is not None:
            event.check()
            event.instant()
    except InvalidEvent as refusal:
        return str(refusal)
    return None
