"""Rows of a table as Arrow columns, and the digest and the serial form of any chunk."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64, xxh3_64_intdigest

from beliefwax.connectors.files.formats.chunks import KEPT_BYTES, Chunk
from beliefwax.schemas.arrays import Integers
from beliefwax.schemas.decoding import arrow_values
from beliefwax.schemas.decoding.matched import Matched, OwnRows
from beliefwax.schemas.decoding.tables import TableRows
from beliefwax.schemas.frames.packing import to_frame


class TableInfo(NamedTuple):
    """What all chunks of a table share."""

    stream: str | None
    """Whose fields the columns are matched to; None under a map."""
    header: list[str]
    constants: int
    """How many of the last columns come from outside the file."""
    decimal_mark: str | None = "."
    exact: bool = False


@dataclass(frozen=True)
class TableChunk:
    """The columns that are read, under the table's own names, and not yet converted."""

    info: TableInfo
    columns: pa.RecordBatch
    lines: Integers
    """Each row's first line; in Parquet, its number."""
    refused: dict[int, str]
    """By index, the reason for each row whose cells could not be taken."""
    texts: list[bytes] | None = None
    """In CSV, each row as it stands in the file."""
    bytes_left: int = 0

    @property
    def size(self) -> int:
        return len(self.lines)

    @property
    def decimal_mark(self) -> str | None:
        return self.info.decimal_mark

    def first(self, records: int, bytes_left: int) -> "TableChunk":
        return self._slice(0, records, bytes_left)

    def after(self, records: int) -> "TableChunk":
        return self._slice(records, self.size, self.bytes_left)

    def original(self, index: int) -> bytes:
        """The row as JSON; one that is refused here must not pass for a whole record."""
        if index not in self.refused:
            return self._table.record(index)[0][:KEPT_BYTES]
        if self.texts is not None:
            return self.texts[index]
        return self._table.record(index)[0] + b" and a cell of more than 1 MiB"

    def identity(self) -> int:
        """A hash of the first row, without the header."""
        if self.texts is not None:
            return xxh3_64_intdigest(self.texts[0].replace(b"\r", b""))
        digest = Digest()
        digest.update(self.first(1, 0))
        return digest.value()

    def batch(self, stream: str, source: str) -> TableRows:
        return TableRows(
            stream,
            source,
            self.columns,
            self.lines,
            self.original,
            refused=self.refused,
            decimal_mark=self.info.decimal_mark,
            exact=self.info.exact,
        )

    def __getstate__(self) -> dict[str, Any]:
        """For another process to decode."""
        return {name: value for name, value in vars(self).items() if name != "_table"}

    @cached_property
    def _table(self) -> OwnRows:
        if self.info.stream is None:
            return OwnRows(self.columns)
        return Matched(
            self.info.stream, self.columns, self.info.decimal_mark, exact=self.info.exact
        )

    def _slice(self, start: int, end: int, bytes_left: int) -> "TableChunk":
        return replace(
            self,
            columns=self.columns[start:end],
            lines=self.lines[start:end],
            refused={at - start: why for at, why in self.refused.items() if start <= at < end},
            texts=None if self.texts is None else self.texts[start:end],
            bytes_left=bytes_left,
        )


AnyChunk = Chunk | TableChunk


class Digest:
    """A running hash of one file's records, as they stand in it.

    Stores keep its value. So it must not depend on where chunks end, on compression, or on how
    cells are converted. Of Parquet it covers the columns that are read.
    """

    def __init__(self) -> None:
        self._text = xxh3_64()
        self._parts: defaultdict[str, xxh3_64] = defaultdict(xxh3_64)
        self._counts: Counter[str] = Counter()

    def update(self, chunk: AnyChunk) -> None:
        if not chunk.size:
            return
        if isinstance(chunk, Chunk):
            self._text.update(b"\n".join([*chunk.values, b""]))
        elif chunk.texts is not None:
            self._parts["header"] = xxh3_64("\n".join(chunk.info.header).encode())
            self._text.update(b"\n".join([*chunk.texts, b""]).replace(b"\r", b""))
        else:
            self._text.update(b"\n" * chunk.size)
            for at in range(chunk.columns.num_columns - chunk.info.constants):
                self._add(chunk.columns.schema.names[at], chunk.columns.column(at))

    def value(self) -> int:
        whole = self._text.copy()
        for name, part in sorted(self._parts.items()):
            whole.update(name.encode() + part.digest())
        return whole.intdigest()

    def _add(self, name: str, column: pa.Array) -> None:
        """Each kind of buffer has a hash of its own, since their order depends on the chunks."""
        start = self._counts[name]
        self._counts[name] += len(column)
        if column.null_count == len(column):
            return
        present = np.arange(start, start + len(column))
        if column.null_count:
            present = present[arrow_values.mask(column.is_valid())]
        self._parts[f"{name} rows"].update(present.data)
        if isinstance(column, pa.ExtensionArray):
            column = column.storage
        column = column.drop_null()
        if pa.types.is_map(column.type):
            column = arrow_values.as_pairs(column)
        if pa.types.is_struct(column.type):
            for field, member in zip(column.type, column.flatten(), strict=True):
                self._add(f"{name}.{field.name}", member)
        elif pa.types.is_list(column.type):
            self._parts[f"{name} lengths"].update(arrow_values.lengths(column).data)
            self._add(f"{name}[]", column.flatten())
        elif column.type in (pa.string(), pa.binary()):
            self._parts[f"{name} lengths"].update(arrow_values.lengths(column).data)
            self._parts[name].update(arrow_values.content(column))
        else:
            if pa.types.is_boolean(column.type) or pa.types.is_integer(column.type):
                column = column.cast(pa.int64(), safe=False)
            width = column.type.byte_width
            self._parts[name].update(
                column.buffers()[1].slice(column.offset * width, len(column) * width)
            )


_Packed = tuple[list[bytes] | None, list[int], dict[int, str], tuple[TableInfo, bytes] | None]


def pack(chunk: AnyChunk) -> bytes:
    packed: _Packed
    if isinstance(chunk, Chunk):
        packed = (chunk.values, chunk.lines.tolist(), chunk.refused, None)
    else:
        table = (chunk.info, to_frame(chunk.columns))
        packed = (chunk.texts, chunk.lines.tolist(), chunk.refused, table)
    return msgspec.msgpack.encode(packed)


def unpack(packed: bytes) -> AnyChunk:
    texts, lines, refused, table = msgspec.msgpack.decode(packed, type=_Packed)
    if table is None:
        return Chunk.of(texts or [], lines, refused)
    columns = pa.ipc.open_stream(table[1]).read_next_batch()
    return TableChunk(table[0], columns, np.array(lines, np.int64), refused, texts)
