"""Views of some of a store's rows. Every result works on them unchanged."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import polars as pl

from beliefwax.analytics.folding import Slices
from beliefwax.analytics.ledgers import Aggregate, Ledgers

Filter = Callable[[pl.LazyFrame], pl.LazyFrame]


class Excerpt(Ledgers):
    """The rows of an open view that pass a filter, by ledger. What outlives pruned rows stays."""

    def __init__(self, base: Ledgers, filters: Mapping[str, Filter]) -> None:
        super().__init__(base.folder, base.manifest, base.rules)
        self._base, self._filters = base, filters

    def scan(self, ledger: str) -> pl.LazyFrame:
        return self._kept(ledger, self._base.scan(ledger))

    def parts(self, ledger: str) -> Iterator[pl.LazyFrame]:
        return (self._kept(ledger, part) for part in self._base.parts(ledger))

    def slices(self, ledger: str) -> Slices:
        pruned = [] if self.summary(ledger) is None else [self.outliving(ledger)]
        return [*pruned, *self._unpruned_slices(ledger)]

    def gather(self, ledger: str, pick: Filter) -> pl.DataFrame:
        return self._base.gather(ledger, lambda rows: pick(self._kept(ledger, rows)))

    def summary(self, ledger: str) -> pl.LazyFrame | None:
        return self._base.summary(ledger)

    def present(self, aggregate: Aggregate) -> pl.LazyFrame:
        if aggregate.ledger not in self._filters:
            return self._base.present(aggregate)
        if aggregate.name not in self._reduced:
            pruned = self.of_pruned(aggregate)
            self._reduced[aggregate.name] = aggregate.over(
                self._unpruned_slices(aggregate.ledger),
                None if pruned is None else pruned.collect(),
            )
        return self._reduced[aggregate.name].lazy()

    def present_for(self, aggregate: Aggregate, names: Sequence[str]) -> pl.LazyFrame:
        narrow = About(self._base, aggregate.ledger, aggregate.key[0], names)
        return Excerpt(narrow, self._filters).present(aggregate)

    def _unpruned_slices(self, ledger: str) -> Slices:
        slices = self._base.slices(ledger)[self.summary(ledger) is not None :]
        return [self._kept(ledger, rows) for rows in slices]

    def _kept(self, ledger: str, rows: pl.LazyFrame) -> pl.LazyFrame:
        return self._filters[ledger](rows) if ledger in self._filters else rows


class About(Excerpt):
    """One ledger's rows about some names, in a column that all its aggregates group by."""

    def __init__(self, base: Ledgers, ledger: str, column: str, names: Sequence[str]) -> None:
        is_about = pl.col(column) == names[0] if len(names) == 1 else pl.col(column).is_in(names)
        super().__init__(base, {ledger: lambda rows: rows.filter(is_about)})

    def summary(self, ledger: str) -> pl.LazyFrame | None:
        summary = self._base.summary(ledger)
        return None if summary is None else self._kept(ledger, summary)

    def present(self, aggregate: Aggregate) -> pl.LazyFrame:
        return self._kept(aggregate.ledger, self._base.present(aggregate))
