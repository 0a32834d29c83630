"""What a frame's headers say that it holds, read before Arrow is given a byte of it.

Arrow's reader allocates whatever the headers ask for, and has no way to ask first. They are
FlatBuffers; the slots below are those of Message.fbs and Schema.fbs in Arrow's specification.
"""

import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.frames import MARKER, MAX_COLUMNS

VALUE_BYTES = 4
"""Counted for every value, since a column of nulls has no buffer until it is converted."""

_V5 = 4
_SCHEMA, _DICTIONARY, _BATCH = 1, 2, 3
_TIMESTAMP = 10
_MAX_SCHEMA_BYTES = 256 * 1024
_LARGE_SCHEMA = "the Arrow schema's names and metadata are larger than the limit of 256 KiB"


class Contents(NamedTuple):
    schema: bytes
    """The first message."""
    rows: int
    nbytes: int
    """Once decompressed. Dictionaries, runs and views may stand for more."""


class _Table:
    """One of FlatBuffers. A read out of bounds raises `struct.error`."""

    def __init__(self, data: memoryview, pointer: int) -> None:
        self._data = data
        self._at = pointer + _read(data, "<I", pointer)
        self._slots = self._at - _read(data, "<i", self._at)

    def number(self, slot: int, code: str) -> int:
        return _read(self._data, code, at) if (at := self._find(slot)) else 0

    def table(self, slot: int) -> "_Table | None":
        return _Table(self._data, at) if (at := self._find(slot)) else None

    def length(self, slot: int) -> int:
        """Of a text or a vector."""
        return self._vector(slot)[1]

    def tables(self, slot: int) -> Iterator["_Table"]:
        start, count = self._vector(slot)
        return (_Table(self._data, start + 4 * index) for index in range(count))

    def pairs(self, slot: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Unsigned, so that a negative size is past every limit."""
        start, count = self._vector(slot)
        numbers = struct.unpack_from(f"<{2 * count}Q", self._data, start)
        return numbers[::2], numbers[1::2]

    def _vector(self, slot: int) -> tuple[int, int]:
        if not (at := self._find(slot)):
            return 0, 0
        at += _read(self._data, "<I", at)
        return at + 4, _read(self._data, "<I", at)

    def _find(self, slot: int) -> int:
        """0 if the slot is empty."""
        entry = 4 + 2 * slot
        if entry >= _read(self._data, "<H", self._slots):
            return 0
        return (offset := _read(self._data, "<H", self._slots + entry)) and self._at + offset


def contents(frame: bytes) -> Contents:
    """Raises `InvalidEvent`."""
    if not frame.startswith(MARKER):
        raise InvalidEvent("not an Arrow IPC stream; write the stream format, not the file format")
    try:
        return _contents(memoryview(frame))
    except struct.error:
        raise InvalidEvent("the Arrow stream is cut short or damaged") from None


def _contents(rest: memoryview) -> Contents:
    schema, rows, nbytes = b"", 0, 0
    while rest:
        marker, size = struct.unpack_from("<4sI", rest)
        if marker != MARKER:
            raise struct.error
        if not size:
            if len(rest) > 8:
                raise InvalidEvent("bytes follow the end of the Arrow stream; send one at a time")
            break
        message = _Table(rest[8 : 8 + size], 0)
        kind, header = _header(message)
        end = 8 + size + message.number(3, "<Q")
        if end > len(rest) or (kind == _SCHEMA) == bool(schema):
            raise struct.error
        if _metadata_bytes(message, 4) > size:  # its entries share their texts
            raise struct.error
        if kind == _SCHEMA:
            if end > _MAX_SCHEMA_BYTES:
                raise InvalidEvent(_LARGE_SCHEMA)
            _check_schema(schema := bytes(rest[:end]))
        else:
            batch = header if kind == _BATCH else _dictionary(header)
            rows += batch.number(0, "<Q") if kind == _BATCH else 0
            nbytes += _decompressed(batch, rest[8 + size : end])
        rest = rest[end:]
    if not schema:
        raise struct.error
    return Contents(schema, rows, nbytes)


def _header(message: _Table) -> tuple[int, _Table]:
    if message.number(0, "<h") != _V5:
        raise InvalidEvent(
            "the Arrow stream's metadata is not V5; write it with Arrow 1.0 or later"
        )
    kind, header = message.number(1, "<B"), message.table(2)
    if header is None or kind not in (_SCHEMA, _DICTIONARY, _BATCH):
        raise struct.error
    return kind, header


def _dictionary(header: _Table) -> _Table:
    if header.number(2, "<B"):  # Arrow would copy the whole dictionary for each delta
        raise InvalidEvent("the Arrow stream has a dictionary delta; send each dictionary whole")
    if (batch := header.table(1)) is None:
        raise struct.error
    return batch


def _decompressed(batch: _Table, body: memoryview) -> int:
    starts, sizes = batch.pairs(2)
    total = VALUE_BYTES * sum(batch.pairs(1)[0])
    if batch.table(3) is None:
        return total + sum(sizes)
    # Each buffer begins with its own size, or with -1 if it was left as it is.
    return total + sum(
        max(size, _read(body, "<q", min(start, len(body))))
        for start, size in zip(starts, sizes, strict=True)
        if size
    )


@lru_cache(maxsize=64)
def _check_schema(message: bytes) -> None:
    """Fields may share their children and their texts, so a small schema can be a vast one."""
    schema = _header(_Table(memoryview(message)[8:], 0))[1]
    if schema.number(0, "<h"):
        raise InvalidEvent("the Arrow stream is big-endian; write it little-endian")
    parents, columns, nbytes = [(schema, 1)], 0, _metadata_bytes(schema, 2)
    while parents:
        parent, children = parents.pop()
        if not (columns or parent.length(children)):
            raise InvalidEvent("the frame has no columns")
        if (columns := columns + parent.length(children)) > MAX_COLUMNS:
            raise InvalidEvent(f"the frame has more than the limit of {MAX_COLUMNS:,} columns")
        for field in parent.tables(children):
            nbytes += field.length(0) + _metadata_bytes(field, 6)
            if field.number(2, "<B") == _TIMESTAMP and (kind := field.table(3)):
                nbytes += kind.length(1)  # its zone
            if nbytes > _MAX_SCHEMA_BYTES:
                raise InvalidEvent(_LARGE_SCHEMA)
            parents.append((field, 5))


def _metadata_bytes(holder: _Table, slot: int) -> int:
    return sum(4 + pair.length(0) + pair.length(1) for pair in holder.tables(slot))


def _read(data: memoryview, code: str, at: int) -> int:
    if at < 0:  # which `struct` would count from the end
        raise struct.error
    number: int = struct.unpack_from(code, data, at)[0]
    return number
