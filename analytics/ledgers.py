"""A store's ledgers as Polars frames, and aggregates of them that need not scan history."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from beliefwax.analytics.listing import File, Listing, Published, by_writer
from beliefwax.analytics.summary import as_time
from beliefwax.connectors.store.durable import replacing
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
_GROUP_BYTES = 16 * 1024 * 1024  # the writer holds several copies of a group
_MOST_FOOTER_BYTES = 64 << 20  # about 25,000 row groups, which take some seconds to read
_FILES_AT_ONCE = 32
_MARK = "beliefwax.read"
_UNREADABLE = (OSError, KeyError, msgspec.DecodeError, pl.exceptions.PolarsError)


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
        return pl.concat([empty, summary], how="diagonal").select(empty.collect_schema().names())

    def whole(self, ledger: str) -> pl.LazyFrame:
        """Every published row, after those that stand for the pruned ones."""
        if self.summary(ledger) is None:
            return self.scan(ledger)
        return pl.concat([self.outliving(ledger), self.scan(ledger)])

    def parts(self, ledger: str) -> Iterator[pl.LazyFrame]:
        """One scan would hold every file's footer, which is megabytes if row groups are small."""
        files = self._listing(ledger).files()
        for at in range(0, len(files) or 1, _FILES_AT_ONCE):
            yield self._scan(ledger, files[at : at + _FILES_AT_ONCE])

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

    def present_for(self, aggregate: Aggregate, names: Sequence[str]) -> pl.LazyFrame:
        """`present`, for these values of the first of the aggregate's `key`."""
        return self.present(aggregate).filter(pl.col(aggregate.key[0]).is_in(list(names)))

    def names_in(self, aggregate: Aggregate, column: str) -> pl.LazyFrame:
        """Every value of a column of the aggregate's `key`, perhaps with repeats."""
        return self.present(aggregate).select(column)

    def refresh(self, aggregate: Aggregate) -> None:
        """Save the aggregate anew, if enough rows have come since it was last saved."""
        mark: Mark = {}
        with suppress(*_UNREADABLE), self._path(aggregate).open("rb") as file:
            mark = self._saved_mark(file)
        if _count(self.since(aggregate.ledger, mark)) >= _WORTH_SAVING:
            self._catch_up(aggregate)

    def mark(self, ledger: str) -> Mark:
        """The end of the ledger, as this view sees it."""
        newest = self._listing(ledger).newest
        ends = {writer: (file.name, self.rows_in(ledger, file)) for writer, file in newest.items()}
        pruned = self.manifest.pruned.ends.get(ledger, {})
        return ends | {w: max(end, ends.get(w, end)) for w, end in pruned.items()}

    def since(self, ledger: str, mark: Mark) -> pl.LazyFrame:
        """The rows that were published after `mark`. Files only grow at their ends."""
        unread = self.unread(ledger, mark)
        newest = self._listing(ledger).newest.values()
        parts = [self.tail(ledger, file, read) for file, read in unread if read or file in newest]
        if whole := [file for file, read in unread if not (read or file in newest)]:
            parts.insert(0, self._scan(ledger, whole))
        return pl.concat(parts) if parts else self.empty(ledger)

    def unread(self, ledger: str, mark: Mark) -> list[tuple[File, int]]:
        """The files that may have rows after `mark`, each with the number of its rows before it."""
        return self._listing(ledger).unread(mark)

    def tail(self, ledger: str, file: File, start: int) -> pl.LazyFrame:
        """One file's rows from `start` on."""
        rows = self._scan(ledger, [file])
        return rows.slice(start) if start else rows

    def rows_in(self, ledger: str, file: File) -> int:
        return _count(self._scan(ledger, [file]))

    def _catch_up(self, aggregate: Aggregate) -> pl.DataFrame:
        saved, mark = self._load(aggregate)
        now = self.mark(aggregate.ledger)
        if any(read > now.get(writer, ("", 0)) for writer, read in mark.items()):
            saved, mark = None, {}  # saved by a later view, or before a restore from backup
        if saved is not None and mark == now:
            return saved
        rows = self.since(aggregate.ledger, mark)
        reduced = aggregate.reduce(rows)
        if (earlier := self.of_pruned(aggregate) if saved is None else saved) is not None:
            reduced = aggregate.reduce(pl.concat([earlier.lazy(), reduced]))
        frame = reduced.collect(engine="streaming")
        if _count(rows) >= _WORTH_SAVING:
            metadata = {_MARK: msgspec.json.encode((self._generation, now)).decode()}
            path = self._path(aggregate)
            group_rows = int(_GROUP_BYTES * frame.height // (frame.estimated_size() + 1)) + 1
            # A reader may have no right to write here; it only loses speed.
            with suppress(OSError, pl.exceptions.ComputeError), replacing(path) as scratch:
                frame.write_parquet(
                    scratch, compression="lz4", row_group_size=group_rows, metadata=metadata
                )
        return frame

    def _load(self, aggregate: Aggregate) -> tuple[pl.DataFrame | None, Mark]:
        """From one open file, so that the rows and the mark agree even if it is replaced."""
        with suppress(*_UNREADABLE), self._path(aggregate).open("rb") as file:
            if mark := self._saved_mark(file):
                file.seek(0)
                return pl.read_parquet(file), mark
        return None, {}

    def _saved_mark(self, file: io.BufferedReader) -> Mark:
        """How far a saved aggregate has read; nowhere, if it is of another generation."""
        text = pl.read_parquet_metadata(file)[_MARK]
        store, mark = msgspec.json.decode(text, type=tuple[str, Mark])
        return mark if store == self._generation else {}

    @property
    def _generation(self) -> str:
        return f"{self.manifest.id}-{self.manifest.pruned.generation}"

    def _path(self, aggregate: Aggregate) -> Path:
        return self.folder.cache / f"{aggregate.name}.parquet"

    def _listing(self, ledger: str) -> Listing:
        if ledger not in self._listings:
            self._listings[ledger] = Listing(self._published(ledger), self._held_open)
        return self._listings[ledger]

    def _published(self, ledger: str) -> Published:
        return by_writer(self.folder.ledger_files(ledger, self.manifest.pruned))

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


def _count(rows: pl.LazyFrame) -> int:
    return int(rows.select(pl.len()).collect().item())
