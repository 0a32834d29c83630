"""One expression over a batch's rows. A row that it cannot handle costs only that row."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefwax.connectors.mapping.planning import FAILURES, ROW, Use, cause_of, choose_types, select
from beliefwax.connectors.mapping.rows import InputRows
from beliefwax.connectors.mapping.sql import Expression, failure_tests
from beliefwax.connectors.mapping.types import ARROW_TYPES, convert, has_value, why_misfit

_TRIED_SINGLY = 8


class Evaluated(NamedTuple):
    values: pa.Array
    failures: dict[int, str]
    """By index, why the expression could not handle the row. Its value is null."""


def evaluate(expression: Expression, rows: InputRows, use: Use) -> Evaluated:
    """Raises only if the expression does not suit the input's columns at all."""
    try:
        found = _evaluate(expression, rows, use)
        return found._replace(values=found.values.cast(pa.string())) if use == "item" else found
    except (pa.ArrowException, *FAILURES) as error:
        raise expression.error(cause_of(error)) from error


def _evaluate(expression: Expression, rows: InputRows, use: Use) -> Evaluated:
    columns, mark = rows.table.columns, rows.table.decimal_mark
    if expression.is_column and use in ("field", "item"):  # the decoder reads it by its field
        return Evaluated(columns[expression.columns[0]], {})
    cells = {name: columns[name] for name in expression.columns}
    known = tuple(
        rows.types.get(name) if column.type == pa.string() else _for_sql(column[:0]).type
        for name, column in cells.items()
    )
    parts: list[pl.DataFrame] = []
    left, failures = np.arange(len(rows)), dict[int, str]()
    first = choose_types(expression, known, use)
    # A column of integers may hold a larger one, or a fraction, further down.
    for wider in ("integer", "unsigned", "number"):
        types = choose_types(expression, tuple(wider if t == "integer" else t for t in first), use)
        frame, misfits = _typed(cells, left, dict(zip(cells, types, strict=True)), mark)
        parts += _run(expression, frame, failures)
        left = np.array(sorted(misfits), np.intp)
        if not misfits or "integer" not in first:
            break
    found = _joined(parts or [select(expression, frame.clear())], use)
    if len(parts) > 1 or found.height < len(rows):
        every = pl.DataFrame({ROW: np.arange(len(rows))})
        found = every.join(found, on=ROW, how="left", maintain_order="left")
    return Evaluated(found.to_series(1).rechunk().to_arrow(), failures | misfits)


def _joined(parts: list[pl.DataFrame], use: Use) -> pl.DataFrame:
    """As floats, 64-bit integers would lose digits. So beside other types they become text."""
    parts = [part for part in parts if part.height] or parts[:1]
    whole = pl.concat(parts, how="vertical_relaxed")
    values, kind = [part["value"] for part in parts], whole["value"].dtype
    integers = (each.cast(float).abs() for each in values if each.dtype.is_integer())
    if kind == pl.Int128 or (kind.is_float() and any((each >= 2**53).any() for each in integers)):
        exact = [_exactly(each, use) for each in values]
        return whole.with_columns(value=pl.concat(exact))
    return whole


def _exactly(numbers: pl.Series, use: Use) -> pl.Series:
    if use == "order_by":
        return numbers.cast(pl.Decimal(38, 12), strict=False)
    return numbers.cast(pl.String).str.strip_suffix(".0")


def _typed(
    cells: Mapping[str, pa.Array],
    rows: NDArray[np.intp],
    types: Mapping[str, Any],
    mark: str | None,
) -> tuple[pl.DataFrame, dict[int, str]]:
    """Those of the rows whose cells fit their types, and the reason for each of the others."""
    columns, misfits = {ROW: pa.array(rows)}, dict[int, str]()
    for name, to in types.items():
        column = cells[name].take(rows)
        if to in ARROW_TYPES:
            columns[name] = convert(column, to, mark)
            is_misfit = pc.and_(columns[name].is_null(), has_value(column))
            texts = column.filter(is_misfit).to_pylist()
            for row, text in zip(rows[np.asarray(is_misfit)].tolist(), texts, strict=True):
                misfits.setdefault(row, f"the column {name} holds {why_misfit(text, to)}")
        else:
            columns[name] = pa.nulls(len(rows)) if to is None else _for_sql(column)
    frame = pl.DataFrame(pa.table(columns))
    return frame.filter(~np.isin(rows, list(misfits))) if misfits else frame, misfits


def _for_sql(column: pa.Array) -> pa.Array:
    """Polars will not compare a time that has a zone with one that has none."""
    if column.type == pa.float16():
        return column.cast(pa.float32())
    is_time = pa.types.is_timestamp(column.type)
    return column.cast(pa.timestamp(column.type.unit)) if is_time else column


def _run(
    expression: Expression, frame: pl.DataFrame, failures: dict[int, str]
) -> list[pl.DataFrame]:
    """Polars fails a whole frame for one row, so the rows that fail must be found."""
    with suppress(*FAILURES):
        return [select(expression, frame)]
    for test in failure_tests(expression):
        with suppress(*FAILURES):
            fails = select(test, frame).to_series(1)
            sample = dict[int, str]()
            list(_bisect(expression, frame.filter(fails).head(1), sample))
            for why in sample.values():
                failures |= dict.fromkeys(frame[ROW].filter(fails), why)
                frame = frame.filter(~fails)
    return list(_bisect(expression, frame, failures))


def _bisect(
    expression: Expression, frame: pl.DataFrame, failures: dict[int, str]
) -> Iterator[pl.DataFrame]:
    """Cuts the frame until each row that fails stands alone, at a millisecond for each."""
    try:
        yield select(expression, frame)
    except FAILURES as error:
        if frame.height == 1:
            failures[frame[ROW][0]] = f"the map cannot handle this row: {cause_of(error)}"
            return
        size = 1 if frame.height <= _TRIED_SINGLY else -(-frame.height // _TRIED_SINGLY)
        for piece in frame.iter_slices(size):
            yield from _bisect(expression, piece, failures)
