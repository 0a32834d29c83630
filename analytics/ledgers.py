"""A store's ledgers as Polars frames, and aggregates of them that need not scan history."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import polars as pl

from beliefwax.analytics.cache import CacheFile
from beliefwax.analytics.folding import Slices, count_rows, fold, sliced
from beliefwax.analytics.listing import File, Listing, Published, by_writer
from beliefwax.analytics.summary import as_time
from beliefwax.connectors.store.folder import Manifest, Mark, StoreFolder
from beliefwax.connectors.store.pruned import viewing
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import Instant
from beliefwax.schemas.ledgers import Json
from beliefwax.schemas.rules import Rules

TIME = pl.Datetime("us", "UTC")

_POLARS_TYPES: dict[Any, pl.DataType] = {
    str: pl.String(),
    Json: pl.String(),
    int: pl.Int64(),
    float: pl.Float64(),
    bool: pl.Boolean(),
    bytes: pl.Binary(),
    Instant: TIME,
    tuple[str, ...]: pl.List(pl.String),
}
_WORTH_SAVING = 100_000  # new rows
_MOST_FOOTER_BYTES = 64 << 20  # about 25,000 row groups, which take some seconds to read
_FILES_AT_ONCE = 32


@dataclass(frozen=True)
class Aggregate:
    """A summary of a ledger, such as the last row by key or a sum by group.

    `reduce` must accept its own output stacked with new rows, in any order. It is saved under
    `name`, so give it a new name when its output changes.
    """

    name: str
    ledger: str
    reduce: Callable[[pl.LazyFrame], pl.LazyFrame]
    resume: Callable[[pl.LazyFrame], pl.LazyFrame] | None = None
    """Gives its value from the ledger's `Summary`, if `reduce` over those rows would not."""
    key: tuple[str, ...] = ()
    """Columns within whose values it reduces, if it does. A server indexes it by the first."""
    reduce_few: Callable[[pl.LazyFrame], pl.LazyFrame] | None = None
    """`reduce` as one plan, if that runs a pass of its own, which a few rows do not repay."""
    reduce_many: Callable[[Slices], pl.DataFrame] | None = None
    """`reduce` of all these together, if it has a cheaper way than to fold them."""

    def over(self, slices: Slices, earlier: pl.DataFrame | None = None) -> pl.DataFrame:
        """Its value for these rows of the ledger, and those behind an earlier value."""
        before = [] if earlier is None else [earlier.lazy()]
        if self.reduce_many is not None:
            return self.reduce_many([*sliced(before), *slices])
        return fold(chain(before, map(self.reduce, slices)), self.reduce)


def last_by(rows: pl.LazyFrame, *key: str) -> pl.LazyFrame:
    """The latest row about each key."""
    return rows.group_by(*key).agg(pl.all().max_by("seq"))


