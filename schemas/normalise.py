"""The one normalising step for a record that the strict decoder refused.

It forgives spelling, never meaning: nulls, letter case, integer ids, numbers in quotes. What it
cannot read it leaves alone, so that the second try fails with the field's name.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from msgspec import inspect

from beliefwax.schemas.errors import InvalidEvent

Mend = Callable[[Any], Any]

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def normaliser(event: type) -> Mend:
    return _mender(inspect.type_info(event), "")


def _mender(kind: inspect.Type, path: str) -> Mend:
    match kind:
        case inspect.Metadata(type=inner):
            return _mender(inner, path)
        case inspect.UnionType(types=types):
            return _mender(next(t for t in types if not isinstance(t, inspect.NoneType)), path)
        case inspect.StructType():
            return _object(kind, path)
        case inspect.VarTupleType(item_type=item) | inspect.ListType(item_type=item):
            return _array(_mender(item, path), separated=path == "tags")
        case inspect.DictType(value_type=item):
            return _mapping(_mender(item, path))
        case inspect.LiteralType(values=values):
            return _choice(values, path)
        case inspect.StrType():
            return _text
        case inspect.IntType() | inspect.FloatType():
            return _number
        case inspect.BoolType():
            return lambda value: _BOOLEANS.get(str(value).strip().lower(), value)
        case inspect.DateTimeType():
            return _time
    return lambda value: value


def _object(kind: inspect.StructType, path: str) -> Mend:
    menders = {
        field.encode_name: _mender(field.type, f"{path}.{field.encode_name}".lstrip("."))
        for field in kind.fields
    }

    def mend(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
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


def _mapping(mend_item: Mend) -> Mend:
    def mend(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: mend_item(item) for key, item in value.items()}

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


def _number(value: Any) -> Any:
    if isinstance(value, str) and _DECIMAL.fullmatch(value.strip()):
        value = float(value)
    return _whole(value)


def _whole(value: Any) -> Any:
    exact = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    return int(value) if exact else value


def _time(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):
            return datetime.fromisoformat(value.strip())
    return value
