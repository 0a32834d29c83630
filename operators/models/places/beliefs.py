"""One shard's beliefs, and the fold of many updates into them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefwax.operators.runtime.hashing import Hashes
from beliefwax.schemas.arrays import ABSENT, Floats, Indices, Integers, run_starts

_FEW_CHAINS = 24  # with fewer, a round of NumPy calls is slower than a Python loop


class Chains(NamedTuple):
    """Updates sorted so that each belief's stand together, in log order."""

    heads: Indices
    """Where each chain starts."""
    lengths: Indices
    slots: Indices
    """Each chain's belief, as a row of the state."""
    new_heads: Indices
    new_slots: Indices


class Beliefs:
    """Sorted key hashes beside their scores, counts and latest (time, tick)."""

    def __init__(self, dimensions: int, saved: Sequence[Sequence[bytes]]) -> None:
        keys, scores, counts, seen = (b"".join(each[part] for each in saved) for part in range(4))
        # Of the copies of one belief, the last stands.
        newest_first = np.frombuffer(keys, "<u8")[::-1]
        self.keys, first = np.unique(newest_first, return_index=True)
        rows = len(newest_first) - 1 - first
        self.scores: Floats = np.frombuffer(scores, "<f8").reshape(-1, dimensions)[rows]
        self.counts: Integers = np.frombuffer(counts, "<i8")[rows]
        self.seen: Integers = np.frombuffer(seen, "<i8").reshape(-1, 2)[rows]
        self._changed = np.zeros(len(rows), np.bool_)

    def __len__(self) -> int:
        return len(self.keys)

    def keep(self, which: NDArray[np.bool_]) -> None:
        """The state must be saved whole after this."""
        self.keys, self.scores, self.counts = (
            self.keys[which],
            self.scores[which],
            self.counts[which],
        )
        self.seen, self._changed = self.seen[which], self._changed[which]

    def save(self) -> tuple[bytes, ...]:
        return self._save(slice(None))

    def save_changes(self) -> tuple[bytes, ...]:
        return self._save(self._changed.nonzero()[0])

    def _save(self, rows: slice | Indices) -> tuple[bytes, ...]:
        self._changed[:] = False
        return tuple(
            each[rows].tobytes() for each in (self.keys, self.scores, self.counts, self.seen)
        )

    def locate(self, keys: Hashes) -> tuple[Indices, Chains]:
        """The order that sorts updates into chains. Beliefs that are new are added, at zero."""
        order = keys.argsort(kind="stable")
        ordered = keys[order]
        heads = run_starts(ordered)
        distinct = ordered[heads]
        slots = self.keys.searchsorted(distinct)
        new = np.ones(len(slots), np.bool_)
        if len(self):
            new = self.keys.take(slots, mode="clip") != distinct
        if new.any():
            self.keys = np.insert(self.keys, slots[new], distinct[new])
            self.scores = np.insert(self.scores, slots[new], 0.0, axis=0)
            self.counts = np.insert(self.counts, slots[new], 0)
            self.seen = np.insert(self.seen, slots[new], ABSENT, axis=0)
            self._changed = np.insert(self._changed, slots[new], True)
            slots += new.cumsum() - new
        self._changed[slots] = True
        lengths = np.concatenate((heads[1:], [len(keys)])) - heads
        return order, Chains(heads, lengths, slots, heads[new], slots[new])

    def fold(
        self, chains: Chains, keep: Floats, add: Floats, clock: Integers
    ) -> tuple[Floats, Integers, Integers]:
        """Apply `score * keep + add` down each chain. Gives the state after each update."""
        heads, lengths, slots = chains[:3]
        rank = np.arange(len(add)) - heads.repeat(lengths)
        slot_of_update = slots.repeat(lengths)
        scores = _recur(self.scores.take(slots, axis=0), keep, add, heads, lengths)
        counts = self.counts[slot_of_update] + rank + 1
        seen = _running_max(np.maximum(clock, self.seen.take(slot_of_update, axis=0)), rank)
        tails = heads + lengths - 1
        self.counts[slots] = counts[tails]
        _rows(self.scores)[slots] = _rows(scores)[tails]
        _rows(self.seen)[slots] = _rows(seen)[tails]
        return scores, counts, seen


def _rows(matrix: NDArray[Any]) -> NDArray[np.void]:
    """A view with one item for each row, which NumPy scatters three times as fast."""
    return matrix.view((np.void, matrix.shape[1] * matrix.itemsize))[:, 0]


def _recur(start: Floats, keep: Floats, add: Floats, heads: Indices, lengths: Indices) -> Floats:
    """Fold in rounds, each taking the next step of every chain.

    Both ways of taking a step round alike, so no bit of a score depends on the batches.
    """
    scores = np.empty_like(add)
    rows, ends, current = heads, heads + lengths, start
    while True:
        current = current * keep.take(rows, axis=0) + add.take(rows, axis=0)
        _rows(scores)[rows] = _rows(current)
        rows = rows + 1
        going = (rows < ends).nonzero()[0]
        rows, ends, current = rows[going], ends[going], current.take(going, axis=0)
        if not len(rows):
            return scores
        if len(rows) < _FEW_CHAINS and (ends - rows).max() > _FEW_CHAINS:
            break
    for row, end, latest in zip(rows.tolist(), ends.tolist(), current.tolist(), strict=True):
        for dimension, score in enumerate(latest):
            steps = zip(
                keep[row:end, dimension].tolist(), add[row:end, dimension].tolist(), strict=True
            )
            scores[row:end, dimension] = [score := score * kept + added for kept, added in steps]
    return scores


def _running_max(values: Integers, rank: Indices) -> Integers:
    """The greatest value so far in each chain, by looking back twice as far each time."""
    reach, longest = 1, rank.max()
    while reach <= longest:
        in_chain = (rank[reach:] >= reach).repeat(2).reshape(-1, 2)
        behind = in_chain & (values[:-reach] > values[reach:])
        if reach == 1 and not behind.any():
            break  # the usual case: episodes in time order
        np.copyto(values[reach:], values[:-reach].copy(), where=behind)
        reach *= 2
    return values
