"""JSON with flaws that matter only where they are read: NaN, cut characters, stray bytes."""

import json
import math
import re
from typing import Any

from beliefwax.schemas.decoding.ids import ID_FIELDS
from beliefwax.schemas.decoding.normalise import Normalise
from beliefwax.schemas.errors import InvalidEvent

NOT_UTF8 = "the record is not valid UTF-8; save or send it as UTF-8"

_SURROGATE = re.compile("[\ud800-\udfff]")
_LONGEST_INTEGER = 4000  # Python converts no more digits


def is_utf8(value: bytes) -> bool:
    try:
        value.decode()
    except UnicodeDecodeError:
        return False
    return True


def read_flawed(value: bytes, normalise: Normalise, complaint: str) -> Any:
    """The fields of a record that msgspec, with this complaint, could not parse at all.

    Python's parser lets these flaws through, so that unknown fields can be dropped first.
    Raises `InvalidEvent`.
    """
    is_text = is_utf8(value)
    try:
        loose = json.loads(value.decode(errors="surrogateescape"), parse_int=_integer)
    except json.JSONDecodeError as error:
        if b"\\ud" in value.lower():  # msgspec may have stopped at that, short of the real fault
            complaint = error.msg.removesuffix(" at")
        cause = f"not valid JSON: {complaint.removeprefix('JSON is malformed: ')}"
        raise InvalidEvent(cause if is_text else NOT_UTF8) from None
    try:
        fields = normalise(loose)
    except InvalidEvent as refusal:
        raise InvalidEvent(_SURROGATE.sub("\ufffd", str(refusal))) from None
    return _repaired(fields, "", is_text)


def _integer(digits: str) -> float:
    return int(digits) if len(digits) <= _LONGEST_INTEGER else math.inf


def _repaired(value: Any, path: str, is_text: bool) -> Any:
    match value:
        case float() if not math.isfinite(value):
            if path.startswith("details."):  # as text, so that only a rule that reads it objects
                return str(value)
            raise InvalidEvent(
                f"{path or 'the record'}: NaN or infinity, where JSON needs a number"
            )
        case str() if _SURROGATE.search(value):
            if not is_text:
                raise InvalidEvent(NOT_UTF8)
            if path in ID_FIELDS:  # two ids could become one
                raise InvalidEvent(f"{path}: the text is cut inside a character, such as an emoji")
            return _SURROGATE.sub("\ufffd", value)
        case list():
            return [_repaired(item, _within(path, at), is_text) for at, item in enumerate(value)]
        case dict():
            items = ((_repaired(key, "", is_text), item) for key, item in value.items())
            return {key: _repaired(item, _within(path, key), is_text) for key, item in items}
    return value


def _within(path: str, key: object) -> str:
    return f"{path}.{key}".lstrip(".")[:100]
