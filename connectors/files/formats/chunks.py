"""What the formats have in common."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES
from beliefwax.schemas.errors import BeliefwaxError

log = logging.getLogger(__name__)

STDIN = Path("/dev/stdin")
KEPT_BYTES = MAX_RECORD_BYTES + 1
"""Of an oversized record: just enough for the decoder to refuse it."""
_RUNAWAY_BYTES = 2**30


class Chunk(NamedTuple):
    values: list[bytes]
    lines: NDArray[np.int64]
    """Each record's line; in Parquet and in JSON that is not in lines, its number."""
    refused: dict[int, str]
    """By index, the reason for each record that could not be turned into JSON faithfully."""
    bytes_left: int

    @classmethod
    def of(
        cls, values: list[bytes], lines: ArrayLike, refused: dict[int, str] | None = None
    ) -> "Chunk":
        return cls(values, np.asarray(lines, np.int64), refused or {}, 0)

    def first(self, records: int, bytes_left: int) -> "Chunk":
        refused = {at: why for at, why in self.refused.items() if at < records}
        return Chunk(self.values[:records], self.lines[:records], refused, bytes_left)

    def after(self, records: int) -> "Chunk":
        refused = {at - records: why for at, why in self.refused.items() if at >= records}
        return Chunk(self.values[records:], self.lines[records:], refused, self.bytes_left)


class Incomplete(BeliefwaxError):
    """The file cannot be read as it is, and may be once its writer is done."""


@lru_cache(maxsize=4096)
def mention(message: str) -> None:
    """Warn once, however often a file is looked at."""
    log.warning("%s", message)


@dataclass(frozen=True)
class InputFile:
    """What is being read, and where remarks on it go."""

    path: Path
    stream: str | None
    say: Callable[[str], None] = lambda message: None

    def __str__(self) -> str:
        return "standard input" if self.path == STDIN else str(self.path)

    def error(self, cause: str) -> BeliefwaxError:
        return BeliefwaxError(f"{self}: {cause}")


class Ending(Enum):
    OPEN = "a writer has the file open"
    AT_REST = "a later run may find more"
    FINAL = "nothing can follow, so nothing may be held back"


class Parser:
    """Takes blocks of text, cut anywhere. The records do not depend on where."""

    def __init__(self, origin: InputFile) -> None:
        self._origin = origin
        self._number = 1
        self._tail = b""
        self._tail_bytes = 0
        self._held = False

    @property
    def holds_back(self) -> bool:
        """Whether text was fed that is in no record yet."""
        return self._held or bool(self._tail.strip())

    @property
    def runaway(self) -> bool:
        return self._tail_bytes > _RUNAWAY_BYTES

    def feed(self, block: bytes) -> Chunk:
        raise NotImplementedError

    def pause(self) -> Chunk | None:
        """A last record that is whole without its separator, in a file that may yet grow."""
        return None

    def finish(self, ending: Ending) -> Chunk:
        """What follows the last separator, unless it looks half written."""
        last = self._last(ending)
        self._tail = b""
        return last

    def _last(self, ending: Ending) -> Chunk:
        raise NotImplementedError

    def _whole(self, pieces: list[bytes]) -> list[bytes]:
        """Of a block's pieces, the first continues the block before, and the last is left open."""
        self._tail_bytes = len(pieces[-1]) + (self._tail_bytes if len(pieces) == 1 else 0)
        pieces[0] = self._tail + pieces[0]
        self._tail = pieces.pop()[:KEPT_BYTES]
        return pieces

    def _lines(self, block: bytes, newline: bytes) -> tuple[int, list[bytes]]:
        """The lines that this block completes, and the number of the first."""
        first = self._number
        if not self._tail and block.endswith(newline) and block.isspace():
            self._number += block.count(newline)  # a gigabyte of blank lines stays quick
            return first, []
        lines = self._whole(block.split(newline))
        self._number += len(lines)
        return first, lines

    def _hold_back(self, what: str) -> Chunk:
        self._held = True
        self._origin.say(f"{self._origin}: {what} is unfinished; it will be read once it is whole")
        return Chunk.of([], [])
