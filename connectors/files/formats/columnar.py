"""Parquet. A few kilobytes of it can unpack to gigabytes, so sizes are measured first."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beliefwax.connectors.files.formats.chunks import Incomplete, InputFile
from beliefwax.connectors.files.formats.content import BLOCK_BYTES, Content
from beliefwax.connectors.files.formats.headers import LEDGER_COLUMNS, Header, UnknownColumns
from beliefwax.connectors.files.formats.table_chunks import TableChunk
from beliefwax.schemas.decoding import arrow_values
from beliefwax.schemas.decoding.matched import leaves, with_short_lists
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES, OVERSIZED

_BATCH_ROWS = 32_768
_BATCH_BYTES = 2 * BLOCK_BYTES
_UNPACKED_BYTES = 4 * BLOCK_BYTES
_BATCH_VALUES = 2**20
_GROUP_VALUES = 2**24
"""A larger row group could hold all its long lists in one batch, so it is read in short ones."""
_SHORT_BATCH_ROWS = 128
_ROW_VALUES = 8_000_000


class _Piece(NamedTuple):
    columns: pa.RecordBatch
    is_oversized: arrow_values.Mask


def parquet_chunks(origin: InputFile, content: Content) -> Iterator[TableChunk]:
    with ExitStack() as stack:
        file: IO[bytes]
        if content.is_pipe:  # Parquet is read from its end
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(content.raw, file)
        else:
            file = stack.enter_context(origin.path.open("rb"))
        try:
            yield from _chunks(origin, file)
        except (pa.ArrowException, OSError, ValueError, KeyError) as error:
            cause = " ".join(str(error).split())[:160]
            raise Incomplete(
                f"{origin}: the Parquet data is cut short or damaged ({cause}); "
                "wait until it is whole, or write it again"
            ) from None


def _chunks(origin: InputFile, file: IO[bytes]) -> Iterator[TableChunk]:
    size, parquet = file.seek(0, 2), pq.ParquetFile(file)
    schema, metadata = parquet.schema_arrow, parquet.metadata
    if origin.needs is None:
        names = [name for name, _ in leaves(origin.stream, schema)]
    else:
        names = schema.names
        origin = replace(origin, needs=frozenset(_holder(name, names) for name in origin.needs))
    header = Header(origin, names)
    if not header.is_complete:
        raise UnknownColumns(f"{origin}: {header.lack()}", header.names)
    info = header.adopt(exact=LEDGER_COLUMNS.issubset(names))
    read = [names[at] for at in header.read]
    unneeded = set(read).difference(names[at] for at in header.needed)
    batches = _batches(origin, file, metadata, read)
    if info.stream is not None:
        batches = map(partial(with_short_lists, info.stream), batches)
    pieces = (piece for batch in batches for piece in _unpacked(batch, unneeded))
    done = 0
    for columns, is_oversized in _joined(pieces):
        lines = np.arange(done, done := done + len(columns)) + 1
        refused = dict.fromkeys(np.flatnonzero(is_oversized).tolist(), OVERSIZED)
        left = max(0, size - size * done // max(1, metadata.num_rows))
        yield TableChunk(info, header.completed(columns), lines, refused, None, left)


def _holder(name: str, columns: Sequence[str]) -> str:
    """A map's `a.b` may be a member of the struct `a`."""
    struct = name.partition(".")[0]
    return struct if name not in columns and struct in columns else name


def _batches(
    origin: InputFile, file: IO[bytes], metadata: Any, names: list[str]
) -> Iterator[pa.RecordBatch]:
    """Text that a dictionary repeats stays packed."""
    prefixes = tuple(f"{name}." for name in names)
    read = [at for at, leaf in enumerate(metadata.schema) if f"{leaf.path}.".startswith(prefixes)]
    parquet, packed = None, None
    for group in range(metadata.num_row_groups):
        about = metadata.row_group(group)
        if not about.num_rows:
            continue
        parts = {at: about.column(at) for at in read}
        if packed != (packed := [at for at, part in parts.items() if _has_dictionary(part)]):
            parquet = pq.ParquetFile(
                file,
                metadata=metadata,
                read_dictionary=[parts[at].path_in_schema for at in packed],
                buffer_size=BLOCK_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # nanoseconds wrap round after the year 2262
            )
        values = sum(part.num_values for part in parts.values())
        if values > _ROW_VALUES * about.num_rows:
            raise origin.error("its rows hold over 8 million values each; the limit is 1 MiB a row")
        batches = max(
            sum(part.total_uncompressed_size for part in parts.values()) / _BATCH_BYTES,
            values / _BATCH_VALUES,
            about.num_rows / _BATCH_ROWS,
        )
        rows = 1 + int(about.num_rows / batches)
        if values - about.num_rows * len(parts) > _GROUP_VALUES:
            rows = min(rows, _SHORT_BATCH_ROWS)
        assert parquet is not None
        yield from parquet.iter_batches(rows, [group], names, use_threads=False)


def _has_dictionary(part: Any) -> bool:
    encodings = " ".join(part.encodings)
    return "DICTIONARY" in encodings and "DELTA" not in encodings


def _unpacked(batch: pa.RecordBatch, unneeded: set[str]) -> Iterator[_Piece]:
    """A few megabytes at a time. A cell that is past the limit by itself is never unpacked."""
    most = sum(map(arrow_values.most_bytes, batch.columns))
    if most <= MAX_RECORD_BYTES and most * len(batch) <= _UNPACKED_BYTES:
        yield _Piece(_simplified(batch.columns, batch), np.zeros(len(batch), np.bool_))
        return
    sizes = np.array([arrow_values.row_bytes(column) for column in batch.columns])
    is_large = sizes > MAX_RECORD_BYTES
    is_oversized = is_large[[name not in unneeded for name in batch.schema.names]].sum(axis=0) > 0
    ends = np.where(is_large, 0, sizes).sum(axis=0).cumsum()
    cuts = np.flatnonzero(np.diff(ends // _UNPACKED_BYTES)) + 1
    for start, end in pairwise([0, *cuts.tolist(), len(batch)]):
        rows = np.arange(start, end)
        columns = (
            column.take(pa.array(rows, mask=large[rows]))
            for column, large in zip(batch.columns, is_large, strict=True)
        )
        yield _Piece(_simplified(columns, batch), is_oversized[rows])


def _simplified(columns: Iterable[pa.Array], like: pa.RecordBatch) -> pa.RecordBatch:
    arrays = [arrow_values.checked(arrow_values.simplified(column)) for column in columns]
    return pa.record_batch(arrays, like.schema.names)


def _joined(pieces: Iterable[_Piece]) -> Iterator[_Piece]:
    """Small row groups are put together, since each chunk has a fixed cost."""
    held: list[_Piece] = []
    size = 0

    def whole() -> _Piece:
        batches, masks = zip(*held, strict=True)
        held.clear()
        columns = pa.concat_batches(batches) if len(batches) > 1 else batches[0]
        return _Piece(columns, np.concatenate(masks))

    for piece in pieces:
        if held and held[0].columns.schema != piece.columns.schema:
            yield whole()
        size = piece.columns.nbytes + (size if held else 0)
        held.append(piece)
        if size >= BLOCK_BYTES // 4:
            yield whole()
    if held:
        yield whole()
