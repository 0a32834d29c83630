"""Parquet."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beliefwax.connectors.files.formats.chunks import KEPT_BYTES, Chunk, Incomplete, InputFile
from beliefwax.connectors.files.formats.columns import Columns
from beliefwax.connectors.files.formats.content import BLOCK_BYTES, Content

_BATCH_ROWS = 2048


def parquet_chunks(origin: InputFile, content: Content) -> Iterator[Chunk]:
    with ExitStack() as stack:
        file: IO[bytes]
        if content.is_pipe:  # Parquet is read from its end
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(content.raw, file)
        else:
            file = stack.enter_context(origin.path.open("rb"))
        size = file.seek(0, 2)
        try:
            leaves = pq.ParquetFile(file).schema
            unlisted = [leaf.path for leaf in leaves if not leaf.max_repetition_level]
            parquet = pq.ParquetFile(
                file, read_dictionary=unlisted, buffer_size=BLOCK_BYTES, pre_buffer=False
            )
            yield from _chunks(origin, parquet, size)
        except (pa.ArrowException, OSError, ValueError, KeyError) as error:
            cause = " ".join(str(error).split())[:160]
            raise Incomplete(
                f"{origin}: the Parquet data is cut short or damaged ({cause}); "
                "wait until it is whole, or write it again"
            ) from None


def _chunks(origin: InputFile, parquet: Any, size: int) -> Iterator[Chunk]:
    columns = Columns(origin, _flat(parquet.schema_arrow.empty_table()).column_names)
    if not columns.is_complete:
        raise origin.error(columns.lack())
    columns.adopt()
    done, total = 0, max(1, parquet.metadata.num_rows)
    for table in _tables(parquet):
        cells = [
            column.cast(_exact(column.type)).to_pylist(maps_as_pydicts="strict")
            for column in table.columns
        ]
        records = list(map(columns.record, zip(*cells, strict=True)))
        done += len(records)
        yield Chunk(
            [value[:KEPT_BYTES] for value, _ in records],
            np.arange(done - len(records), done) + 1,
            {index: reason for index, (_, reason) in enumerate(records) if reason},
            max(0, size * (total - done) // total),
        )


def _tables(parquet: Any) -> Iterator[Any]:
    """A few megabytes at a time, even where a dictionary lets one long text fill many rows."""
    for group in range(parquet.num_row_groups):
        about = parquet.metadata.row_group(group)
        rows = min(_BATCH_ROWS, 1 + BLOCK_BYTES * about.num_rows // max(1, about.total_byte_size))
        for batch in parquet.iter_batches(rows, [group], use_threads=False):
            table = _flat(pa.table(batch))
            step = 1 + BLOCK_BYTES // max(1, sum(map(_longest_text, table.columns)))
            yield from (table.slice(start, step) for start in range(0, len(table), step))


def _longest_text(column: Any) -> int:
    if not pa.types.is_dictionary(column.type):
        return 0
    longest = (pc.max(pc.binary_length(part.dictionary)).as_py() or 0 for part in column.chunks)
    return max(longest, default=0)


def _flat(table: Any) -> Any:
    """Structs become columns such as `emotion.arousal`."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _exact(kind: Any) -> Any:
    """Python would fail on nanoseconds, and make a 32-bit 0.8 into 0.800000011; text does not."""
    if pa.types.is_dictionary(kind):
        return kind.value_type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_float32(kind):
        return pa.large_string()
    if pa.types.is_time(kind) or pa.types.is_duration(kind):
        return pa.large_string()
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_exact(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _exact(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_exact(kind.value_type))
    return kind
