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
from beliefwax.schemas.decoding import printed
from beliefwax.schemas.errors import InvalidEvent

MAX_DEPTH = 64

Normalise = Callable[[Any], Any]

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DECIMAL = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)(e[+-]?\d++)?", re.IGNORECASE)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_BINARY = re.compile(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_HEX = "hex_bytes"

to_json = msgspec.json.Encoder(enc_hook=str).encode


def normaliser(event: type) -> Normalise:
    return _step(inspect.type_info(event), "")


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
        case str():
            is_text = value.isascii() or not _STRAY_BYTE.search(value)
            return value if is_text else plain(value.encode(errors="surrogateescape"))
        case dict():
            return {
                key if type(key) is str and key.isascii() else str(plain(key)): item
                for key, given in value.items()
                if given is not None and (item := plain(given)) is not None
            }
        case list() | tuple():
            is_plain = {*map(type, value)} <= {str} and "".join(value).isascii()
            return list(value if is_plain else map(plain, value))
        case float():
            return value if math.isfinite(value) else None if math.isnan(value) else str(value)
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case bytes():
            with suppress(UnicodeDecodeError):
                if not _BINARY.search(value):
                    return value.decode()
            return {_HEX: value.hex()}  # no field takes this for text
    return value


def read_texts(text: str, most: int | None, *, are_tags: bool) -> list[Any]:
    """A list that is written as one text. Of more than `most` items, enough to refuse it."""
    enough = None if most is None else most + 1
    if text[:1] + text[-1:] in ("[]", "{}"):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(text, type=list[str | int | None])[:enough]
        if re.search("['\"]|NULL|null", text) and (items := printed.read_list(text)) is not None:
            return items[:enough]
        text = text[1:-1]
        if not _QUOTED.sub("", text).strip(", \n"):  # NumPy prints no commas
            return [single or double for single, double in _QUOTED.findall(text)][:enough]
    # Free text has commas of its own, so there only the strongest separator counts.
    text = text.replace(";", "|").replace(",", "|") if are_tags else text
    separator = next((mark for mark in "|;" if mark in text), ",")
    if enough and all(map(str.strip, pieces := text.split(separator, enough)[:enough])):
        return list(map(str.strip, pieces))
    return list(filter(None, map(str.strip, text.split(separator))))[:enough]


def is_shallow(text: bytes) -> bool:
    """Whether this JSON keeps within the limit of nesting."""
    if text.count(b"[") + text.count(b"{") <= MAX_DEPTH:
        return True
    folded = np.frombuffer(_STRING.sub(b"", text), np.uint8) | 0x20  # [ becomes {
    depth = np.cumsum((folded == ord("{")).astype(np.int32) - (folded == ord("}")))
    return bool(depth.max(initial=0) <= MAX_DEPTH)


def _step(kind: inspect.Type, path: str) -> Normalise:
    match kind:
        case inspect.Metadata(type=inner):
            return _step(inner, path)
        case inspect.UnionType(types=types):
            steps = [_step(t, path) for t in types if not isinstance(t, inspect.NoneType)]
            return steps[0] if len(steps) == 1 else _either(steps)
        case inspect.StructType():
            return _object(kind, path)
        case inspect.VarTupleType() | inspect.ListType():
            return _array(kind, path)
        case inspect.DictType(value_type=item):
            return _mapping(_step(item, path), path, keeps_null=isinstance(item, inspect.AnyType))
        case inspect.LiteralType(values=values):
            return _choice(values, path)
        case inspect.StrType():
            return partial(_text, path)
        case inspect.IntType() | inspect.FloatType():
            return partial(_number, path)
        case inspect.BoolType():
            return lambda value: BOOLEANS.get(str(_whole(value)).strip().lower(), value)
        case inspect.DateTimeType():
            return lambda value: read_time(path, value) if isinstance(value, str) else value
    return lambda value: value


def _either(steps: list[Normalise]) -> Normalise:
    def normalise(value: Any) -> Any:
        for step in steps:
            with suppress(InvalidEvent):
                if (result := step(value)) is not value:
                    return result
        return value

    return normalise


def _object(kind: inspect.StructType, path: str) -> Normalise:
    steps = {
        field.encode_name: _step(field.type, f"{path}.{field.encode_name}".lstrip("."))
        for field in kind.fields
    }

    def normalise(value: Any) -> Any:
        value = _as_object(path, value) if path else value
        if not isinstance(value, dict):
            return value
        if "unread" in steps:  # its model reports the names that it does not have
            unread = {name: item for name, item in value.items() if name not in steps and item}
            value = value | {"unread": unread or None}
        return {
            name: steps[name](item)
            for name, item in value.items()
            if item is not None and name in steps
        }

    return normalise


def _array(kind: inspect.CollectionType, path: str) -> Normalise:
    step, most = _step(kind.item_type, path), kind.max_length
    holds_text = isinstance(bare(kind.item_type), inspect.StrType)

    def normalise(value: Any) -> Any:
        if isinstance(value, str) and path == "tags":
            value = read_texts(value, most, are_tags=True)
        elif isinstance(value, str):
            value = items if isinstance(items := _nested(value, holds_text), list) else [value]
        if not isinstance(value, list):
            return value
        if most is not None and len(value) > most:
            raise InvalidEvent(f"{path}: more than the limit of {most:,}")
        return [step(item) for item in value if item is not None]

    return normalise


def _mapping(step: Normalise, path: str, *, keeps_null: bool) -> Normalise:
    def normalise(value: Any) -> Any:
        value = _as_object(path, value)
        if not isinstance(value, dict):
            return value
        return {key: step(item) for key, item in value.items() if keeps_null or item is not None}

    return normalise


def _as_object(path: str, value: Any) -> Any:
    """Databases export an object as text, and a map as a list of its entries."""
    if isinstance(value, str) and value.startswith(("{", "[", "(", '"')):
        value = _nested(value, only_json=False)
        if value is None:
            raise InvalidEvent(f"{path}: expected an object, with a name for each value")
    match value:
        case [{"key": str()}, *_] if all(_is_entry(item) for item in value):
            return {item["key"]: item.get("value") for item in value}
        case [[str(), _], *_]:
            with suppress(TypeError, ValueError):
                return dict(value)
    return value


def _is_entry(item: Any) -> bool:
    return isinstance(item, dict) and type(item.get("key")) is str and {*item} <= {"key", "value"}


def _nested(text: str, only_json: bool) -> Any:
    """None if it cannot be read."""
    with suppress(ValueError):
        if is_shallow(b"[[" + text.encode()):  # it lies within a record, and is kept in one
            return msgspec.json.decode(text)
    return None if only_json else printed.read_nested(text)


def _choice(values: tuple[Any, ...], path: str) -> Normalise:
    spellings = {str(value).lower(): value for value in values}

    def normalise(value: Any) -> Any:
        spelt = str(_text(path, value)).strip()
        if spelt.lower() not in spellings:
            raise InvalidEvent(
                f"{path}: `{spelt[:40]}` is not one of {', '.join(map(str, values))}"
            )
        return spellings[spelt.lower()]

    return normalise


def _text(path: str, value: Any) -> Any:
    if isinstance(value, dict) and _HEX in value:
        raise InvalidEvent(f"{path}: bytes that are not text; write them as text, such as in hex")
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
