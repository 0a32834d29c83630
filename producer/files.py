"""Files into Kafka, such that a run over the topics gives what a run over the files would."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.once import read_once
from beliefwax.connectors.mapping.rows import InputRows, take
from beliefwax.connectors.mapping.step import apply_map
from beliefwax.producer.delivery import Delivery
from beliefwax.producer.frames import FrameSender
from beliefwax.schemas.arrays import Indices
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.arrow_values import most_bytes
from beliefwax.schemas.decoding.batches import decode
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES, Decoder
from beliefwax.schemas.decoding.tables import TableRows
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.event_columns import event_schema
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
    inputs: FileInputs,
    files: Mapping[str, Sequence[Path]],
    delivery: Delivery,
    rules: Rules,
    *,
    as_arrow: bool = False,
) -> Iterator[Step]:
    """Send each stream's files in order. Every topic is checked before the first record goes."""
    kind = _ArrowSender if as_arrow else _JsonSender
    senders = {s: kind(s, topic, delivery, rules) for s, topic in delivery.topics(files).items()}
    for stream, sender in senders.items():
        for read, bytes_read in read_once(stream, inputs, files[stream]):
            batch = apply_map(read) if isinstance(read, InputRows) else read
            bad = sender.send(batch, is_mapped=isinstance(read, InputRows))
            yield Step(stream, batch.source, len(batch), bad, len(read) - len(batch), bytes_read)


class _JsonSender:
    def __init__(self, stream: str, topic: str, delivery: Delivery, rules: Rules) -> None:
        self._topic = topic
        self._delivery = delivery
        self._decoder: Decoder[Event] = Decoder(STREAMS[stream])
        self._details = Decoder(details_type(rules.places)) if stream == "episodes" else None

    def send(self, batch: Records | TableRows, *, is_mapped: bool) -> list[BadRecord]:
        """Under a map, the batch's originals are the input's own rows."""
        records = batch.as_json() if isinstance(batch, TableRows) else batch
        mapped = batch if is_mapped else None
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


class _ArrowSender(_JsonSender):
    """Events go as frames. A bad record goes as it would without them, and so does a large one."""

    def __init__(self, stream: str, topic: str, delivery: Delivery, rules: Rules) -> None:
        super().__init__(stream, topic, delivery, rules)
        self._frames = FrameSender(delivery, stream, topic)

    def send(self, batch: Records | TableRows, *, is_mapped: bool) -> list[BadRecord]:
        events, refused = decode(batch)
        offsets = events["offset"].to_numpy()
        events = events.select(event_schema(batch.stream).names)
        if sum(map(most_bytes, events.columns)) > self._frames.room // 2:
            return super().send(batch, is_mapped=is_mapped)
        if len(events):
            self._frames.send(_without_empty_columns(events))
        bad = [BadRecord(int(offsets[at]), why, True) for at, why in self._bad_details(events)]
        if refused:
            bad += super().send(_only(batch, np.array(sorted(refused))), is_mapped=is_mapped)
        return sorted(bad)

    def _bad_details(self, events: pa.RecordBatch) -> Iterator[tuple[int, str]]:
        """Each distinct text is judged once."""
        if self._details is not None:
            details = events["details"].fill_null("{}").dictionary_encode()
            texts = details.dictionary.view(pa.binary()).to_pylist()
            reasons = self._against_rules([b'{"details":%s}' % text for text in texts])
            codes = details.indices.to_numpy()
            for at in np.flatnonzero(np.isin(codes, list(reasons))).tolist():
                yield at, reasons[codes[at]]


def _without_empty_columns(events: pa.RecordBatch) -> pa.RecordBatch:
    return events.select([at for at, c in enumerate(events.columns) if c.null_count < len(c)])


def _only(batch: Records | TableRows, indices: Indices) -> Records | TableRows:
    if isinstance(batch, TableRows):
        return take(batch, indices)
    return Records(
        batch.stream,
        batch.source,
        [batch.values[index] for index in indices],
        batch.offsets[indices],
        refused={at: batch.refused[i] for at, i in enumerate(indices) if i in batch.refused},
    )


def _fault(event: Event | None) -> str | None:
    """What the types of its fields cannot show."""
    try:
        if event is not None:
            event.check()
            event.instant()
    except InvalidEvent as refusal:
        return str(refusal)
    return None
