"""Ledgers as Arrow."""

from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefwax.schemas.arrays import ABSENT
from beliefwax.schemas.events import Instant
from beliefwax.schemas.ledgers import Ledger, Row

ARROW_TYPES: dict[Any, pa.DataType] = {
    str: pa.string(),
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


def arrow_columns(ledger: Ledger, rows: Sequence[Row]) -> dict[str, pa.Array]:
    """Rows of one type, as the leading columns of their ledger."""
    return {
        name: pa.array(list(map(attrgetter(name), rows)), ARROW_TYPES[column.type])
        for name, column in zip(rows[0].__struct_fields__, ledger.columns, strict=False)
    }


def as_arrow(column: NDArray[Any] | pa.Array, kind: pa.DataType) -> pa.Array:
    if not isinstance(column, np.ndarray):
        return column if column.type == kind else column.cast(kind)
    column = np.ascontiguousarray(column)
    has_nulls = column.dtype == np.int64 and column.min() == ABSENT
    return pa.array(column, kind, mask=column == ABSENT if has_nulls else None)
