"""A table's columns as the columns of its events.

Plain columns go through a kernel. In any other, such as tags or a choice, each distinct cell is
put before the judge once, in an event that is otherwise sound.
"""

from functools import cache, reduce
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import inspect

from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding import arrow_values, kernels
from beliefwax.schemas.decoding.arrow_values import Mask, mask
from beliefwax.schemas.decoding.cells import Ambiguous
from beliefwax.schemas.decoding.judge import decode_json
from beliefwax.schemas.decoding.kernels import Converted
from beliefwax.schemas.decoding.layout import Field, Layout, Path, event_info
from beliefwax.schemas.decoding.normalise import bare, to_json
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES
from beliefwax.schemas.event_columns import event_schema
from beliefwax.schemas.event_fields import fields_of
from beliefwax.schemas.ledgers import Json

_SURELY_SMALL = MAX_RECORD_BYTES // 8  # JSON writes a byte as six at most
_END = 2**31


def event_columns(layout: Layout, cells: list[pa.Array], rows: int) -> tuple[pa.RecordBatch, Mask]:
    """One event for each row, and which rows are doubtful: their events mean nothing."""
    read = [cells[at] for at in {field.column for field in layout.fields}]
    is_doubtful = np.zeros(rows, np.bool_)
    if sum(map(arrow_values.most_bytes, read)) > _SURELY_SMALL:
        is_doubtful |= sum(map(arrow_values.row_bytes, read)) > _SURELY_SMALL
    converter, defaults, columns = _Converter(layout, cells, rows), _defaults(layout.stream), []
    for field in fields_of(STREAMS[layout.stream]):
        for each in field.members or [field]:
            name = each.column.name
            values, doubts = converter.column(name, is_json=each.column.type is Json)
            is_doubtful |= doubts
            if each.default is msgspec.NODEFAULT:
                is_doubtful |= mask(values.is_null())
            elif values.null_count and defaults[name][0].is_valid:
                values = pc.coalesce(values, defaults[name][0])
            columns.append(values)
    return pa.record_batch(columns, schema=event_schema(layout.stream)), is_doubtful


