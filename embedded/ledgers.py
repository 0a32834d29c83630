"""Ledgers that live in memory, for the results to read as they read a store's."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import pyarrow as pa

from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.connectors.store.folder import Manifest, StoreFolder
from beliefwax.schemas.rules import Rules

_SMALL_BATCHES = 64


@dataclass
class HeldRows:
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)
    waiting: defaultdict[str, list[pa.RecordBatch]] = field(
        default_factory=lambda: defaultdict(list)
    )
    aggregates: dict[str, tuple[pl.DataFrame, int]] = field(default_factory=dict)
    """By name, each with the count of rows that it has read."""
    summaries: dict[str, pl.DataFrame] = field(default_factory=dict)
    """What outlives the rows that were pruned from the store."""

    def add(self, ledger: str, batch: pa.RecordBatch) -> None:
        self.waiting[ledger].append(batch)
        if len(self.waiting[ledger]) >= _SMALL_BATCHES:  # each has a fixed cost, in memory too
            self.frame(ledger)

    def frame(self, ledger: str) -> pl.DataFrame | None:
        if batches := self.waiting.pop(ledger, None):
            new = pl.DataFrame(pa.concat_batches(batches))
            self.frames[ledger] = self.frames[ledger].extend(new) if ledger in self.frames else new
        return self.frames.get(ledger)


class MemoryLedgers(Ledgers):
    def __init__(self, held: HeldRows, manifest: Manifest, rules: Rules) -> None:
        super().__init__(StoreFolder(Path()), manifest, rules)
        self._held = held

    def __enter__(self) -> "MemoryLedgers":
        return self

    def summary(self, ledger: str) -> pl.LazyFrame | None:
        frame = self._held.summaries.get(ledger)
        return None if frame is None else frame.lazy()

    def scan(self, ledger: str) -> pl.LazyFrame:
        frame = self._held.frame(ledger)
        return self.empty(ledger) if frame is None else frame.lazy()

    def parts(self, ledger: str) -> Iterator[pl.LazyFrame]:
        yield self.scan(ledger)

    def present(self, aggregate: Aggregate) -> pl.LazyFrame:
        rows = self.scan(aggregate.ledger).collect()
        saved, read = self._held.aggregates.get(aggregate.name, (None, 0))
        if saved is None or read < len(rows):
            reduced = aggregate.reduce(rows[read:].lazy())
            if (earlier := self.of_pruned(aggregate) if saved is None else saved) is not None:
                reduced = aggregate.reduce(pl.concat([earlier.lazy(), reduced]))
            saved = reduced.collect()
            self._held.aggregates[aggregate.name] = saved, len(rows)
        return saved.lazy()
