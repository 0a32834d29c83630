"""JSON Lines, a JSON array, and objects one after another. Records keep their bytes."""

import re

import msgspec
import numpy as np

from beliefwax.connectors.files.formats.chunks import KEPT_BYTES, Chunk, InputFile
from beliefwax.connectors.files.formats.parser import Ending, Parser
from beliefwax.schemas.arrays import Indices, Integers
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES
from beliefwax.schemas.wording import printable

_IS_MARK = np.isin(np.arange(256), list(b"[]{},"))
_DEPTH_STEP = np.isin(np.arange(256), list(b"[{")) * 1 - np.isin(np.arange(256), list(b"]}"))
_JOINT_BYTES = 10
_JOINT = re.compile(rb"\} {0,8}\{")
_JOINT_STARTS = np.frombuffer(b"}{} ", np.uint16)


class _Json(Parser):
    """The first block starts with the `preamble`, which becomes one refused record."""

    def __init__(self, origin: InputFile, preamble: bytes) -> None:
        super().__init__(origin)
        self._preamble = preamble

    def feed(self, block: bytes) -> Chunk:
        preamble, self._preamble = self._preamble, b""
        if not preamble:
            return self._records(block)
        position = self._skip(preamble)
        chunk = self._records(block[len(preamble) :])
        text = printable(preamble.strip().splitlines()[0].decode(errors="replace")[:60])
        reason = f"not valid JSON: the text before the records, from `{text}` on"
        return Chunk.of([preamble.strip(), *chunk.values], [position, *chunk.lines], {0: reason})

    def _skip(self, preamble: bytes) -> int:
        """Its position."""
        return 0

    def _records(self, block: bytes) -> Chunk:
        raise NotImplementedError


class JsonLines(_Json):
    """Objects that share a line are given a line each."""

    def __init__(self, origin: InputFile, newline: bytes, preamble: bytes) -> None:
        super().__init__(origin, preamble)
        self._newline = newline
        self._paused = False

    def _skip(self, preamble: bytes) -> int:
        self._number += preamble.count(b"\n")
        return 1 + preamble[: -len(preamble.lstrip())].count(b"\n")

    def _records(self, block: bytes) -> Chunk:
        if self._paused and block.lstrip(b" ").startswith(b"{"):
            self._number += 1
        self._paused = False
        seam = self._tail[-_JOINT_BYTES:] + block[:_JOINT_BYTES]
        if not self._origin.format_1 and (_JOINT.search(seam) or _has_joint(block)):
            block = self._separated(block)
        return _chunk(*self._lines(block, self._newline))

    def pause(self) -> Chunk | None:
        is_whole = self._tail.rstrip().endswith(b"}") and not _is_half_written(self._tail)
        if not is_whole or len(self._tail) >= KEPT_BYTES:
            return None
        last, self._tail, self._paused = self._last(Ending.FINAL), b"", True
        return last

    def _last(self, ending: Ending) -> Chunk:
        if ending is not Ending.FINAL and _is_half_written(self._tail):
            return self._hold_back(f"line {self._number}")
        return _chunk(self._number, [self._tail])

    def _separated(self, block: bytes) -> bytes:
        lines = block.split(self._newline)
        is_oversized = len(self._tail) >= KEPT_BYTES  # so its middle is gone
        if not is_oversized:
            lines[0], self._tail, self._tail_bytes = self._tail + lines[0], b"", 0
        for at in range(is_oversized, len(lines)):
            if _JOINT.search(lines[at]):
                lines[at] = self._newline.join(_objects(lines[at]))
        return self._newline.join(lines)


class _Brackets:
    """Follows the depth of JSON through its blocks."""

    def __init__(self) -> None:
        self.depth = 0
        self._in_string = False
        self._escaped = False

    def scan(self, block: bytes) -> tuple[Indices, Integers, Integers]:
        """Each bracket and comma outside strings: its place, its step in depth, the new depth."""
        plain = b"_" + block[1:] if self._escaped else block
        plain = plain.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._escaped = plain.endswith(b"\\")
        codes = np.frombuffer(plain, np.uint8)
        quotes, marks = np.flatnonzero(codes == ord('"')), np.flatnonzero(_IS_MARK[codes])
        marks = marks[(quotes.searchsorted(marks) + self._in_string) % 2 == 0]
        steps = _DEPTH_STEP[codes[marks]]
        depths = self.depth + steps.cumsum()
        self._in_string ^= len(quotes) % 2 == 1
        self.depth += int(steps.sum())
        return marks, steps, depths


class JsonValues(_Json):
    """Finds where values end by their brackets alone.

    A JSON parser would need the whole file in memory, and would refuse it all for one NaN.
    """

    def __init__(self, origin: InputFile, preamble: bytes, *, in_array: bool) -> None:
        super().__init__(origin, preamble)
        self._in_array = in_array
        self._brackets = _Brackets()

    def _records(self, block: bytes) -> Chunk:
        if not block:
            return Chunk.of([], [])
        marks, steps, depths = self._brackets.scan(block)
        if self._in_array:
            is_outer = depths == np.where(steps < 0, 0, 1)
            ends = marks[is_outer & np.isin(np.frombuffer(block, np.uint8)[marks], list(b"[,]"))]
            starts = ends + 1
        else:
            starts = ends = marks[(steps < 0) & (depths == 0)] + 1
        cuts = zip([0, *starts.tolist()], [*ends.tolist(), None], strict=True)
        return self._numbered(self._whole([block[start:end] for start, end in cuts]))

    def _last(self, ending: Ending) -> Chunk:
        is_open = self._brackets.depth > 0 and len(self._tail) <= MAX_RECORD_BYTES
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
        # Half a surrogate pair would pass for the end of the input.
        msgspec.json.decode(tail.replace(b"\\u", b"\\n"), type=msgspec.Raw)
    except msgspec.DecodeError as error:
        return "truncated" in str(error) or not tail.rstrip().endswith(b"}")
    except RecursionError:
        return False
    return False


def _has_joint(block: bytes) -> bool:
    """NumPy rules out most blocks several times as fast as the pattern can."""
    for start in range(min(2, len(block))):
        pairs = np.frombuffer(block, np.uint16, (len(block) - start) // 2, start)
        if any((pairs == pair).any() for pair in _JOINT_STARTS):
            return bool(_JOINT.search(block))
    return False


def _objects(line: bytes) -> list[bytes]:
    """The line, cut after each object that another follows, as far as all are of a legal size."""
    marks, steps, depths = _Brackets().scan(line)
    pieces, start = [], 0
    for end in (marks[(steps < 0) & (depths == 0)] + 1).tolist():
        if end - start > MAX_RECORD_BYTES or not _JOINT.match(line, end - 1):
            break
        pieces.append(line[start:end])
        start = end
    return [*pieces, line[start:]]
