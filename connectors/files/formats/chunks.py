"""What the formats have in common."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh3_64_intdigest

from beliefwax.schemas.arrays import Integers
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.messages import Records

log = logging.getLogger(__name__)

STDIN = Path("/dev/stdin")
KEPT_BYTES = MAX_RECORD_BYTES + 1
"""Of an oversized record: just enough for the decoder to refuse it."""


class Chunk(NamedTuple):
    """JSON records, with their own bytes. `TableChunk` has the same methods."""

    values: list[bytes]
    lines: Integers
    """Each record's line; in JSON that is not in lines, its number."""
    refused: dict[int, str]
    """By index, the reason for each record that is known to be bad before it is decoded."""
    bytes_left: int

    @classmethod
    def of(
        cls, values: list[bytes], lines: ArrayLike, refused: dict[int, str] | None = None
    ) -> "Chunk":
        return cls(values, np.asarray(lines, np.int64), refused or {}, 0)

    @property
    def size(self) -> int:
        return len(self.values)

    def first(self, records: int, bytes_left: int) -> "Chunk":
        refused = {at: why for at, why in self.refused.items() if at < records}
        return Chunk(self.values[:records], self.lines[:records], refused, bytes_left)

    def after(self, records: int) -> "Chunk":
        refused = {at - records: why for at, why in self.refused.items() if at >= records}
        return Chunk(self.values[records:], self.lines[records:], refused, self.bytes_left)

    def original(self, index: int) -> bytes:
        return self.values[index]

    def identity(self) -> int:
        """A hash of the first record."""
        return xxh3_64_intdigest(self.values[0])

    def batch(self, stream: str, source: str) -> Records:
        return Records(stream, source, self.values, self.lines, refused=self.refused)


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
    _: KW_ONLY
    needs: frozenset[str] | None = None
    """The columns that a map reads. With these, a table's columns are not matched to fields."""
    constants: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    """Columns that every row of a table gets, unless the table has them itself."""
    backslash_quotes: bool = False
    format_1: bool = False
    """A format-1 store has counted its records, so they must end where they did then."""

    def __str__(self) -> str:
        return "standard input" if self.path == STDIN else str(self.path)

    def error(self, cause: str) -> BeliefwaxError:
        return BeliefwaxError(f"{self}: {cause}")
