"""Events and rules as a user's own program holds them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from beliefwax.schemas.errors import InvalidEvent

_encode = json.JSONEncoder().encode  # msgspec would write NaN as null, and so hide it


def to_json(value: Any) -> bytes:
    """For the decoder to judge. Takes NumPy's values too. Raises `InvalidEvent`."""
    return _encode(msgspec.to_builtins(value, enc_hook=plain_value)).encode()


def several(events: Any) -> Iterable[Any]:
    """One event, or many."""
    return [events] if isinstance(events, Mapping | msgspec.Struct) else events


def plain_value(value: Any) -> Any:
    """msgspec's hook for a value that it cannot write. Raises `InvalidEvent`."""
    if isinstance(value, np.floating):
        return float(str(value))  # a 32-bit 0.8 stays 0.8, as it does in a table
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value.astype("datetime64[us]"))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return list(value) if value.ndim else value[()]
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "isoformat"):  # such as pandas' Timestamp
        return value.isoformat()
    raise InvalidEvent(f"`{type(value).__name__}` has no JSON form; give text or a number")


def id_text(value: Any) -> str:
    """An id as the decoder keeps it."""
    is_whole = isinstance(value, float | np.floating) and value.is_integer()
    return str(int(value) if is_whole else value)
