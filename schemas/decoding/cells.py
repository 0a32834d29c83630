"""A cell's text as the value that its field needs. What cannot be read is left to the decoder."""

import ast
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import inspect

from beliefwax.schemas.decoding.normalise import (
    BOOLEANS,
    bare,
    is_shallow,
    plain,
    read_texts,
)

Read = Callable[[str, str | None], Any]
"""Takes the text, and the decimal mark where that is known."""

NO_VALUE = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "null", "NULL", "<NA>", "NaT", "\\N", "-"]
)
NO_TEXT = ("NULL", "\\N")

_PLAIN = re.compile(r"-?[0-9]{1,15}(\.(?:[0-9]{1,2}|[0-9]{4,}))?|0\.[0-9]{3}")
_TWO_WAYS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3} ?%?")
_NUMBERS = {
    mark: re.compile(
        rf"([+-]?(?:[1-9][0-9]{{0,2}}(?:[{group} '\u2019\u00a0\u202f][0-9]{{3}})+|[0-9]*))"
        rf"(?:[{mark}]([0-9]*))?([eE][+-]?[0-9]{{1,3}})?\s?(%?)"
    )
    for mark, group in (".,", ",.")
}
_LONGEST_NUMBER = 64
_LONGEST_LITERAL = 64 * 1024


class Ambiguous(Exception):
    """Such as 1,234."""


def reader_of(kind: inspect.Type, path: tuple[str, ...]) -> Read:
    match kind:
        case inspect.IntType() | inspect.FloatType():
            return _number
        case inspect.LiteralType(values=(int(), *_)):
            return _number
        case inspect.StrType():
            return lambda text, mark: None if text in NO_TEXT else text
        case inspect.BoolType():
            return lambda text, mark: None if text in NO_VALUE else BOOLEANS.get(text.lower(), text)
        case inspect.CollectionType(max_length=most) if is_text_list(kind):
            return lambda text, mark: (
                None if text in NO_TEXT else read_texts(text, most, are_tags=path == ("tags",))
            )
        case inspect.CollectionType() | inspect.StructType() | inspect.DictType():
            return _nested
        case inspect.AnyType():
            return _anything
    return lambda text, mark: None if text in NO_VALUE else text


def is_text_list(kind: inspect.Type) -> bool:
    return isinstance(kind, inspect.CollectionType) and isinstance(
        bare(kind.item_type), inspect.StrType
    )


def decimal_mark(text: str) -> str | None:
    """The mark that this number must have been written with, if it shows."""
    marks = [mark for mark, number in _NUMBERS.items() if number.fullmatch(text)]
    return marks[0] if len(marks) == 1 else None


def _number(text: str, mark: str | None) -> Any:
    if len(text) > _LONGEST_NUMBER:
        return text
    if _PLAIN.fullmatch(text):
        return int(simple) if (simple := float(text)).is_integer() else simple
    if text in NO_VALUE:
        return None
    spelt = text.replace("\u2212", "-")
    if mark is None and _TWO_WAYS.fullmatch(spelt):
        raise Ambiguous
    parts = _NUMBERS[decimal_mark(spelt) or mark or "."].fullmatch(spelt)
    if parts is None or not (parts[1].lstrip("+-") or parts[2]):
        return text
    whole = re.sub(r"[^0-9-]", "", parts[1])
    number = Decimal(f"{whole}.{parts[2] or 0}{parts[3] or ''}") / (100 if parts[4] else 1)
    return int(number) if number == int(number) and abs(number) < 2**63 else plain(float(number))


def _nested(text: str, mark: str | None) -> Any:
    if text in NO_VALUE:
        return None
    if is_shallow(text.encode()):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text)
        if text[0] in "[{" and len(text) <= _LONGEST_LITERAL:  # as pandas prints a dict
            failures = (ValueError, SyntaxError, TypeError, MemoryError, RecursionError)
            with suppress(*failures), warnings.catch_warnings(action="ignore"):
                return msgspec.json.decode(msgspec.json.encode(ast.literal_eval(text)))
    return text


def _anything(text: str, mark: str | None) -> Any:
    if text[0] in "[{":
        return _nested(text, mark)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return text if re.match(r"0[0-9]|[0-9]{19}", text) else _number(text, mark)