class Ledgers:
    """One view of a store. Each ledger is listed once, so a view's answers agree."""

    def __init__(self, folder: StoreFolder, manifest: Manifest, rules: Rules) -> None:
        self.folder = folder
        self.rules = rules
        self.declared = ledgers(rules)
        self.manifest = manifest
        self._listings: dict[str, Listing] = {}
        self._reduced: dict[str, pl.DataFrame] = {}
        self._held_open = ExitStack()

    def __enter__(self) -> "Ledgers":
        self.manifest = self._held_open.enter_context(viewing(self.folder, self.manifest))
        return self

    def __exit__(self, *_: object) -> None:
        self._held_open.close()

    @property
    def cut(self) -> datetime | None:
        """History before this time was pruned."""
        before = self.manifest.pruned.before
        return None if before is None else as_time(before)

    def scan(self, ledger: str) -> pl.LazyFrame:
        """Every published row."""
        return self._scan(ledger, self._listing(ledger).files())

    def empty(self, ledger: str) -> pl.LazyFrame:
        return self._scan(ledger, [])

    def summary(self, ledger: str) -> pl.LazyFrame | None:
        """What outlives the ledger's pruned rows, if it has lost any."""
        if (name := self.manifest.pruned.summaries.get(ledger)) is None:
            return None
        if not (path := self.folder.pruned / name).exists():
            raise BeliefwaxError(f"{path} is missing; restore it from a backup")
        return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)

    def outliving(self, ledger: str) -> pl.LazyFrame:
        """The summary in the ledger's columns."""
        empty, summary = self.empty(ledger), self.summary(ledger)
        if summary is None:
            return empty
        has = summary.collect_schema()
        return summary.select(
            name if name in has else pl.lit(None, dtype).alias(name)
            for name, dtype in empty.collect_schema().items()
        )

    def whole(self, ledger: str) -> pl.LazyFrame:
        """Every published row, after those that stand for the pruned ones."""
        if self.summary(ledger) is None:
            return self.scan(ledger)
        return pl.concat([self.outliving(ledger), self.scan(ledger)])

    def parts(self, ledger: str) -> Iterator[pl.LazyFrame]:
        """A few files at a time. One scan would hold every file's footer, which may be large."""
        return self._parts(ledger, self._listing(ledger).files())

    def slices(self, ledger: str) -> Slices:
        """`whole`, a bounded number of rows at a time, and nearly in the order of their writing."""
        pruned = [] if self.summary(ledger) is None else [self.outliving(ledger)]
        return sliced([*pruned, *self.parts(ledger)])

    def gather(self, ledger: str, pick: Callable[[pl.LazyFrame], pl.LazyFrame]) -> pl.DataFrame:
        """The rows that `pick` takes from a ledger, read a few files at a time."""
        if self._listing(ledger).footer_bytes() > _MOST_FOOTER_BYTES:
            raise BeliefwaxError(
                f"{self.folder.tables / ledger}: its files have too many small row groups to "
                f"search (the limit is {_MOST_FOOTER_BYTES >> 20} MB of footers); stop the run, "
                "and merge them with `beliefwax prune --before 1990-01-01`, which deletes no row"
            )
        return pl.concat(pick(part).collect().rechunk() for part in self.parts(ledger))

    def of_pruned(self, aggregate: Aggregate) -> pl.LazyFrame | None:
        """The aggregate of the pruned rows, if there are any."""
        if (summary := self.summary(aggregate.ledger)) is None:
            return None
        if aggregate.resume is not None:
            return aggregate.resume(summary)
        return aggregate.reduce(self.outliving(aggregate.ledger))

    def changed(self, aggregate: Aggregate, mark: Mark) -> pl.LazyFrame:
        """The aggregate of the rows after `mark`; of all rows, if some of those may be pruned."""
        ends = self.manifest.pruned.ends.get(aggregate.ledger, {})
        if not mark or any(end > mark.get(writer, ("", 0)) for writer, end in ends.items()):
            return self.present(aggregate)
        return aggregate.reduce(self.since(aggregate.ledger, mark))

    def present(self, aggregate: Aggregate) -> pl.LazyFrame:
        """The aggregate of the whole ledger: what was saved, with the rows published since."""
        if aggregate.name not in self._reduced:
            self._reduced[aggregate.name] = self._catch_up(aggregate)
        return self._reduced[aggregate.name].lazy()

    def release(self, aggregate: Aggregate) -> None:
        """Stop keeping what `present` gave."""
        self._reduced.pop(aggregate.name, None)

    def present_for(self, aggregate: Aggregate, names: Sequence[str]) -> pl.LazyFrame:
        """`present`, for these values of the first of the aggregate's `key`."""
        return self.present(aggregate).filter(pl.col(aggregate.key[0]).is_in(list(names)))

    def names_in(self, aggregate: Aggregate, column: str) -> pl.LazyFrame:
        """Every value of a column of the aggregate's `key`, perhaps with repeats."""
        return self.present(aggregate).select(column)

    def refresh(self, aggregate: Aggregate) -> None:
        """Save the aggregate anew, if enough rows have come since it was last saved."""
        mark = self._cache(aggregate).mark()
        if count_rows(self.since(aggregate.ledger, mark)) >= _WORTH_SAVING:
            self._catch_up(aggregate)

    def mark(self, ledger: str) -> Mark:
        """The end of the ledger, as this view sees it."""
        newest = self._listing(ledger).newest
        ends = {writer: (file.name, self.rows_in(ledger, file)) for writer, file in newest.items()}
        pruned = self.manifest.pruned.ends.get(ledger, {})
        return ends | {w: max(end, ends.get(w, end)) for w, end in pruned.items()}

    def since(self, ledger: str, mark: Mark) -> pl.LazyFrame:
        """The rows that were published after `mark`. Files only grow at their ends."""
        return pl.concat(self._scans_of(ledger, self.unread(ledger, mark)))

    def unread(self, ledger: str, mark: Mark) -> list[tuple[File, int]]:
        """The files that may have rows after `mark`, each with the number of its rows before it."""
        return self._listing(ledger).unread(mark)

    def tail(self, ledger: str, file: File, start: int) -> pl.LazyFrame:
        """One file's rows from `start` on."""
        rows = self._scan(ledger, [file])
        return rows.slice(start) if start else rows

    def rows_in(self, ledger: str, file: File) -> int:
        return count_rows(self._scan(ledger, [file]))

    def _catch_up(self, aggregate: Aggregate) -> pl.DataFrame:
        saved, mark = self._cache(aggregate).load()
        now = self.mark(aggregate.ledger)
        if any(read > now.get(writer, ("", 0)) for writer, read in mark.items()):
            saved, mark = None, {}  # saved by a later view, or before a restore from backup
        if saved is not None and mark == now:
            return saved
        slices = sliced(self._scans_of(aggregate.ledger, self.unread(aggregate.ledger, mark)))
        if saved is None and (pruned := self.of_pruned(aggregate)) is not None:
            saved = pruned.collect()
        frame = aggregate.over(slices, saved)
        if sum(map(count_rows, slices)) >= _WORTH_SAVING:
            self._save(aggregate, frame, now)
        return frame

    def _scans_of(self, ledger: str, unread: list[tuple[File, int]]) -> list[pl.LazyFrame]:
        parts = [self.tail(ledger, file, read) for file, read in unread if read]
        if (whole := [file for file, read in unread if not read]) or not parts:
            parts += self._parts(ledger, whole)
        return parts

    def _save(self, aggregate: Aggregate, frame: pl.DataFrame, mark: Mark) -> None:
        self._cache(aggregate).save(frame, mark)

    def _cache(self, aggregate: Aggregate) -> CacheFile:
        return CacheFile(self.folder, self.manifest, aggregate.name)

    def _listing(self, ledger: str) -> Listing:
        if ledger not in self._listings:
            self._listings[ledger] = Listing(self._published(ledger), self._held_open)
        return self._listings[ledger]

    def _published(self, ledger: str) -> Published:
        return by_writer(self.folder.ledger_files(ledger, self.manifest.pruned))

    def _parts(self, ledger: str, files: list[File]) -> Iterator[pl.LazyFrame]:
        """Run by run, since a shard keeps its writer only for a run."""
        if not files:
            yield self.empty(ledger)
        by_run = sorted(files, key=lambda file: (file.name[3:9], file.name))
        for _, group in groupby(by_run, lambda file: isinstance(file.source, Path)):
            alike = list(group)  # one plain scan takes paths or open files, and not both
            for at in range(0, len(alike), _FILES_AT_ONCE):
                yield self._scan(ledger, alike[at : at + _FILES_AT_ONCE])

    def _scan(self, ledger: str, files: list[File]) -> pl.LazyFrame:
        schema = {each.name: _POLARS_TYPES[each.type] for each in self.declared[ledger].columns}
        groups: list[list[Any]] = [
            [file.source for file in files if isinstance(file.source, Path) == is_path]
            for is_path in (True, False)
        ]
        # The files of an earlier format lack some columns, until a run upgrades them.
        scans = [
            pl.scan_parquet(
                sources,
                schema=schema,
                glob=False,
                hive_partitioning=False,
                missing_columns="insert",
            )
            for sources in groups
            if sources
        ]
        return pl.concat(scans) if scans else pl.LazyFrame(schema=schema)
