"""Aggregates with a row per belief, made in place.

A `group_by` would hold several copies of a million wide rows, and take three times as long.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beliefwax.analytics.folding import Slices
from beliefwax.analytics.results.opinion import BELIEF, BELIEF_KEY
from beliefwax.schemas.arrays import Indices


def last_rows(slices: Slices) -> pl.DataFrame:
    """Each belief's row with the greatest `seq`."""
    table = _Table(slices[0])
    for part in slices:
        rows = part.collect()
        beliefs, seq = table.numbers(rows), rows["seq"].to_numpy()
        np.maximum.at(table.columns["seq"], beliefs, seq)
        last = np.flatnonzero(table.columns["seq"][beliefs] == seq)
        changed = beliefs[last]
        for name, column in table.columns.items():
            column[changed] = rows[name].to_numpy()[last]
    return table.frame()


def totals(slices: Slices, greatest: str) -> pl.DataFrame:
    """Each belief's sum of every column, but for one of which it has the greatest value."""
    table = _Table(slices[0])
    for part in slices:
        rows = part.collect()
        beliefs = table.numbers(rows)
        for name, column in table.columns.items():
            combine = np.maximum if name == greatest else np.add
            combine.at(column, beliefs, rows[name].fill_null(0).to_numpy())
    return table.frame()


class _Table:
    def __init__(self, like: pl.LazyFrame) -> None:
        empty = like.clear().collect()
        self.columns: dict[str, NDArray[Any]] = {
            column.name: column.to_numpy().copy() for column in empty.drop(BELIEF)
        }
        self._names = empty.select(BELIEF)
        self._keys = np.empty(0, np.uint64)  # sorted
        self._numbers = np.empty(0, np.intp)  # of each key

    def numbers(self, rows: pl.DataFrame) -> Indices:
        """Where each row's belief is in the columns. A new one is added, with zeros."""
        keys = rows.select(BELIEF_KEY).to_series().to_numpy()
        order = keys.argsort()  # a search is far quicker in order
        keys = keys[order]
        at = self._keys.searchsorted(keys)
        is_new = self._keys.take(at, mode="clip") != keys if len(self._keys) else at == 0
        is_new[1:] &= keys[1:] != keys[:-1]
        if is_new.any():
            known = len(self._names)
            self._names = self._names.vstack(rows.select(BELIEF).rechunk()[order[is_new]])
            added = np.arange(known, len(self._names))
            self._keys = np.insert(self._keys, at[is_new], keys[is_new])
            self._numbers = np.insert(self._numbers, at[is_new], added)
            for column in self.columns.values():
                column.resize(len(self._names), refcheck=False)
            at = self._keys.searchsorted(keys)
        numbers = np.empty_like(order)
        numbers[order] = self._numbers[at]
        return numbers

    def frame(self) -> pl.DataFrame:
        return self._names.rechunk().hstack(pl.DataFrame(self.columns))
