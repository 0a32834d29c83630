"""JSON Lines, a JSON array, and indented objects one after another. Records keep their bytes."""

import msgspec
import numpy as np

from beliefwax.connectors.files.formats.chunks import KEPT_BYTES, Chunk, Ending, InputFile, Parser
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES

_IS_MARK = np.isin(np.arange(256), list(b"[]{},"))
_DEPTH_STEP = np.isin(np.arange(256), list(b"[{")) * 1 - np.isin(np.arange(256), list(b"]}"))


class JsonLines(Parser):
    def __init__(self, origin: InputFile, newline: bytes) -> None:
        super().__init__(origin)
        self._newline = newline

    def feed(self, block: bytes) -> Chunk:
        return _chunk(*self._lines(block, self._newline))

    def pause(self) -> Chunk | None:
        is_whole = self._tail.rstrip().endswith(b"}") and not _is_half_written(self._tail)
        return self.finish(Ending.FINAL) if is_whole and len(self._tail) < KEPT_BYTES else None

    def _last(self, ending: Ending) -> Chunk:
        if ending is not Ending.FINAL and _is_half_written(self._tail):
            return self._hold_back(f"line {self._number}")
        return _chunk(self._number, [self._tail])


class JsonValues(Parser):
    """Finds where values end by their brackets alone.

    A JSON parser would need the whole file in memory, and would refuse it all for one NaN.
    """

    def __init__(self, origin: InputFile, *, in_array: bool) -> None:
        super().__init__(origin)
        self._in_array = in_array
        self._depth = 0
        self._in_string = False
        self._escaped = False

    def feed(self, block: bytes) -> Chunk:
        if not block:
            return Chunk.of([], [])
        plain = b"_" + block[1:] if self._escaped else block
        plain = plain.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._escaped = plain.endswith(b"\\")
        codes = np.frombuffer(plain, np.uint8)
        quotes, marks = np.flatnonzero(codes == ord('"')), np.flatnonzero(_IS_MARK[codes])
        marks = marks[(quotes.searchsorted(marks) + self._in_string) % 2 == 0]
        steps = _DEPTH_STEP[codes[marks]]
        depths = self._depth + steps.cumsum()
        self._in_string ^= len(quotes) % 2 == 1
        self._depth += int(steps.sum())
        if self._in_array:
            is_outer = depths == np.where(steps < 0, 0, 1)
            ends = marks[is_outer & np.isin(codes[marks], list(b"[,]"))]
            starts = ends + 1
        else:
            starts = ends = marks[(steps < 0) & (depths == 0)] + 1
        cuts = zip([0, *starts.tolist()], [*ends.tolist(), None], strict=True)
        return self._numbered(self._whole([block[start:end] for start, end in cuts]))

    def _last(self, ending: Ending) -> Chunk:
        is_open = self._depth > 0 and len(self._tail) <= MAX_RECORD_BYTES
        if is_open and ending is not Ending.FINAL:
            return self._hold_back(f"the JSON from record {self._number} on")
        return self._numbered([self._tail])

    def _numbered(self, pieces: list[bytes]) -> Chunk:
        values = _chunk(0, pieces).values
        self._number += len(values)
        return Chunk.of(values, np.arange(self._number - len(values), self._number))


def _chunk(first_line: int, lines: list[bytes]) -> Chunk:
    numbers = np.arange(first_line, first_line + len(lines))
    if max(map(len, lines), default=0) > MAX_RECORD_BYTES:
        values = [v[:KEPT_BYTES] if len(v) > MAX_RECORD_BYTES else v.strip() for v in lines]
    else:
        values = list(map(bytes.strip, lines))
    if not all(values):
        numbers = numbers[list(map(bool, values))]
        values = list(filter(None, values))
    return Chunk.of(values, numbers)


def _is_half_written(tail: bytes) -> bool:
    if not tail.lstrip().startswith(b"{") or len(tail) > MAX_RECORD_BYTES:
        return False
    try:
        msgspec.json.decode(tail, type=msgspec.Raw)
    except msgspec.DecodeError as error:
        return "truncated" in str(error) or not tail.rstrip().endswith(b"}")
    except RecursionError:
        return False
    return False
