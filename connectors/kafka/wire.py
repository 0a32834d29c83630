"""Confluent's wire format: a frame that names a schema, before the value or in a header.

A frame is a zero byte and a 4-byte id, or the byte 1 and a 16-byte GUID.
"""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from confluent_kafka import Message

_HEADER = "__value_schema_id"
_FRAME_BYTES = {b"\0": 5, b"\1": 17}


def frame_of(value: bytes) -> bytes:
    """Empty if the value has none."""
    size = _FRAME_BYTES.get(value[:1], 0)
    return value[:size] if len(value) >= size else b""


def schema_id(frame: bytes) -> int | UUID:
    return UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:])


def framed_values(messages: list[Any], *, has_registry: bool) -> Iterable[bytes | None]:
    """The values, with any frame from a header put in front, where a dead letter keeps it.

    Headers are slow to read. With no registry they can only improve a dead letter, so then the
    first message speaks for the rest, and JSON is left as it is.
    """
    if not (has_registry or header_frame(messages[0])):
        return map(Message.value, messages)
    return (
        value
        if value is None or (not has_registry and value.startswith(b"{"))
        else header_frame(message) + value
        for message, value in zip(messages, map(Message.value, messages), strict=True)
    )


def header_frame(message: Any) -> bytes:
    try:
        headers = dict(message.headers() or ())
    except (UnicodeDecodeError, SystemError):  # a header's name is not UTF-8
        return b""
    return frame_of(headers.get(_HEADER) or b"")
