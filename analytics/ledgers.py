"""A store's ledgers as Polars frames, and reductions of them that need not scan history."""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl

from beliefwax.connectors.durable import replacing
from beliefwax.connectors.folder import Manifest, StoreFolder, may_grow
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.events import Instant
from beliefwax.schemas.rules import Rules

TIME = pl.Datetime("us", "UTC")

_POLARS_TYPES: dict[Any, pl.DataType] = {
    str: pl.String(),
    int: pl.Int64(),
    float: pl.Float64(),
    bool: pl.Boolean(),
    bytes: pl.Binary(),
    Instant: TIME,
    tuple[str, ...]: pl.List(pl.String),
}
_WORTH_SAVING = 100_000  # new rows
_MARK = "beliefwax.read"


@dataclass(frozen=True)
class Reduction:
    """A summary of a ledger, such as the last row by key or a sum by group.

    `reduce` must accept its own output stacked with new rows, in any order. It is saved under
    `name`, so give it a new name when its output changes.
    """

    name: str
    ledger: str
    reduce: Callable[[pl.LazyFrame], pl.LazyFrame]


def last_by(rows: pl.LazyFrame, *key: str) -> pl.LazyFrame:
    """The latest row about each key."""
    return rows.group_by(*key).agg(pl.all().max_by("seq"))


class _Mark(msgspec.Struct):
    """How far a saved reduction has read: each writer's newest file, and its rows then."""

    store: str
    newest: dict[str, tuple[str, int]]


class _File(NamedTuple):
    name: str
    source: Path | io.BufferedReader

    @property
    def writer(self) -> str:
        return self.name[:2]


class Ledgers:
    """One view of a store. Each ledger is listed once, so a view's answers agree."""

    def __init__(self, folder: StoreFolder, manifest: Manifest, rules: Rules) -> None:
        self.folder = folder
        self.rules = rules
        self.declared = ledgers(rules)
        self._store_id = manifest.id
        self._listings: dict[str, list[_File]] = {}
        self._reduced: dict[str, pl.DataFrame] = {}

    def __enter__(self) -> "Ledgers":
        return self

    def __exit__(self, *_: object) -> None:
        for files in self._listings.values():
            for file in files:
                if not isinstance(file.source, Path):
                    file.source.close()

    def scan(self, ledger: str) -> pl.LazyFrame:
        """Every published row."""
        return self._scan(ledger, self._files(ledger))

    def present(self, reduction: Reduction) -> pl.LazyFrame:
        """The reduction of the whole ledger: what was saved, with the rows published since."""
        if reduction.name not in self._reduced:
            self._reduced[reduction.name] = self._catch_up(reduction)
        return self._reduced[reduction.name].lazy()

    def _catch_up(self, reduction: Reduction) -> pl.DataFrame:
        path = self.folder.cache / f"{reduction.name}.parquet"
        saved, mark = self._load(path)  # before listing, so that it is not ahead of the list
        ledger, files = reduction.ledger, self._files(reduction.ledger)
        newest = {file.writer: file for file in files}
        now = {w: (file.name, _count(self._scan(ledger, [file]))) for w, file in newest.items()}
        if any(read > now.get(writer, ("", 0)) for writer, read in mark.items()):
            saved, mark = None, {}
        if saved is not None and mark == now:
            return saved
        unread = [file for file in files if file.name > mark.get(file.writer, ("", 0))[0]]
        parts = [self._scan(ledger, unread)] + [
            self._scan(ledger, [file]).slice(rows)
            for name, rows in mark.values()
            for file in files
            if file.name == name
        ]
        rows = pl.concat(parts)
        reduced = reduction.reduce(rows)
        if saved is not None:
            reduced = reduction.reduce(pl.concat([saved.lazy(), reduced]))
        frame = reduced.collect(engine="streaming")
        if _count(rows) >= _WORTH_SAVING:
            metadata = {_MARK: msgspec.json.encode(_Mark(self._store_id, now)).decode()}
            # A reader may have no right to write here; it only loses speed.
            with suppress(OSError, pl.exceptions.ComputeError), replacing(path) as scratch:
                frame.write_parquet(scratch, compression="lz4", metadata=metadata)
        return frame

    def _load(self, path: Path) -> tuple[pl.DataFrame | None, dict[str, tuple[str, int]]]:
        with suppress(OSError, KeyError, msgspec.DecodeError, pl.exceptions.PolarsError):
            content = path.read_bytes()
            text = pl.read_parquet_metadata(io.BytesIO(content))[_MARK]
            mark = msgspec.json.decode(text, type=_Mark)
            if mark.store == self._store_id:
                return pl.read_parquet(content), mark.newest
        return None, {}

    def _files(self, ledger: str) -> list[_File]:
        """A file that may be replaced by a longer one is held open, which pins this version."""
        if ledger not in self._listings:
            paths = self.folder.ledger_files(ledger)
            growing = may_grow(paths)
            self._listings[ledger] = [
                _File(path.name, path.open("rb") if path in growing else path.absolute())
                for path in paths
            ]
        return self._listings[ledger]

    def _scan(self, ledger: str, files: list[_File]) -> pl.LazyFrame:
        schema = {each.name: _POLARS_TYPES[each.type] for each in self.declared[ledger].columns}
        groups: list[list[Any]] = [
            [file.source for file in files if isinstance(file.source, Path) == is_path]
            for is_path in (True, False)
        ]
        scans = [
            pl.scan_parquet(sources, schema=schema, glob=False, hive_partitioning=False)
            for sources in groups
            if sources
        ]
        return pl.concat(scans) if scans else pl.LazyFrame(schema=schema)


def _count(rows: pl.LazyFrame) -> int:
    return int(rows.select(pl.len()).collect().item())
