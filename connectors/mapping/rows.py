"""An input's rows under their own column names, on their way from a source to the map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefwax.connectors.mapping.spec import StreamMap
from beliefwax.connectors.mapping.types import ColumnTypes, as_cells, learn_types
from beliefwax.schemas.decoding.flaws import read_flawed
from beliefwax.schemas.decoding.normalise import MAX_DEPTH, is_shallow
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES, OVERSIZED, unframed
from beliefwax.schemas.decoding.tables import TableRows
from beliefwax.schemas.errors import BeliefwaxError, InvalidEvent
from beliefwax.schemas.messages import Records

_decode = msgspec.json.Decoder(dict[str, Any]).decode
_encode = msgspec.json.Encoder().encode


@dataclass
class InputRows:
    """All that the map step needs, so that the step has no state of its own."""

    map: StreamMap
    table: TableRows
    """With just the columns that the map reads. JSON's values are text, as in CSV."""
    types: ColumnTypes
    nbytes: int
    """Of the input that it keeps in memory."""
    identity: int | None = None
    """Of a file's content. A topic goes by its name."""

    @property
    def stream(self) -> str:
        return self.map.stream

    def __len__(self) -> int:
        return len(self.table)


Batch = Records | TableRows | InputRows
"""What a source gives."""


def input_rows(
    mapped: StreamMap,
    batch: Records | TableRows,
    types: ColumnTypes,
    identity: int | None = None,
    constants: Mapping[str, str | None] | None = None,
) -> InputRows:
    """Adds to `types` each column that has its first value here. The source must save them."""
    nbytes = batch.nbytes
    if isinstance(batch, Records):
        batch = _tabulated(batch, mapped.columns, constants or {})
    cells = {name: as_cells(_column(batch, name)) for name in mapped.columns}
    table = replace(batch, columns=pa.record_batch(cells))
    learn_types(types, cells, table.decimal_mark)
    return InputRows(mapped, table, dict(types), nbytes, identity)


def take(table: TableRows, indices: NDArray[np.intp]) -> TableRows:
    refused = np.flatnonzero(np.isin(indices, list(table.refused))).tolist()
    return replace(
        table,
        columns=table.columns.take(indices) if table.columns.num_columns else table.columns,
        offsets=table.offsets[indices],
        original=lambda index: table.original(int(indices[index])),
        partitions=None if table.partitions is None else table.partitions[indices],
        broker_times=None if table.broker_times is None else table.broker_times[indices],
        rows=None if table.rows is None else table.rows[indices],
        refused={at: table.refused[int(indices[at])] for at in refused},
    )


def find_column(columns: pa.RecordBatch, name: str) -> pa.Array | None:
    """A column of that very name, or else the field of a struct."""
    if name in columns.schema.names:
        return columns[name]
    root, *path = name.split(".")
    try:
        return pc.struct_field(columns[root], path)
    except (KeyError, pa.ArrowException):
        return None


def _column(table: TableRows, name: str) -> pa.Array:
    if (column := find_column(table.columns, name)) is None:
        root = name.partition(".")[0]
        raise BeliefwaxError(
            f"{table.source}: the map reads {name}, but the column {root} has no such field"
        )
    return column


def _tabulated(
    records: Records, names: Sequence[str], constants: Mapping[str, str | None]
) -> TableRows:
    refused = dict(records.refused)
    objects: list[dict[str, Any]] = []
    for index, value in enumerate(records.values):
        try:
            objects.append({} if index in refused else _parsed(value, names))
        except InvalidEvent as refusal:
            objects.append({})
            refused[index] = str(refusal)
    columns = {}
    for name in names:
        values = [each.get(name, constants.get(name)) for each in objects]
        if "." in name:
            path = name.split(".")
            pairs = zip(values, objects, strict=True)
            values = [_at(each, path) if value is None else value for value, each in pairs]
        texts = [v if v is None or type(v) is str else _encode(v) for v in values]
        columns[name] = pa.array(texts, pa.string())
    return TableRows(
        records.stream,
        records.source,
        pa.record_batch(columns),
        records.offsets,
        records.original,
        records.partitions,
        records.broker_times,
        refused,
    )


def _at(value: Any, path: list[str]) -> Any:
    for name in path:
        value = value.get(name) if type(value) is dict else None
    return value


def _parsed(value: bytes, names: Sequence[str]) -> dict[str, Any]:
    value = unframed(value).removeprefix(b"\xef\xbb\xbf")
    if len(value) > MAX_RECORD_BYTES:
        raise InvalidEvent(OVERSIZED)
    if not is_shallow(value):
        raise InvalidEvent(f"the JSON is nested deeper than the limit of {MAX_DEPTH}")
    try:
        return _decode(value)
    except ValueError as error:
        fields: dict[str, Any] = read_flawed(value, partial(_picked, names), str(error))
        return fields


def _picked(names: Sequence[str], record: Any) -> dict[str, Any]:
    """A flaw elsewhere must not sink the record. NaN is how Python writes a missing number."""
    if not isinstance(record, dict):
        raise InvalidEvent("the record: expected a JSON object")
    values = {name: record.get(name, _at(record, name.split("."))) for name in names}
    return {name: value for name, value in values.items() if value is not None and value == value}
