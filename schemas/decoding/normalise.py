"""The one normalising step for a record that the strict decoder refused.

It forgives spelling, never meaning: nulls, letter case, integer ids, numbers in quotes. What it
cannot read it leaves alone, so that the second try fails with the field's name.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import inspect

from beliefwax.schemas.dates import read_time
from beliefwax.schemas.errors import InvalidEvent

MAX_DEPTH = 64

Mend = Callable[[Any], Any]

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DECIMAL = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)(e[+-]?\d++)?", re.IGNORECASE)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)

to_json = msgspec.json.Encoder(enc_hook=str).encode


def normaliser(event: type) -> Mend:
    return _mender(inspect.type_info(event), "")


def bare(kind: inspect.Type) -> inspect.Type:
    """Without its description, and of several options the first that is not null."""
    match kind:
        case inspect.Metadata(type=inner):
            return bare(inner)
        case inspect.UnionType(types=types):
            return bare(next(t for t in types if not isinstance(t, inspect.NoneType)))
    return kind


def plain(value: Any) -> Any:
    """A value from Parquet or Avro, fit for `to_json`. There, NaN stands for no value."""
    match value:
        case float():
            return value if math.isfinite(value) else None if math.isnan(value) else str(value)
        case int() | str():
            return value
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case bytes():
            return value.decode(errors="backslashreplace")
        case list() | tuple():
            return [plain(item) for item in value]
        case dict():
            items = ((str(plain(key)), plain(item)) for key, item in value.items())
            return {key: item for key, item in items if item is not None}
    return value


def is_shallow(text: bytes) -> bool:
    """Whether this JSON keeps within the limit of nesting."""
    if text.count(b"[") + text.count(b"{") <= MAX_DEPTH:
        return True
    folded = np.frombuffer(_STRING.sub(b"", text), np.uint8) | 0x20  # [ becomes {
    depth = np.cumsum((folded == ord("{")).astype(np.int32) - (folded == ord("}")))
    return bool(depth.max(initial=0) <= MAX_DEPTH)


def _mender(kind: inspect.Type, path: str) -> Mend:
    match kind:
        case inspect.Metadata(type=inner):
            return _mender(inner, path)
        case inspect.UnionType(types=types):
            menders = [_mender(t, path) for t in types if not isinstance(t, inspect.NoneType)]
            return menders[0] if len(menders) == 1 else _either(menders)
        case inspect.StructType():
            return _object(kind, path)
        case inspect.VarTupleType(item_type=item) | inspect.ListType(item_type=item):
            return _array(_mender(item, path), separated=path == "tags")
        case inspect.DictType(value_type=item):
            return _mapping(_mender(item, path), keeps_null=isinstance(item, inspect.AnyType))
        case inspect.LiteralType(values=values):
            return _choice(values, path)
        case inspect.StrType():
            return _text
        case inspect.IntType() | inspect.FloatType():
            return partial(_number, path)
        case inspect.BoolType():
            return lambda value: BOOLEANS.get(str(value).strip().lower(), value)
        case inspect.DateTimeType():
            return lambda value: read_time(path, value) if isinstance(value, str) else value
    return lambda value: value


def _either(menders: list[Mend]) -> Mend:
    def mend(value: Any) -> Any:
        for mender in menders:
            with suppress(InvalidEvent):
                if (mended := mender(value)) is not value:
                    return mended
        return value

    return mend


def _object(kind: inspect.StructType, path: str) -> Mend:
    menders = {
        field.encode_name: _mender(field.type, f"{path}.{field.encode_name}".lstrip("."))
        for field in kind.fields
    }

    def mend(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if "unread" in menders:  # its model reports the names that it does not have
            unread = {name: item for name, item in value.items() if name not in menders and item}
            value = value | {"unread": unread or None}
        return {
            name: menders[name](item)
            for name, item in value.items()
            if item is not None and name in menders
        }

    return mend


def _array(mend_item: Mend, *, separated: bool) -> Mend:
    def mend(value: Any) -> Any:
        if isinstance(value, str):
            value = re.split("[|;,]", value) if separated else [value]
        if not isinstance(value, list):
            return value
        return [mend_item(item) for item in value if item is not None]

    return mend


def _mapping(mend_item: Mend, *, keeps_null: bool) -> Mend:
    def mend(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {
            key: mend_item(item) for key, item in value.items() if keeps_null or item is not None
        }

    return mend


def _choice(values: tuple[Any, ...], path: str) -> Mend:
    spellings = {str(value).lower(): value for value in values}

    def mend(value: Any) -> Any:
        spelt = str(_text(value)).strip()
        if spelt.lower() not in spellings:
            raise InvalidEvent(
                f"{path}: `{spelt[:40]}` is not one of {', '.join(map(str, values))}"
            )
        return spellings[spelt.lower()]

    return mend


def _text(value: Any) -> Any:
    value = _whole(value)
    return str(value) if type(value) is int else value


def _number(path: str, value: Any) -> Any:
    if isinstance(value, str):
        if not _DECIMAL.fullmatch(value.strip()):
            raise InvalidEvent(f"{path}: expected a number such as 1234.5, got other text")
        value = float(value.strip())
    return _whole(value)


def _whole(value: Any) -> Any:
    exact = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    return int(value) if exact else value
