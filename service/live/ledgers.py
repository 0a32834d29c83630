"""Views whose aggregates start from what earlier views left in memory."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from beliefwax.analytics.folding import sliced
from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.listing import File, Published
from beliefwax.connectors.store.folder import Manifest, Mark, StoreFolder
from beliefwax.schemas.rules import Rules
from beliefwax.service.live import index
from beliefwax.service.live.folder import LedgerFolder, Version, version_of
from beliefwax.service.live.index import Index

_SMALL_FILE = 8 << 20  # bytes; no larger one is published twice


class _Snapshot(NamedTuple):
    rows: Index | pl.DataFrame
    """An index, if the aggregate has a key."""
    mark: Mark


@dataclass
class _Held:
    lock: threading.Lock = field(default_factory=threading.Lock)
    latest: _Snapshot | None = None


class Memory:
    """What is remembered of a store under one manifest.

    Whatever rewrites or drops a row (prune, forget, a restore, `--fresh`) replaces the manifest
    too. So under one manifest rows are only added, and under the next nothing is remembered.
    """

    def __init__(self, manifest: Manifest, rules: Rules) -> None:
        self.manifest, self.rules = manifest, rules
        self.folders: dict[str, LedgerFolder] = {}
        self.aggregates: dict[str, _Held] = {}
        self.counts: dict[tuple[str, str], tuple[Version, int]] = {}
        """By ledger and writer, the last file that was counted while it could grow."""

    def merge(self, aggregate: Aggregate) -> None:
        """Merge an index's waiting rows. Queries go on meanwhile, and may add more."""
        held = self.aggregates.get(aggregate.name)
        if held is None or held.latest is None or not isinstance(old := held.latest.rows, Index):
            return
        if (merged := old.merged(aggregate)) is not old:
            with held.lock:
                if isinstance(now := held.latest.rows, Index) and now.parts is old.parts:
                    waiting = merged.waiting.vstack(now.waiting[old.waiting.height :])
                    held.latest = held.latest._replace(rows=replace(merged, waiting=waiting))


class LiveLedgers(Ledgers):
    def __init__(self, folder: StoreFolder, memory: Memory, rules: Rules) -> None:
        super().__init__(folder, memory.manifest, rules)
        self.memory = memory
        self._before_listing: dict[str, dict[str, _Snapshot | None]] = {}
        self._snapshots: dict[str, _Snapshot] = {}

    def __enter__(self) -> "LiveLedgers":
        super().__enter__()
        if self.manifest is not self.memory.manifest:  # pruned since this view was made
            self.memory = Memory(self.manifest, self.rules)
        return self

    def keep(self, aggregate: Aggregate) -> None:
        """Bring an aggregate up to date in memory."""
        self._snapshot(aggregate)

    def present(self, aggregate: Aggregate) -> pl.LazyFrame:
        if aggregate.name not in self._reduced:
            rows = self._snapshot(aggregate).rows
            whole = rows.rows(aggregate) if isinstance(rows, Index) else rows
            self._reduced[aggregate.name] = whole
        return self._reduced[aggregate.name].lazy()

    def present_for(self, aggregate: Aggregate, names: Sequence[str]) -> pl.LazyFrame:
        return self._index(aggregate).rows_for(aggregate, names).lazy()

    def names_in(self, aggregate: Aggregate, column: str) -> pl.LazyFrame:
        return self._index(aggregate).names(column).to_frame().lazy()

    def tail(self, ledger: str, file: File, start: int) -> pl.LazyFrame:
        """A growing file's footer costs more than its new rows, so one read counts them too."""
        rows = super().tail(ledger, file, start)
        if (version := _version(file)) is None or version[2] > _SMALL_FILE:
            return rows
        if self._ends_at(ledger, file, start):
            return self.empty(ledger)
        if (read := rows.collect(engine="in-memory")).height:
            self.memory.counts[ledger, file.name[:2]] = version, start + read.height
        return read.lazy()

    def rows_in(self, ledger: str, file: File) -> int:
        if (version := _version(file)) is None:
            return super().rows_in(ledger, file)
        counted = self.memory.counts.get((ledger, file.name[:2]))
        if counted is None or counted[0] != version:
            counted = version, super().rows_in(ledger, file)
            self.memory.counts[ledger, file.name[:2]] = counted
        return counted[1]

    def versions(self, ledger: str) -> list[tuple[str, Version | None]]:
        """Differs whenever the ledger does, and reads no file."""
        return [(file.name, _version(file)) for file in self._listing(ledger).newest.values()]

    def _index(self, aggregate: Aggregate) -> Index:
        rows = self._snapshot(aggregate).rows
        assert isinstance(rows, Index)
        return rows

    def _snapshot(self, aggregate: Aggregate) -> _Snapshot:
        if aggregate.name not in self._snapshots:
            held = self.memory.aggregates.setdefault(aggregate.name, _Held())
            with held.lock:
                self._listing(aggregate.ledger)
                earlier = self._before_listing[aggregate.ledger].get(aggregate.name)
                now = self._fold(aggregate, earlier) if earlier else self._first(aggregate)
                if held.latest is earlier:  # or else another view has seen further
                    held.latest = now
            self._snapshots[aggregate.name] = now
        return self._snapshots[aggregate.name]

    def _first(self, aggregate: Aggregate) -> _Snapshot:
        rows = self._catch_up(aggregate)
        indexed = Index.of(aggregate, rows) if aggregate.key else rows
        return _Snapshot(indexed, self.mark(aggregate.ledger))

    def _fold(self, aggregate: Aggregate, earlier: _Snapshot) -> _Snapshot:
        ledger, (rows, mark) = aggregate.ledger, earlier
        unread = [each for each in self.unread(ledger, mark) if not self._ends_at(ledger, *each)]
        if not unread:
            return earlier
        slices = sliced(self._scans_of(ledger, unread))
        if not isinstance(rows, Index):
            return _Snapshot(aggregate.over(slices, rows), self.mark(ledger))
        for new in slices:
            rows = rows.plus(index.reduce_few(aggregate, new))
            if rows.waiting.height > 8 * index.MERGE_FROM:  # sooner, if `Memory.merge` is called
                rows = rows.merged(aggregate)
        return _Snapshot(rows, self.mark(ledger))

    def _ends_at(self, ledger: str, file: File, rows: int) -> bool:
        """Whether that is known without a read."""
        return self.memory.counts.get((ledger, file.name[:2])) == (_version(file), rows)

    def _save(self, aggregate: Aggregate, frame: pl.DataFrame, mark: Mark) -> None:
        """Left to the flow. `forget` could not erase what a server wrote at the same moment."""

    def _published(self, ledger: str) -> Published:
        # Whatever is in memory before a listing cannot have seen rows that the listing lacks.
        held = self.memory.aggregates.copy()
        self._before_listing[ledger] = {name: each.latest for name, each in held.items()}
        if ledger not in self.memory.folders:
            self.memory.folders[ledger] = LedgerFolder(self.folder, ledger, self.manifest.pruned)
        return self.memory.folders[ledger].published()


def _version(file: File) -> Version | None:
    """None for one that can no longer grow."""
    return None if isinstance(file.source, Path) else version_of(os.fstat(file.source.fileno()))
