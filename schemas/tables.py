"""Ledgers as Arrow."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import astuple
from numpy.typing import NDArray

from beliefwax.schemas.arrays import ABSENT
from beliefwax.schemas.events import Instant
from beliefwax.schemas.ledgers import Json, Ledger, Row

ARROW_TYPES: dict[Any, pa.DataType] = {
    str: pa.string(),
    Json: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    bytes: pa.binary(),
    Instant: pa.timestamp("us", "UTC"),
    tuple[str, ...]: pa.list_(pa.string()),
}


@cache
def arrow_schema(ledger: Ledger) -> pa.Schema:
    return pa.schema([(column.name, ARROW_TYPES[column.type]) for column in ledger.columns])


def arrow_rows(ledger: Ledger, rows: Sequence[Row]) -> pa.RecordBatch:
    """Rows of one type, as the leading columns of their ledger."""
    kind = _struct_type(ledger, len(rows[0].__struct_fields__))
    return pa.RecordBatch.from_struct_array(pa.array(list(map(astuple, rows)), kind))


@cache
def _struct_type(ledger: Ledger, columns: int) -> pa.DataType:
    return pa.struct(list(arrow_schema(ledger))[:columns])


def with_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """With nulls in the columns that it lacks, as a file of an earlier format does."""
    return pa.concat_tables([schema.empty_table(), table], promote_options="default").cast(schema)


def as_arrow(column: NDArray[Any] | pa.Array, kind: pa.DataType) -> pa.Array:
    if not isinstance(column, np.ndarray):
        return column if column.type == kind else column.cast(kind)
    column = np.ascontiguousarray(column)
    has_nulls = column.dtype == np.int64 and column.min() == ABSENT
    return pa.array(column, kind, mask=column == ABSENT if has_nulls else None)
