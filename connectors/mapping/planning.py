"""Which type each column has within one expression, as Polars' own checks show."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, islice
from typing import Literal

import polars as pl
import pyarrow as pa

from beliefwax.connectors.mapping.sql import Expression, quoted
from beliefwax.connectors.mapping.types import ARROW_TYPES, ColumnType

Use = Literal["field", "item", "where", "order_by"]
"""What an expression gives. An item is one of a list of texts."""
Types = tuple[ColumnType | pa.DataType | None, ...]
"""For each of an expression's columns: what its text holds, the type that it has in Parquet, or
None while it has had no value."""

ROW = "#row"
FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)

_AS_ARROW: dict[object, pa.DataType] = {None: pa.null()} | dict(ARROW_TYPES.items())
_MOST_TRIES = 1500


def select(expression: Expression, frame: pl.DataFrame) -> pl.DataFrame:
    """Beside the row's number, an aggregate is an error of grammar."""
    return frame.sql(f"SELECT {quoted(ROW)}, ({expression.sql}) AS value FROM self")


def cause_of(error: BaseException) -> str:
    """Without the row's own values, so that rows which fail alike are counted together."""
    cause = re.split(r"\n| for \d+ out of | at Line: |; valid columns", str(error))[0]
    if "GROUP BY" in cause:
        return "an aggregate is not allowed, since its result would depend on the batches"
    return cause.removeprefix("sql parser error: ")[:200]


def check_grammar(expression: Expression) -> None:
    error = _trouble(expression, (None,) * len(expression.columns), "field")
    is_grammar = isinstance(error, pl.exceptions.SQLInterfaceError | pl.exceptions.SQLSyntaxError)
    if error and (not expression.columns or (is_grammar and "null" not in cause_of(error).lower())):
        raise expression.error(cause_of(error))


@lru_cache(maxsize=1024)
def choose_types(expression: Expression, known: Types, use: Use) -> Types:
    """The known types, with as few changes as the expression needs. Raises if none will do.

    A column that it merely passes on stays text, so `007` keeps its zeros, and a column whose
    first id is 12 may go on with A7.
    """
    known = tuple(
        # Polars would guess the form of a text, and from each batch anew.
        "time" if each == "text" and expression.casts_to_time(name) else each
        for name, each in zip(expression.columns, known, strict=True)
    )
    candidates = islice(_variants(known), _MOST_TRIES)
    chosen = next((types for types in candidates if not _trouble(expression, types, use)), None)
    if chosen is None:
        error = _trouble(expression, known, use)
        assert error is not None
        raise expression.error(cause_of(error))
    for at, name in enumerate(expression.columns if use != "order_by" else ()):
        if chosen[at] in ("integer", "unsigned", "number", "time") and name not in expression.typed:
            as_text: Types = (*chosen[:at], "text", *chosen[at + 1 :])
            chosen = chosen if _trouble(expression, as_text, use) else as_text
    return chosen


def _variants(known: Types) -> Iterator[Types]:
    """The nearest first. Operators take a column of nulls, but functions want some type."""
    of_text = [at for at, each in enumerate(known) if not isinstance(each, pa.DataType)]
    changes = [(at, to) for to in ARROW_TYPES for at in of_text if known[at] != to]
    as_text: Types = tuple("text" if each is None else each for each in known)
    for count in range(len(of_text) + 1):
        for changed in map(dict, combinations(changes, count)):
            for base in dict.fromkeys((known, as_text)) if len(changed) == count else ():
                yield tuple(changed.get(at, each) for at, each in enumerate(base))


def _trouble(expression: Expression, types: Types, use: Use) -> BaseException | None:
    arrow = [_AS_ARROW.get(each, each) for each in types]
    schema = pa.schema([(ROW, pa.int64()), *zip(expression.columns, arrow, strict=True)])
    try:
        result = select(expression, pl.DataFrame(schema.empty_table()))
    except FAILURES as error:
        return error
    if result.width != 2:
        return pl.exceptions.SQLSyntaxError("it must give one value for each row")
    if use in ("item", "order_by") and result.dtypes[1].is_nested():
        return TypeError("it must give a single value, not a list or an object")
    if use == "where" and result.dtypes[1] not in (pl.Boolean, pl.Null):
        return TypeError("it must be true or false for each row, as in `dest IS NOT NULL`")
    return None
