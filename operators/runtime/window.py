"""The duplicate window of one shard."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from beliefwax.operators.runtime.hashing import Hashes
from beliefwax.schemas.arrays import Indices, run_starts

Digests = NDArray[np.uint16]
Snapshot = tuple[int, bytes, bytes, bytes, bytes]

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

    def __init__(self, size: int, snapshot: Snapshot | None = None) -> None:
        self._size = size
        self._records, *buffers = snapshot or (0, b"", b"", b"", b"")
        self._young = _Generation.load(*buffers[:2])
        self._old = _Generation.load(*buffers[2:])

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
        if self._records % _STRIDE == 0 and len(self._young.identities) >= self._size:
            self._young, self._old = _Generation.load(), self._young

    def forget_digests(self) -> None:
        for generation in (self._young, self._old):
            generation.digests = np.full_like(generation.digests, _UNKNOWN)

    def snapshot(self) -> Snapshot:
        young, old = self._young, self._old
        return (
            self._records,
            young.identities.tobytes(),
            young.digests.tobytes(),
            old.identities.tobytes(),
            old.digests.tobytes(),
        )
