"""`run --keep`: the leader prunes whole files while the flow goes on.

Saving the manifest is the commit. From then on no new reader sees the files, and they are deleted
once the earlier readers have ended.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

import polars as pl
import pyarrow.compute as pc
from msgspec.structs import replace

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.store import Store, open_ledgers
from beliefwax.connectors.store import locks
from beliefwax.connectors.store.checkpoint import LedgerFile, whole_file
from beliefwax.connectors.store.exports import is_exported, read_exports
from beliefwax.connectors.store.folder import Pruned, StoreFolder, may_grow, name_parts
from beliefwax.connectors.store.pruned import drop_expired, unviewed
from beliefwax.flows.background.caching import AggregateCache
from beliefwax.flows.process.gauges import Gauges
from beliefwax.flows.upkeep.prune_summaries import clock_of, next_generation
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import as_instant
from beliefwax.schemas.queen import QUEEN_LINES

GRACE_SECONDS = 600.0
"""The longest that a pruned file waits for its readers."""
_LAST_WAIT = 5.0
_PASSES = 20  # in one period


class _OldFile(NamedTuple):
    content: LedgerFile
    written: datetime
    newest: datetime | None
    """The latest time in it."""


class Retention:
    def __init__(self, folder: StoreFolder, seconds: float, no_restart: threading.Lock) -> None:
        self._folder = folder
        self._period = timedelta(seconds=seconds)
        self._no_restart = no_restart
        self._step = min(seconds / _PASSES, 3600)
        self._next_pass = 0.0
        self._grace_ends: float | None = time.monotonic() + GRACE_SECONDS  # for what a crash left
        self.every = min(max(self._step / 2, 0.1), 5)

    def poll(self, gauges: Gauges) -> None:
        with self._no_restart:
            if self._sweep(0) and time.monotonic() >= self._next_pass:
                self._next_pass = time.monotonic() + self._step
                if self._prune(is_over=False):
                    self._sweep(self.every)
                    AggregateCache(self._folder, is_endless=True).finish()

    def finish(self) -> None:
        if self._sweep(_LAST_WAIT) and self._prune(is_over=True):
            self._sweep(_LAST_WAIT)

    def _sweep(self, timeout: float) -> bool:
        """Whether no file is left from an earlier generation."""
        if self._grace_ends is not None:
            earlier = self._folder.existing_manifest().pruned.generation - 1
            with ExitStack() as held:
                is_free = held.enter_context(unviewed(self._folder, earlier, timeout))
                if (is_free or time.monotonic() > self._grace_ends) and self._rewriting(held):
                    drop_expired(self._folder)
                    self._grace_ends = None
        return self._grace_ends is None

    def _rewriting(self, held: ExitStack) -> bool:
        """False while a backup, replay or check is reading."""
        try:
            held.enter_context(locks.rewriting(self._folder))
        except BeliefwaxError:
            return False
        return True

    def _prune(self, *, is_over: bool) -> bool:
        before = datetime.now(UTC) - self._period
        with open_ledgers(Store(self._folder.path)) as view:
            old = {name: list(_old_files(view, name, before, is_over)) for name in view.declared}
            if not any(old.values()):
                return False
            counts = {name: sum(file.content.rows for file in own) for name, own in old.items()}
            readers = {name: partial(_rows, own) for name, own in old.items()}
            manifest = next_generation(view, before, counts, readers)
        manifest.pruned = _with_session_cut(_with_ends(manifest.pruned, old), old, before)
        self._grace_ends = time.monotonic() + GRACE_SECONDS
        with ExitStack() as held:
            if not self._rewriting(held):
                return False
            self._folder.save(manifest)
        for path in self._folder.cache.glob("*.parquet"):
            path.unlink(missing_ok=True)
        return True


def _old_files(view: Ledgers, ledger: str, before: datetime, is_over: bool) -> Iterator[_OldFile]:
    """None is taken ahead of one that may hold earlier rows about the same things."""
    folder, manifest, clock = view.folder, view.manifest, clock_of(view.declared[ledger])
    # A listing may miss a file that is published meanwhile, but not one older than it has seen.
    newest = {path.name[:2]: path.name for path in may_grow(folder.ledger_files(ledger))}
    paths = folder.ledger_files(ledger, manifest.pruned)
    exports, stopped = read_exports(folder), set[tuple[int, int]]()
    for path in sorted(paths, key=lambda path: name_parts(path.name)):
        run, writer, _ = name_parts(path.name)
        if run == 0 or any(earlier < run or own == writer for earlier, own in stopped):
            continue
        if is_over or run < manifest.runs or path.name < newest.get(path.name[:2], ""):
            content = whole_file(path)
            written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
            latest, is_dated = _latest_time(content, clock)
            is_old = written < before or (is_dated and latest is not None and latest < before)
            if is_old and is_exported(exports, ledger, path.name, content.rows):
                yield _OldFile(content, written, latest)
                continue
        stopped.add((run, writer))


def _latest_time(file: LedgerFile, clock: str | None) -> tuple[datetime | None, bool]:
    """And whether every row has a time."""
    columns = [batch[clock] for batch in file.batches([clock])] if clock else []
    times = filter(None, (pc.max(column).as_py() for column in columns))
    return max(times, default=None), not any(column.null_count for column in columns)


def _rows(files: list[_OldFile]) -> Iterator[pl.DataFrame]:
    return (pl.DataFrame(batch) for file in files for batch in file.content.batches())


def _with_ends(pruned: Pruned, old: dict[str, list[_OldFile]]) -> Pruned:
    ends = dict(pruned.ends)
    for ledger, files in old.items():
        for file, _, _ in files:
            ends[ledger] = ends.get(ledger, {}) | {file.name[:2]: (file.name, file.rows)}
    return replace(pruned, ends=ends)


def _with_session_cut(pruned: Pruned, old: dict[str, list[_OldFile]], before: datetime) -> Pruned:
    """The queen's state is cut at the time that its input had reached a period ago.

    By the wall clock alone, every session in a backlog would be pruned while it is being read.
    """
    arrivals, cut = list(pruned.arrivals), as_instant(before)
    if files := [(f.written, f.newest) for f in old[QUEEN_LINES.name] if f.newest]:
        written, newest = map(max, zip(*files, strict=True))
        arrivals.append((as_instant(written), as_instant(newest)))
    ripe = [min(newest, cut) for written, newest in arrivals if written < cut]
    return replace(
        pruned,
        sessions_before=max(filter(None, [pruned.sessions_before, *ripe]), default=None),
        arrivals=[arrival for arrival in arrivals if arrival[0] >= cut],
    )
