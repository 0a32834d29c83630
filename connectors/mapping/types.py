"""What a column of text holds. Its first value decides, so the batches cannot matter."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import inspect

from beliefwax.schemas.dates import read_time
from beliefwax.schemas.decoding.cells import NO_TEXT, NO_VALUE, Ambiguous, reader_of
from beliefwax.schemas.decoding.normalise import BOOLEANS

ColumnType = Literal[
    "integer", "unsigned", "number", "text", "time", "boolean", "list", "list of numbers"
]
ColumnTypes = dict[str, ColumnType]
"""By name, of the columns of text that have had a value."""

ARROW_TYPES: dict[ColumnType, pa.DataType] = {
    "integer": pa.int64(),
    "number": pa.float64(),
    "text": pa.string(),
    "time": pa.timestamp("us"),  # in UTC but with no zone, as SQL's literals are
    "boolean": pa.bool_(),
    "list": pa.list_(pa.string()),
    "list of numbers": pa.list_(pa.float64()),
    "unsigned": pa.uint64(),
}
"""In the order in which they are tried."""

_NO_TEXT = ("", "NA", *NO_TEXT)
_INTEGER = r"^-?[0-9]{1,20}$"
_RANGES = {"integer": (-(2**63), 2**63 - 1), "unsigned": (0, 2**64 - 1)}
_read_number = reader_of(inspect.FloatType(), ())


def as_cells(column: pa.Array) -> pa.Array:
    """The column with null for each spelling of no value."""
    kind = column.type
    if pa.types.is_floating(kind):
        return pc.if_else(pc.is_nan(column), None, column)
    if kind in (pa.large_string(), pa.string_view(), pa.null()):
        column = column.cast(pa.string())
    if column.type != pa.string():
        return column
    return pc.if_else(pc.is_in(column, pa.array(_NO_TEXT)), None, column)


def learn_types(types: ColumnTypes, cells: Mapping[str, pa.Array], mark: str | None) -> None:
    for name, column in cells.items():
        if name not in types and column.type == pa.string():
            first = column.filter(has_value(column))[:1]
            if len(first):
                types[name] = _type_of(first, mark)


def has_value(column: pa.Array) -> pa.Array:
    """`NaN`, `None` and the like are text, but no value of any other type."""
    return pc.and_(column.is_valid(), pc.invert(pc.is_in(column, pa.array(NO_VALUE))))


def convert(column: pa.Array, to: ColumnType, mark: str | None) -> pa.Array:
    """Text as another type, with null wherever that fails."""
    if to == "text":
        return column
    if to in _RANGES:
        digits = pc.if_else(pc.match_substring_regex(column, _INTEGER), column, None)
        whole, (least, most) = digits.cast(pa.decimal128(20)), map(Decimal, _RANGES[to])
        fits = pc.and_(pc.greater_equal(whole, least), pc.less_equal(whole, most))
        return pc.if_else(fits, whole, None).cast(ARROW_TYPES[to])
    distinct = column.dictionary_encode()
    values = [_read(text, to, mark) for text in distinct.dictionary.to_pylist()]
    return pa.array(values, ARROW_TYPES[to]).take(distinct.indices)


def why_misfit(text: str, to: ColumnType) -> str:
    """What a cell holds that `convert` could not read."""
    if to == "number" and re.fullmatch(r"-?[0-9]{1,3}[.,][0-9]{3}", text):
        return "a number such as 1,234 or 1.234, which is ambiguous; drop any thousands mark"
    if to == "time":
        return "no time, or one that is ambiguous; give its form with STRPTIME"
    return f"no {to} here"


def _read(text: str, to: ColumnType, mark: str | None) -> Any:
    """In any of the forms that a plain table's cells may have."""
    with suppress(ValueError, OverflowError, Ambiguous):
        match to:
            case "number":
                number = _read_number(text, None if "," in text else mark)
                return float(number) if isinstance(number, int | float) else None
            case "time":
                time: datetime = read_time("", text)
                return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
            case "boolean":
                return BOOLEANS.get(text.lower())
            case "list":
                return list(map(str, msgspec.json.decode(text, type=list[str | int | float])))
            case "list of numbers":
                return msgspec.json.decode(text, type=list[float])
    return None


def _type_of(first: pa.Array, mark: str | None) -> ColumnType:
    text = first[0].as_py()
    if text.lower() in ("true", "false"):
        return "boolean"
    if re.fullmatch("0[0-9]+", text):  # an id
        return "text"
    if re.fullmatch("[0-9]{19,}", text):
        return "integer" if len(text) <= 20 and int(text) < 2**64 else "text"
    candidates: tuple[ColumnType, ...] = ("integer", "number", "time", "list of numbers", "list")
    if text == "[]":
        return "list"
    return next((to for to in candidates if not convert(first, to, mark).null_count), "text")
