"""Arrow frames under a map. One topic may hold JSON too, so their cells become the same text."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from beliefwax.connectors.mapping.rows import find_column
from beliefwax.schemas.decoding import arrow_values
from beliefwax.schemas.decoding.matched import OwnRows
from beliefwax.schemas.decoding.normalise import plain, to_json
from beliefwax.schemas.decoding.tables import TableRows


def as_text(frame: TableRows, names: Sequence[str]) -> TableRows:
    """With just these columns. As in JSON, one that it lacks is null, and no type is an error."""
    own_rows = cache(lambda: OwnRows(frame.columns))
    return replace(
        frame,
        columns=pa.record_batch({name: _texts(frame.columns, name) for name in names}),
        original=lambda index: own_rows().record(index)[0],
        exact=False,
    )


def _texts(columns: pa.RecordBatch, name: str) -> pa.Array:
    if (column := find_column(columns, name)) is None:
        return pa.nulls(len(columns), pa.string())
    kind = column.type
    if pa.types.is_floating(kind):  # with its point, so that it is not taken for an integer
        numbers = pc.if_else(pc.is_nan(column), None, column)
        return pc.replace_substring_regex(numbers.cast(pa.string()), r"^(-?\d+)$", r"\1.0")
    if pa.types.is_primitive(kind) or kind == pa.string():
        return column.cast(pa.string())
    values = map(plain, arrow_values.python_values(column))
    return pa.array([v if v is None or type(v) is str else _json(v) for v in values], pa.string())


def _json(value: object) -> str:
    text = to_json(value).decode()
    return text if isinstance(value, dict | list) else text.strip('"')
