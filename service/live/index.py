"""An aggregate in memory, where adding rows and finding a key cost the same at any size.

Rows are split into parts by the hash of their first key. New rows wait in one small frame, and are
merged into one part at a time. A reader reduces what it finds in both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from beliefwax.analytics.ledgers import Aggregate

PARTS = 64
MERGE_FROM = 16_000  # waiting rows
_MOST_CHUNKS = 16
_PART = "_part"


@dataclass(frozen=True)
class _Part:
    rows: pl.DataFrame
    names: dict[str, pl.Series]
    """The distinct values of each key."""

    @classmethod
    def of(cls, rows: pl.DataFrame, key: tuple[str, ...]) -> "_Part":
        return cls(rows.rechunk(), {column: rows[column].unique() for column in key})


@dataclass(frozen=True)
class Index:
    """It never changes, so a reader needs no lock. Its successors share most of its memory."""

    parts: tuple[_Part, ...]
    waiting: pl.DataFrame

    @classmethod
    def of(cls, aggregate: Aggregate, rows: pl.DataFrame) -> "Index":
        split = _split(rows, aggregate)
        parts = (_Part.of(split.get(at, rows.clear()), aggregate.key) for at in range(PARTS))
        return cls(tuple(parts), rows.clear())

    def plus(self, reduced: pl.DataFrame) -> "Index":
        waiting = self.waiting.vstack(reduced)
        is_scattered = waiting.n_chunks() > _MOST_CHUNKS
        return replace(self, waiting=waiting.rechunk() if is_scattered else waiting)

    def merged(self, aggregate: Aggregate) -> "Index":
        """With the waiting rows of the busiest parts merged in, until few enough are left."""
        if self.waiting.height <= MERGE_FROM:
            return self
        parts, split, left = list(self.parts), _split(self.waiting, aggregate), self.waiting.height
        for at in sorted(split, key=lambda at: -split[at].height):
            if left > MERGE_FROM:
                left -= split[at].height
                rows = _merge(aggregate, parts[at].rows, split.pop(at))
                parts[at] = _Part.of(rows, aggregate.key)
        return Index(tuple(parts), pl.concat([self.waiting.clear(), *split.values()], rechunk=True))

    def rows(self, aggregate: Aggregate) -> pl.DataFrame:
        return _merge(aggregate, pl.concat(part.rows for part in self.parts), self.waiting)

    def rows_for(self, aggregate: Aggregate, names: Sequence[str]) -> pl.DataFrame:
        def own(rows: pl.DataFrame) -> pl.DataFrame:
            keys = rows[aggregate.key[0]]
            return rows.filter(keys == names[0] if len(names) == 1 else keys.is_in(list(names)))

        parts = {code % PARTS for code in pl.Series(names, dtype=pl.String).hash()}
        found, new = [own(self.parts[at].rows) for at in parts], own(self.waiting)
        rows = pl.concat([*found, new])
        return reduce_few(aggregate, rows.lazy()) if new.height else rows

    def names(self, column: str) -> pl.Series:
        return pl.concat([*(part.names[column] for part in self.parts), self.waiting[column]])


def reduce_few(aggregate: Aggregate, rows: pl.LazyFrame) -> pl.DataFrame:
    return (aggregate.reduce_few or aggregate.reduce)(rows).collect(engine="in-memory")


def _split(rows: pl.DataFrame, aggregate: Aggregate) -> dict[int, pl.DataFrame]:
    numbered = rows.with_columns((pl.col(aggregate.key[0]).hash() % PARTS).alias(_PART))
    split = numbered.partition_by(_PART, include_key=False, as_dict=True)
    return {at: part for (at,), part in split.items()}


def _merge(aggregate: Aggregate, old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Only keys that have new rows are reduced. One whose hash collides is too, to no harm."""
    if new.is_empty():
        return old
    hashes = pl.struct(aggregate.key).hash()
    has_new = old.select(hashes.is_in(new.select(hashes).to_series().implode())).to_series()
    reduced = reduce_few(aggregate, pl.concat([old.filter(has_new), new]).lazy())
    return pl.concat([old.filter(~has_new), reduced])
