"""From a record's bytes to its typed event, or to the reason why not."""

import re
from collections.abc import Collection, Iterator
from itertools import chain
from operator import attrgetter, length_hint
from typing import Generic, TypeVar

import msgspec
import numpy as np

from beliefwax.schemas import dates
from beliefwax.schemas.decoding.flaws import read_flawed
from beliefwax.schemas.decoding.normalise import MAX_DEPTH, is_shallow, normaliser
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.event_fields import fields_of
from beliefwax.schemas.events import EARLIEST_MS, LATEST_MS, TIME_RANGE, Event, Instant, instant_of

MAX_RECORD_BYTES = 1024 * 1024
FRAME_BYTES = 5
"""Confluent's wire format puts a zero byte and a schema's id before each value."""
_FRAMES = {b"\0": FRAME_BYTES, b"\1": 17}  # or a one, and the schema's GUID

OVERSIZED = "the record is larger than the limit of 1 MiB"

E = TypeVar("E", bound=Event)

_CHUNK = 2048  # records: fewer pay more for each column, and more fall out of the cache
_LOCATED = re.compile(r"(.*) - at (?:`key` in )?`\$\.?(.*)`", re.DOTALL)
_MISSING = re.compile(r"Object missing required field `(.*)`")


class Decoder(Generic[E]):
    """Decodes the records of one stream."""

    def __init__(self, event: type[E]) -> None:
        self._event = event
        self._strict = msgspec.json.Decoder(event).decode
        self._normalise = normaliser(event)
        self._times = [f.name for f in fields_of(event) if f.column.type is Instant]

    def one(self, value: bytes) -> E:
        """Raises `InvalidEvent`."""
        value = unframed(value)
        _screen(value)
        try:
            event = self._strict(value)
        except (msgspec.DecodeError, UnicodeDecodeError):
            event = self._lenient(value)
        for name in self._times:  # the one range that a field's type cannot hold
            instant_of(name, getattr(event, name), None)
        return event

    def many(self, values: list[bytes]) -> tuple[list[E], dict[int, str]]:
        """The events that decode, in order, and by index the reason for each that does not."""
        refused: dict[int, str] = {}
        return list(chain.from_iterable(self.chunks(values, refused))), refused

    def chunks(self, values: list[bytes], refused: dict[int, str]) -> Iterator[list[E]]:
        """The same, a few at a time, with the reasons added to `refused` on the way."""
        for start in range(0, len(values), _CHUNK):
            chunk = values[start : start + _CHUNK]
            if chunk[0][:1] == chunk[-1][:1] == b"\0":  # else `one` finds the frames
                chunk = [value[FRAME_BYTES:] if value[:1] == b"\0" else value for value in chunk]
            # A suspect must not reach the strict decoder, which skips unknown fields unchecked.
            events = self._decode(blanked(chunk, _suspects(chunk)), values, start, refused)
            times = chain.from_iterable(map(attrgetter(name), events) for name in self._times)
            if not all(1990 < year < 2200 for year in {time.year for time in filter(None, times)}):
                events = self._decode([b""] * len(chunk), values, start, refused)
            yield events

    def _decode(
        self, trusted: list[bytes], values: list[bytes], start: int, refused: dict[int, str]
    ) -> list[E]:
        """Decode `trusted` in bulk. Wherever that fails, `one` judges the original value."""
        events: list[E] = []
        remaining = iter(trusted)
        while True:
            try:
                events.extend(map(self._strict, remaining))  # keeps what came before a failure
            except (msgspec.DecodeError, UnicodeDecodeError):
                index = start + len(trusted) - length_hint(remaining) - 1
            else:
                return events
            try:
                events.append(self.one(values[index]))
            except InvalidEvent as refusal:
                refused[index] = str(refusal)

    def _lenient(self, value: bytes) -> E:
        value = value.removeprefix(b"\xef\xbb\xbf")
        try:
            fields = self._normalise(msgspec.json.decode(value))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            fields = read_flawed(value, self._normalise, str(error))
        try:
            return msgspec.convert(fields, self._event)
        except msgspec.ValidationError as error:
            raise InvalidEvent(_field_first(str(error))) from None


def blanked(values: list[bytes], indices: Collection[int]) -> list[bytes]:
    if indices:
        values = values.copy()
        for index in indices:
            values[index] = b""
    return values


def unframed(value: bytes) -> bytes:
    frame = _FRAMES.get(value[:1])
    if frame is None or len(value) <= frame:
        return value
    payload = value[frame:]
    if not payload.lstrip().startswith(b"{") and len(payload) <= MAX_RECORD_BYTES:
        raise InvalidEvent(
            "the record has Confluent's framing, but no JSON in it; "
            "for Avro, give --schema-registry URL"
        )
    return payload


def _suspects(values: list[bytes]) -> list[int]:
    """The few records that might fail `_screen`, found without a Python step per record."""
    joined = bytearray().join([*values, bytes(64)])
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    suspect = sizes > MAX_RECORD_BYTES
    # No record is deeper than the count of [ and { in the 64-byte blocks that it touches.
    text = np.frombuffer(joined, np.uint8, len(joined) // 64 * 64)
    text |= 0x20  # [ becomes {
    is_opener = np.equal(text, ord("{"), out=text.view(np.bool_))
    in_block = np.bitwise_count(np.packbits(is_opener).view(np.uint64))
    before = np.cumulative_sum(in_block, dtype=np.int64, include_initial=True)
    ends = sizes.cumsum()
    suspect |= before[(ends + 63) // 64] - before[(ends - sizes) // 64] > MAX_DEPTH
    indices: list[int] = np.flatnonzero(suspect).tolist()
    return indices


def _screen(value: bytes) -> None:
    if len(value) > MAX_RECORD_BYTES:
        raise InvalidEvent(OVERSIZED)
    if not is_shallow(value):
        raise InvalidEvent(f"the JSON is nested deeper than the limit of {MAX_DEPTH}")


def _field_first(message: str) -> str:
    located = _LOCATED.fullmatch(message)
    problem, path = (located[1], located[2]) if located else (message, "")
    if missing := _MISSING.fullmatch(problem):
        return f"{path}.{missing[1]}: missing".lstrip(".")
    if str(EARLIEST_MS) in problem or str(LATEST_MS) in problem:
        return f"{path}: {TIME_RANGE}; the unit is milliseconds, not seconds or microseconds"
    if "RFC3339" in problem or "`datetime" in problem:
        return f"{path}: {dates.EXPECTED}"
    return f"{path or 'the record'}: {problem[0].lower()}{problem[1:]}"
