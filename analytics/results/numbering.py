"""Beliefs by number, so that a pass over history can keep their state in NumPy arrays."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from beliefwax.analytics.folding import Slices
from beliefwax.analytics.results.opinion import BELIEF_KEY, place_or_group
from beliefwax.schemas.arrays import Indices, run_starts
from beliefwax.schemas.rules import Rules


class Chains(NamedTuple):
    """Updates sorted so that each belief's stand together."""

    rows: pl.DataFrame
    beliefs: Indices
    """Each row's belief."""
    starts: Indices
    """Each chain's first row."""

    def first_rows(self) -> Indices:
        """For each row, the first of its chain."""
        return self.starts.repeat(np.diff(self.starts, append=len(self.beliefs)))


class Beliefs:
    """From `places.latest`. A belief's number is its row in `rows`."""

    def __init__(self, latest: pl.LazyFrame, rules: Rules) -> None:
        named = latest.select(
            "episodes", place_or_group(rules), BELIEF_KEY, pl.col("agent").hash()
        ).collect()
        self.places = named["place"].unique().sort()
        """The places or groups, by their number in `_place`."""
        number = pl.col("place").cast(pl.Enum(self.places)).to_physical()
        numbered = named.select(
            "_key", "episodes", _place=number.cast(pl.UInt32), _voice=pl.col("agent") + number
        )
        self.rows = numbered.rechunk()[numbered["_key"].to_numpy().argsort()]
        """`_voice` is the same for an agent's beliefs about one group."""
        self._keys = self.rows["_key"].to_numpy()

    def __len__(self) -> int:
        return len(self._keys)

    def numbers(self, keys: pl.Series) -> Indices:
        return self._keys.searchsorted(keys.to_numpy())

    def in_order(self, rows: pl.DataFrame) -> tuple[Indices, Indices]:
        """The order that sorts updates by belief and `episodes`, and their beliefs in it."""
        order = rows["_key"].to_numpy().argsort()  # several times as fast as a sort by two columns
        beliefs, episodes = self.numbers(rows["_key"].gather(order)), rows["episodes"].to_numpy()
        within = (beliefs * (episodes.max(initial=0) + 1) + episodes[order]).argsort(kind="stable")
        return order[within], beliefs

    def newest_first(self, updates: Slices) -> Iterator[Chains]:
        """Each belief's updates from its last to its first. They need `_key` and `episodes`.

        Files are only nearly in order, so an update that is read too soon waits for its turn.
        """
        due = self.rows["episodes"].to_numpy(writable=True)
        early = updates[0].clear().collect()
        for part in reversed(updates):
            rows = pl.concat([early, part.collect()], rechunk=True)
            if rows.is_empty():
                continue
            order, beliefs = (each[::-1] for each in self.in_order(rows))
            chains = Chains(rows, beliefs, run_starts(beliefs))
            later = np.arange(len(rows)) - chains.first_rows()
            is_due = rows["episodes"].to_numpy()[order] + later == due[beliefs]
            is_due |= part is updates[0]
            early, beliefs = rows[order[~is_due]], beliefs[is_due]
            if len(beliefs):
                starts = run_starts(beliefs)
                due[beliefs[starts]] -= np.diff(starts, append=len(beliefs))
                yield Chains(rows[order[is_due]], beliefs, starts)
