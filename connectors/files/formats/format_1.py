"""A file's records, byte for byte as a format-1 store hashed them.

Such a store knows a table by a digest of its rows as JSON. What has changed in that rendering
since then is kept here as it was, so that the digest can be checked once and then replaced.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from beliefwax.connectors.files.formats import FileRecords
from beliefwax.connectors.files.formats.chunks import KEPT_BYTES, Chunk, Incomplete, InputFile
from beliefwax.connectors.files.formats.table_chunks import TableChunk
from beliefwax.schemas.decoding.cells import NO_TEXT, is_text_list
from beliefwax.schemas.decoding.layout import Field, Layout

_FIELDS = {
    "episodes": "episode_id owner_agent_id tick location_id channel target_type target_id emotion "
    "importance reliability tags details tier role",
    "answers": "session node id kind engineer repo question options proceeds answer answered_by "
    "answered_time answered_ms dismissed dismissed_time dismissed_ms",
    "vetoes": "session node id engineer owner repo kind merged strong correction",
    "merges": "session node commit landed",
    "scenes": "id room type actor item container from to",
    "deltas": "id agent deltas sessionAction memoryAction",
    "vitals": "id agent type capability outcome module requests errors p99_ms sla_ms depends_on "
    "budgets nominal entry peer trust domain value",
}
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_BATCH_ROWS = 256


def released_records(origin: InputFile) -> Iterator[list[bytes]]:
    """From the start of the file, a few at a time."""
    assert origin.stream is not None
    with FileRecords(InputFile(origin.path, origin.stream, format_1=True)) as records:
        if records.content.is_parquet:
            yield from _parquet(origin, origin.stream)
            return
        for chunk in iter(records.next_chunk, None):
            yield chunk.values if isinstance(chunk, Chunk) else _csv(origin.stream, chunk)


class _Layout(Layout):
    def __init__(self, stream: str, names: list[str], mark: str | None) -> None:
        super().__init__(stream, names, mark)
        known = ["time", "ms", *_FIELDS[stream].split()]
        self.fields = [field for field in self.fields if field.path[0] in known]

    def value(self, field: Field, cell: Any) -> Any:
        if type(cell) is not str:
            return _plain(cell)
        if cell and is_text_list(field.kind):
            return _texts(cell, are_tags=field.path == ("tags",))
        return super().value(field, cell)


def _csv(stream: str, chunk: TableChunk) -> list[bytes]:
    layout = _Layout(stream, chunk.columns.schema.names, chunk.decimal_mark)
    rows = zip(*(column.to_pylist() for column in chunk.columns.columns), strict=True)
    return [
        chunk.original(at) if at in chunk.refused else layout.record(row)[0][:KEPT_BYTES]
        for at, row in enumerate(rows)
    ]


def _parquet(origin: InputFile, stream: str) -> Iterator[list[bytes]]:
    try:
        with pq.ParquetFile(origin.path, pre_buffer=False) as parquet:
            for batch in parquet.iter_batches(_BATCH_ROWS, use_threads=False):
                table = pa.table(batch)
                while any(map(pa.types.is_struct, table.schema.types)):
                    table = table.flatten()
                layout = _Layout(stream, table.column_names, ".")
                cells = [
                    column.cast(_exact(column.type)).to_pylist(maps_as_pydicts="strict")
                    for column in table.columns
                ]
                yield [layout.record(row)[0][:KEPT_BYTES] for row in zip(*cells, strict=True)]
    except (pa.ArrowException, OSError, ValueError, KeyError):
        raise Incomplete(f"{origin}: the Parquet data is cut short or damaged") from None


def _exact(kind: Any) -> Any:
    if pa.types.is_dictionary(kind):
        return kind.value_type
    if pa.types.is_temporal(kind) or pa.types.is_float32(kind):
        return pa.large_string()
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_exact(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _exact(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_exact(kind.value_type))
    return kind


def _plain(value: Any) -> Any:
    match value:
        case float():
            return value if math.isfinite(value) else None if math.isnan(value) else str(value)
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case bytes():
            return value.decode(errors="backslashreplace")
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            items = ((str(_plain(key)), _plain(item)) for key, item in value.items())
            return {key: item for key, item in items if item is not None}
    return value


def _texts(text: str, *, are_tags: bool) -> Any:
    if text in NO_TEXT:
        return None
    if text[0] + text[-1] in ("[]", "{}"):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(text, type=list[str | int])
        text = text[1:-1]
        if not _QUOTED.sub("", text).strip(", \n"):
            return [single or double for single, double in _QUOTED.findall(text)]
    separator = "[|;,]" if are_tags else next((f"[{s}]" for s in "|;" if s in text), ",")
    return list(filter(None, map(str.strip, re.split(separator, text))))
