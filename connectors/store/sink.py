"""The exactly-once Parquet sink.

Bytewax snapshots sources, then stateful steps, then sinks; only then is the epoch durable, and no
callback says so. A writer therefore stages files in `snapshot`, and publishes them when a source,
which is not polled again until the epoch is durable, sends `COMMITTED`. It never publishes in
`close`, which runs before the last commit and on errors too. What is left staged when a run ends
or dies is published by the leader, from the committed state.
"""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypedDict

from bytewax.outputs import StatefulSinkPartition

from beliefwax.connectors.store.durable import sync
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.connectors.store.staging import GrowingFile, Staged, publish
from beliefwax.schemas.events import Instant
from beliefwax.schemas.ledgers import PROGRESS, Ledger, ProgressRow
from beliefwax.schemas.messages import Counters, Rows, Signal
from beliefwax.schemas.tables import arrow_rows

_REASONS_KEPT = 100  # per checkpoint: reasons quote users' text, so they have no bound


class WriterState(TypedDict):
    rows: dict[str, int]
    staged: list[Staged]


@dataclass(frozen=True)
class Destination:
    folder: StoreFolder
    ledgers: Mapping[str, Ledger]
    run: int
    on_checkpoint: Callable[[float], None]
    """Told the seconds from the start of staging to the end of publishing."""


class LedgerWriter(StatefulSinkPartition[Rows | Counters | Signal, WriterState]):
    def __init__(self, destination: Destination, writer: int, state: WriterState | None) -> None:
        self._to = destination
        self._files = {
            name: GrowingFile(destination.folder, ledger, destination.run, writer)
            for name, ledger in destination.ledgers.items()
        }
        self._rows = Counter(state["rows"] if state else {})
        self._staged: list[Staged] = []  # the leader has published what `state` lists
        self._counters = Counters()
        self._staging_began: float | None = None

    def write_batch(self, values: list[Rows | Counters | Signal]) -> None:
        for value in values:
            if isinstance(value, Rows):
                self._write(value)
            elif isinstance(value, Counters):
                self._counters.add(value)
            elif value is Signal.COMMITTED and self._staging_began is not None:
                publish(self._to.folder, self._staged)
                self._to.on_checkpoint(time.monotonic() - self._staging_began)
                self._staged, self._staging_began = [], None

    def snapshot(self) -> WriterState:
        self._staging_began = time.monotonic()
        if progress := _progress_rows(self._counters, self._to.run):
            self._write(Rows(PROGRESS.name, arrow_rows(PROGRESS, progress)))
        self._counters = Counters()
        if staged := [each for file in self._files.values() if (each := file.stage())]:
            sync(self._to.folder.staging)
            self._staged += staged
        return {"rows": dict(self._rows), "staged": list(self._staged)}

    def _write(self, rows: Rows) -> None:
        self._files[rows.ledger].write(rows.batch)
        self._rows[rows.ledger] += rows.batch.num_rows


def _progress_rows(counters: Counters, run: int) -> list[ProgressRow]:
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
