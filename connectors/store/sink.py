"""The exactly-once Parquet sink. `LedgerWriter._commit` gives the order that it rests on."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, NotRequired, TypedDict

from bytewax.outputs import StatefulSinkPartition

from beliefwax.connectors.store.durable import sync
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.connectors.store.staging import GrowingFile, Staged, publish
from beliefwax.schemas.events import Instant
from beliefwax.schemas.forgetting.eraser import Eraser
from beliefwax.schemas.ledgers import DEAD_LETTERS, PROGRESS, Ledger, ProgressRow
from beliefwax.schemas.messages import Counters, Rows, Signal
from beliefwax.schemas.tables import arrow_rows

_REASONS_KEPT = 100  # per checkpoint: reasons quote users' text, so they have no bound


class WriterState(TypedDict):
    rows: dict[str, int]
    staged: list[Staged]
    run: NotRequired[int]
    ends: NotRequired[dict[str, tuple[str, int]]]
    """By ledger, the last file that this run has staged, and its rows. Format 1 has neither."""


class PostsCommitted(NamedTuple):
    """Follows COMMITTED, so a writer that gets it has published its rows of these posts."""

    position: int


Written = Rows | Counters | Signal | PostsCommitted


@dataclass(frozen=True)
class Destination:
    folder: StoreFolder
    ledgers: Mapping[str, Ledger]
    run: int
    on_checkpoint: Callable[[float], None]
    """Told the seconds from the start of staging to the end of publishing."""
    eraser: Eraser | None = None
    file_seconds: float = math.inf
    """How long one file may grow."""
    on_posts_published: Callable[[int], None] = lambda position: None


class LedgerWriter(StatefulSinkPartition[Written, WriterState]):
    def __init__(self, destination: Destination, writer: int, state: WriterState | None) -> None:
        self._to = destination
        self._files = {
            name: GrowingFile(
                destination.folder, ledger, destination.run, writer, destination.file_seconds
            )
            for name, ledger in destination.ledgers.items()
        }
        self._rows = Counter(state["rows"] if state else {})
        self._counters = Counters()
        self._commits: list[Iterator[list[Staged]]] = []  # those that wait at their third step
        self._staged: list[Staged] = []  # the leader has published what `state` lists

    def write_batch(self, values: list[Written]) -> None:
        for value in values:
            if isinstance(value, Rows):
                self._write(value)
            elif isinstance(value, Counters):
                self._counters.add(value)
            elif isinstance(value, PostsCommitted):
                self._to.on_posts_published(value.position)
            elif value is Signal.COMMITTED:
                for commit in self._commits:
                    next(commit, None)
                self._commits, self._staged = [], []

    def snapshot(self) -> WriterState:
        self._commits.append(self._commit())
        self._staged += next(self._commits[-1])
        ends = {name: file.end for name, file in self._files.items() if file.end}
        return {
            "rows": dict(self._rows),
            "staged": list(self._staged),
            "run": self._to.run,
            "ends": ends,
        }

    def _commit(self) -> Iterator[list[Staged]]:
        """One checkpoint, from this writer's side. It pauses once, while Bytewax commits."""
        began = time.monotonic()

        # 1. Bytewax has taken the snapshots of the sources, and then of the shards. So every row
        #    of the epoch is here, and only its counts remain to be written.
        if progress := progress_rows(self._counters, self._to.run):
            self._write(Rows(PROGRESS.name, arrow_rows(PROGRESS, progress)))
        self._counters = Counters()

        # 2. Stage: make the files durable where no reader looks.
        if staged := [each for file in self._files.values() if (each := file.stage())]:
            sync(self._to.folder.staging)

        # 3. Commit: Bytewax saves their names with the other snapshots. No callback says when that
        #    is durable, but no source is polled until then, and its next batch sends COMMITTED.
        yield staged

        # 4. Publish. If the run dies or ends first, the leader does it, from the saved names. It
        #    is never done in `close`, which runs before the last commit, and on errors too.
        publish(self._to.folder, staged)
        self._to.on_checkpoint(time.monotonic() - began)

    def _write(self, rows: Rows) -> None:
        batch, eraser = rows.batch, self._to.eraser
        if eraser is not None and rows.ledger in (DEAD_LETTERS.name, PROGRESS.name):
            batch = eraser.mentions.rows(eraser.others(batch)[0])  # no model has seen these rows
        self._files[rows.ledger].write(batch)
        self._rows[rows.ledger] += rows.batch.num_rows


def progress_rows(counters: Counters, run: int) -> list[ProgressRow]:
    now = Instant(time.time_ns() // 1000)
    counts: Counter[tuple[str, str, str | None]] = Counter()
    for rank, ((stream, outcome, reason), records) in enumerate(counters.counts.most_common()):
        is_rare = rank >= _REASONS_KEPT and reason is not None and outcome != "warning"
        counts[stream, outcome, "other reasons" if is_rare else reason] += records
    return [
        ProgressRow(run, now, stream, "read", records, None, source, partition, offset, lag)
        for (stream, source, partition), (records, offset, lag) in counters.readings.items()
    ] + [
        ProgressRow(run, now, stream, outcome, records, reason)
        for (stream, outcome, reason), records in counts.items()
    ]
