"""The duplicate window of one shard."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefwax.operators.runtime.hashing import Hashes
from beliefwax.schemas.arrays import Indices, run_starts

Digests = NDArray[np.uint16]
Saved = tuple[Any, ...]
"""The count of records; identities and digests to add to the young generation; and, in a whole
copy, which stands in place of all before it, those of the old one."""

_STRIDE = 1024
_UNKNOWN = 0  # a digest


@dataclass
class Repeats:
    """Which events of a batch repeat an earlier one."""

    mask: NDArray[np.bool_]
    identities: Hashes | None = None

    def release(self, index: int) -> None:
        """The record at `index` was refused, so its next copy is no repeat."""
        if self.identities is not None:
            copies = np.flatnonzero(self.identities[index + 1 :] == self.identities[index])
            self.mask[index + 1 + copies[:1]] = False


@dataclass
class _Generation:
    identities: Hashes
    """Sorted."""
    digests: Digests

    @classmethod
    def load(cls, identities: bytes = b"", digests: bytes = b"") -> "_Generation":
        return cls(np.frombuffer(identities, "<u8"), np.frombuffer(digests, "<u2"))

    def find(self, identities: Hashes) -> tuple[NDArray[np.intp], Digests]:
        """The indices of those that are here, and the digests that they came with."""
        if not len(self.identities):
            return np.empty(0, np.intp), self.digests
        slots = self.identities.searchsorted(identities)
        found = np.flatnonzero(self.identities.take(slots, mode="clip") == identities)
        return found, self.digests[slots[found]]

    def add(self, identities: Hashes, digests: Digests) -> None:
        """Quickest if they are sorted: a stable sort then has only two runs to merge."""
        joined = np.concatenate((self.identities, identities))
        order = joined.argsort(kind="stable")
        self.identities = joined[order]
        self.digests = np.concatenate((self.digests, digests))[order]


class Window:
    """Remembers at least the last `size` identities, in two generations of sorted hashes.

    Generations turn over only when the count of records is a multiple of a fixed stride, so what
    is remembered depends on the log alone, never on how it was cut into batches.
    """

    def __init__(self, size: int, saved: Sequence[Saved]) -> None:
        self._size = size
        self._records: int = saved[-1][0] if saved else 0
        young: list[Sequence[bytes]] = []
        self._old = _Generation.load()
        for _, *buffers in saved:
            if old := buffers[2:]:
                young, self._old = [], _Generation.load(*old)
            young.append(buffers[:2])
        self._young = _Generation.load()
        added = _Generation.load(*(b"".join(each[part] for each in young) for part in (0, 1)))
        self._young.add(added.identities, added.digests)
        self._unsaved: list[_Generation] | None = []  # None once the generations have turned over

    def room(self) -> int:
        """How many records may pass before the generations could have to turn over."""
        earliest = self._records + max(1, self._size - len(self._young.identities))
        return earliest + -earliest % _STRIDE - self._records

    def repeats(
        self, identities: Hashes, digests: Digests, order: Indices
    ) -> tuple[Repeats, NDArray[np.bool_]]:
        """Find the repeats among at most `room()` records, and those whose content differs.

        `order` sorts the identities.
        """
        ordered = identities[order]
        mask = np.zeros(len(order), np.bool_)
        original = digests.copy()
        if (ordered[1:] == ordered[:-1]).any():
            starts = run_starts(ordered)
            firsts = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=len(order)))
            mask[order] = order != firsts
            original[order] = digests[firsts]
        for generation in (self._young, self._old):
            found, remembered = generation.find(ordered)
            mask[order[found]] = True
            original[order[found]] = remembered
        return Repeats(mask, identities), (original != digests) & (original != _UNKNOWN)

    def remember(self, identities: Hashes, digests: Digests, records: int) -> None:
        """Add the new identities that were among `records` records."""
        self._young.add(identities, digests)
        self._records += records
        if self._unsaved is not None:
            self._unsaved.append(_Generation(identities, digests))
        if self._records % _STRIDE == 0 and len(self._young.identities) >= self._size:
            self._young, self._old, self._unsaved = _Generation.load(), self._young, None

    def save(self) -> Saved:
        self._unsaved = []
        return (self._records, *_buffers([self._young]), *_buffers([self._old]))

    def save_changes(self) -> Saved:
        if self._unsaved is None:
            return self.save()
        added, self._unsaved = self._unsaved, []
        return (self._records, *_buffers(added))


def _buffers(generations: Sequence[_Generation]) -> tuple[bytes, bytes]:
    return (
        b"".join(each.identities.tobytes() for each in generations),
        b"".join(each.digests.tobytes() for each in generations),
    )
