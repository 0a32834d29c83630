"""What the formats of text have in common."""

from enum import Enum

from beliefwax.connectors.files.formats.chunks import KEPT_BYTES, Chunk, InputFile
from beliefwax.connectors.files.formats.table_chunks import AnyChunk

_RUNAWAY_BYTES = 2**30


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

    def feed(self, block: bytes) -> AnyChunk:
        raise NotImplementedError

    def pause(self) -> AnyChunk | None:
        """A last record that is whole without its separator, in a file that may yet grow."""
        return None

    def finish(self, ending: Ending) -> AnyChunk:
        """What follows the last separator, unless it looks half written."""
        last = self._last(ending)
        self._tail = b""
        return last

    def _last(self, ending: Ending) -> AnyChunk:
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
