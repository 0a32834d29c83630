"""The Arrow frames among a poll's messages, and their place among its other records."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from confluent_kafka import Message

from beliefwax.connectors.kafka.admin import Partition
from beliefwax.connectors.kafka.wire import header_frame
from beliefwax.schemas.arrays import Indices
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.frames import MARKER
from beliefwax.schemas.messages import Records

if TYPE_CHECKING:
    import pyarrow as pa

    from beliefwax.schemas.decoding.tables import TableRows

_FULL_BYTES = 16 * 1024 * 1024


def has_frames(messages: list[Any]) -> bool:
    """With no Python step per message: no other value sorts as late as the marker."""
    return max(filter(None, map(Message.value, messages)), default=b"") >= MARKER


class Frames:
    """Those of one poll. Only unpacking shows a frame's size, so it also decides the poll's end."""

    def __init__(self, streams: Mapping[str, Sequence[str]]) -> None:
        """`streams` has the one stream of each topic that is not under a map."""
        self.is_full = False
        self._streams = streams
        self._unpacked: dict[Partition, dict[int, pa.RecordBatch]] = defaultdict(dict)
        self._refused: dict[Partition, dict[int, str]] = defaultdict(dict)
        self._rows = self._bytes = 0

    def unpack(self, messages: list[Any], sizes: Mapping[str, int], deadline: float) -> int:
        """Says how many of the messages this poll is to take: one or more, if there are any."""
        from beliefwax.schemas.frames.unpacking import unpack  # loads pyarrow

        for taken, message in enumerate(messages, 1):
            value = message.value() or b""
            if message.error() or not value.startswith(MARKER) or header_frame(message):
                continue  # Avro can begin with any bytes, where a header names its schema
            where, offset = (message.topic(), message.partition()), message.offset()
            [stream] = self._streams.get(where[0], [None])
            try:
                columns = self._unpacked[where][offset] = unpack(value, stream)
            except InvalidEvent as refusal:
                self._refused[where][offset] = str(refusal)
            else:
                self._rows += len(columns)
                self._bytes += columns.get_total_buffer_size()
            is_large = self._rows >= sizes[where[0]] or self._bytes >= _FULL_BYTES
            if is_large or time.monotonic() > deadline:
                self.is_full = True
                return taken
        return len(messages)

    def further_rows(self, where: Partition, end: int) -> int:
        """How many more records than messages there are before this offset."""
        return sum(len(rows) - 1 for at, rows in self._unpacked.get(where, {}).items() if at < end)

    def among(self, messages: Records) -> "Iterator[Records | TableRows]":
        """Each partition in its order. Neighbours are joined, since a batch has a fixed cost."""
        if not (self._unpacked or self._refused):
            yield messages
            return
        assert messages.partitions is not None
        order = messages.partitions.argsort(kind="stable")
        positions = zip(messages.partitions.tolist(), messages.offsets.tolist(), strict=True)
        found = [self._unpacked[messages.source, p].get(offset) for p, offset in positions]
        schemas = [None if columns is None else columns.schema for columns in found]
        for schema, run in groupby(order.tolist(), schemas.__getitem__):
            at = np.array(list(run))
            if schema is None:
                yield self._records(messages, at)
            else:
                yield _table(messages, at, [found[index] for index in at])

    def _records(self, messages: Records, at: Indices) -> Records:
        partitions, offsets, times = _positions(messages, at)
        reasons = (
            self._refused[messages.source, partition].get(offset)
            for partition, offset in zip(partitions.tolist(), offsets.tolist(), strict=True)
        )
        refused = {index: reason for index, reason in enumerate(reasons) if reason}
        values = [messages.values[index] for index in at]
        return Records(
            messages.stream, messages.source, values, offsets, partitions, times, refused
        )


def _table(messages: Records, at: Indices, frames: list[Any]) -> "TableRows":
    from beliefwax.schemas.frames.rows import frame_rows
    from beliefwax.schemas.frames.unpacking import joined

    counts = np.array(list(map(len, frames)))
    partitions, offsets, times = (each.repeat(counts) for each in _positions(messages, at))
    rows = np.arange(len(offsets)) - (counts.cumsum() - counts).repeat(counts)
    columns = joined(frames, frames[0].schema)
    return frame_rows(messages.stream, messages.source, columns, offsets, partitions, times, rows)


def _positions(messages: Records, at: Indices) -> tuple[Any, Any, Any]:
    assert messages.partitions is not None and messages.broker_times is not None
    return messages.partitions[at], messages.offsets[at], messages.broker_times[at]