class _Converter:
    def __init__(self, layout: Layout, cells: list[pa.Array], rows: int) -> None:
        self._layout = layout
        self._cells = cells
        self._rows = rows
        self._judged: dict[Path, tuple[pa.RecordBatch, pa.Array, Mask]] = {}

    def column(self, name: str, *, is_json: bool) -> Converted:
        kind = event_schema(self._layout.stream).field(name).type
        sources = self._sources(name)
        if kind == kernels.TIME:  # which wins over its other spelling
            parts = [self._whole(field, name) for field in sources]
            parts += [
                self._millis(f, name) for f in self._sources(name.removesuffix("time") + "ms")
            ]
        elif is_json and any(field.path[1:] for field in sources):
            return self._object(sources, name)
        else:
            parts = [self._whole(field, name) for field in sources]
        if not parts:
            return Converted(pa.nulls(self._rows, kind))
        values = reduce(pc.coalesce, [part.values for part in parts])
        return Converted(values, reduce(np.logical_or, [part.is_doubtful for part in parts]))

    def _sources(self, name: str) -> list[Field]:
        """The cells for it, for what holds it, or for its members."""
        path = tuple(name.split("."))
        return [f for f in self._layout.fields if f.path[: len(path)] == path[: len(f.path)]]

    def _whole(self, field: Field, name: str) -> Converted:
        return self._by_kernel(field) or self._by_judge(field, name)

    def _millis(self, field: Field, name: str) -> Converted:
        if (found := self._by_kernel(field)) is None:
            return self._by_judge(field, name)
        micros = pc.round(pc.multiply(found.values, 1000.0)).cast(pa.int64(), safe=False)
        return Converted(micros.view(kernels.TIME), found.is_doubtful)

    def _object(self, members: list[Field], name: str) -> Converted:
        """The JSON text of an object that has a column for each member."""
        parts: list[pa.Array] = []
        is_doubtful = np.zeros(self._rows, np.bool_)
        keys = [field.path[1:2] for field in members]
        for field, key in zip(members, keys, strict=True):
            is_free = isinstance(field.kind, inspect.AnyType)  # only then a kernel gives JSON
            if len(field.path) == 2 and is_free and (found := self._by_kernel(field)):
                part = _spliced(found.values, 0, 0, f",{to_json(key[0]).decode()}:")
            else:
                found = self._by_judge(field, name)
                inside = pc.binary_slice(found.values.view(pa.binary()), 0, -1)
                part = _spliced(inside.view(pa.string()), 0, 1, ",")
            is_doubtful |= found.is_doubtful
            if keys.count(key) > 1 or not key:  # deeper members would have to be merged
                is_doubtful |= mask(part.is_valid())
            parts.append(part.fill_null("") if part.null_count else part)
        text = pc.binary_join_element_wise(*parts, "") if parts[1:] else parts[0]
        text = arrow_values.nulled(text, pc.equal(pc.binary_length(text), 0))
        return Converted(_spliced(_spliced(text, 0, 1, "{"), _END, _END, "}"), is_doubtful)

    def _by_kernel(self, field: Field) -> Converted | None:
        return kernels.convert(field, self._cells[field.column], self._layout.mark)

    def _by_judge(self, field: Field, name: str) -> Converted:
        if field.path not in self._judged:
            self._judged[field.path] = self._judge(field)
        events, indices, is_doubtful = self._judged[field.path]
        return Converted(events[name].take(indices), is_doubtful)

    def _judge(self, field: Field) -> tuple[pa.RecordBatch, pa.Array, Mask]:
        """An event for each distinct cell, each row's index among them, and the doubtful rows."""
        distinct, codes = _distinct(self._cells[field.column])
        sound, records, refused = _sound_event(self._layout.stream), [], {}
        is_absent = np.zeros(len(distinct), np.bool_)
        for at, cell in enumerate(distinct):
            try:
                value = None if cell is None else self._layout.value(field, cell)
            except Ambiguous:
                value, refused[at] = None, ""
            is_absent[at] = value is None
            for key in reversed(field.path[1:]):
                value = {key: value}
            records.append(to_json(sound if is_absent[at] else sound | {field.path[0]: value}))
        events, refused = decode_json(self._layout.stream, records, refused, check=False)
        is_refused = np.zeros(len(distinct), np.bool_)
        is_refused[list(refused)] = True
        places = np.cumsum(~is_refused) - 1
        indices = pa.array(places[codes], mask=(is_refused | is_absent)[codes])
        return events, indices, is_refused[codes]


def _distinct(cells: pa.Array) -> tuple[list[Any], Any]:
    try:
        encoded = cells.dictionary_encode(null_encoding="encode")
    except pa.ArrowNotImplementedError:  # Arrow hashes no nested values
        return arrow_values.python_values(cells), np.arange(len(cells))
    return arrow_values.python_values(encoded.dictionary), arrow_values.numbers(encoded.indices)


def _spliced(texts: pa.Array, start: int, stop: int, text: str) -> pa.Array:
    """Four times as fast as a join."""
    return pc.binary_replace_slice(texts, start, stop, text)


@cache
def _sound_event(stream: str) -> dict[str, Any]:
    """With some valid value for each required field."""

    def example(kind: inspect.Type) -> Any:
        match bare(kind):
            case inspect.LiteralType(values=values):
                return values[0]
            case inspect.IntType(ge=least) | inspect.FloatType(ge=least):
                return least or 0
            case inspect.CollectionType():
                return []
        return "x"

    return {f.encode_name: example(f.type) for f in event_info(stream).fields if f.required}


@cache
def _defaults(stream: str) -> pa.RecordBatch:
    return decode_json(stream, [to_json(_sound_event(stream))], {}, check=False)[0]
