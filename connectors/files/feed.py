"""A file's new records as batches for the dataflow."""

import sys
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate

import msgspec
import numpy as np
import pyarrow as pa

from beliefwax.connectors.files.cursor import Cursor
from beliefwax.connectors.files.formats import AnyChunk, Chunk
from beliefwax.connectors.files.formats.chunks import InputFile
from beliefwax.connectors.mapping.rows import Batch, InputRows, input_rows, take
from beliefwax.connectors.mapping.spec import StreamMap, fingerprint
from beliefwax.connectors.mapping.step import sort_order
from beliefwax.connectors.mapping.types import ColumnTypes

MAX_SORTED_BYTES = 2**30


def source_name(origin: InputFile) -> str:
    return str(origin.path).encode(errors="backslashreplace").decode()


def to_batch(
    origin: InputFile, chunk: AnyChunk, mapped: StreamMap | None, types: ColumnTypes, identity: int
) -> Batch:
    """Under a map, `types` gains the columns that have their first value here."""
    assert origin.stream is not None
    if isinstance(chunk, Chunk) and origin.constants and mapped is None:
        # Of two members with one name the later counts, so a record's own value wins.
        start = msgspec.json.encode(origin.constants)[:-1] + b","
        chunk = chunk._replace(values=[start + v[1:] if v[:1] == b"{" else v for v in chunk.values])
    batch = chunk.batch(origin.stream, source_name(origin))
    return batch if mapped is None else input_rows(mapped, batch, types, identity, origin.constants)


def open_feed(cursor: Cursor, mapped: StreamMap | None) -> "Feed":
    return SortedFeed(cursor, mapped) if mapped and mapped.order_by else Feed(cursor, mapped)


class Feed:
    """In the file's own order."""

    def __init__(self, cursor: Cursor, mapped: StreamMap | None) -> None:
        self.cursor = cursor
        self.done = False
        self._map = mapped
        self._types: ColumnTypes = dict(cursor.position["types"]) if cursor.saved else {}

    @property
    def bytes_left(self) -> int:
        """Of the file, for the records that are still to be given."""
        return self.cursor.bytes_left

    def poll(self, at_most: int) -> Batch | None:
        """Each call does little work, so it may give nothing though more is to come."""
        chunk = self.cursor.next_chunk(at_most)
        if chunk is None:
            self._finish()
        if chunk is None or not chunk.size or not self.cursor.is_new:
            return None
        batch = self._batch(chunk)
        self._save(sorting=None)
        return batch

    def _batch(self, chunk: AnyChunk) -> Batch:
        return to_batch(self.cursor.origin, chunk, self._map, self._types, self.cursor.identity)

    def _save(self, sorting: tuple[int, int] | None) -> None:
        self.cursor.save(map=fingerprint(self._map), types=dict(self._types), sorting=sorting)

    def _finish(self) -> None:
        self.cursor.finish()
        self.done = True


class SortedFeed(Feed):
    """Gathers all that is new, and gives it in the order of `order_by`.

    The position then moves to the end of what was gathered, and counts the sorted rows that have
    been given. After a crash, the same part is gathered and sorted again, even if the file grew.
    """

    def __init__(self, cursor: Cursor, mapped: StreamMap) -> None:
        super().__init__(cursor, mapped)
        unfinished = cursor.position["sorting"] if cursor.saved else None
        self._start, self._given = unfinished or (cursor.saved, 0)
        self._parts: list[InputRows] = []
        self._bytes = 0
        self._sorted: tuple[InputRows, np.ndarray] | None = None
        self._left_at_start = cursor.bytes_left

    @property
    def bytes_left(self) -> int:
        if self._sorted is None:
            return self.cursor.bytes_left if self.done else self._left_at_start
        gathered = self._left_at_start - self.cursor.bytes_left
        return self._left_at_start - gathered * self._given // len(self._sorted[1])

    def poll(self, at_most: int) -> Batch | None:
        if self._sorted is None:
            self._gather()
            return None
        rows, order = self._sorted
        indices = order[self._given : self._given + at_most]
        self._given += len(indices)
        if self._given == len(order):
            self._start, self._given, self._sorted = self.cursor.records, 0, None
            self._left_at_start = self.cursor.bytes_left
        self._save(sorting=(self._start, self._given) if self._sorted else None)
        return replace(rows, table=take(rows.table, indices))

    def _gather(self) -> None:
        cursor = self.cursor
        chunk = cursor.next_chunk(sys.maxsize)
        if chunk is not None and chunk.size and cursor.records > self._start:
            self._keep(chunk.after(max(0, chunk.size - (cursor.records - self._start))))
        # A part that was being sorted ends at the saved position; a new one, at the file's end.
        is_whole = chunk is None if cursor.records != cursor.saved else bool(self._parts)
        if is_whole and self._parts and cursor.records >= cursor.saved:
            rows = _joined(self._parts)
            self._sorted, self._parts, self._bytes = (rows, sort_order(rows)), [], 0
        elif chunk is None:
            self._finish()

    def _keep(self, chunk: AnyChunk) -> None:
        rows = self._batch(chunk)
        assert isinstance(rows, InputRows)
        self._parts.append(rows)
        self._bytes += rows.nbytes
        if max(self._bytes, 0 if self._start else chunk.bytes_left) > MAX_SORTED_BYTES:
            raise self.cursor.origin.error(
                "`order_by` sorts up to 1 GiB of a file at a time; split it into smaller files in "
                "time order, or sort it yourself and remove `order_by`"
            )


def _joined(parts: list[InputRows]) -> InputRows:
    tables = [part.table for part in parts]
    starts = [0, *accumulate(map(len, tables))]
    originals = [table.original for table in tables]

    def original(index: int) -> bytes:
        part = bisect_right(starts, index) - 1
        return originals[part](index - starts[part])

    whole = replace(
        tables[0],
        columns=pa.concat_batches([table.columns for table in tables]),
        offsets=np.concatenate([table.offsets for table in tables]),
        original=original,
        refused={
            start + at: why
            for start, table in zip(starts, tables, strict=False)
            for at, why in table.refused.items()
        },
    )
    return replace(parts[-1], table=whole, nbytes=0)
