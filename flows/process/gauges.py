"""A running flow's figures, for the progress display, the metrics and the health checks."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from beliefwax.schemas.messages import Counters, Origin


@dataclass
class Gauges:
    """One worker's figures since it started, or their sum. They run ahead of the checkpoints."""

    records: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By stream and outcome, `read` among them."""
    lag: dict[Origin, int] = field(default_factory=dict)
    keys: dict[tuple[str, int], int] = field(default_factory=dict)
    file_bytes: int = 0
    """The size of the files that this run has to read."""
    bytes_read: int = 0
    started: bool = False
    """The state is loaded, and the sources are being read."""
    checkpoint_at: float = field(default_factory=time.time)
    """When the last checkpoint became durable; before the first, when the worker started."""
    checkpoint_seconds: float = 0.0
    posted: int | None = None
    """The posts are published up to this position. None until the state is loaded."""
    broker_errors: int = 0
    broker_reachable: bool = True
    registry_reachable: bool = True
    restarts: int = 0

    def add(self, counters: Counters) -> None:
        for (stream, outcome, _), records in counters.counts.items():
            if outcome != "warning":
                self.records[stream, outcome] += records
        for origin, reading in counters.readings.items():
            self.records[origin.stream, "read"] += reading.records
            self.lag[origin] = reading.lag or 0
        self.keys.update(counters.keys)
        self.bytes_read += counters.bytes_read

    def checkpointed(self, seconds: float) -> None:
        self.checkpoint_at, self.checkpoint_seconds = time.time(), seconds

    def copy(self) -> "Gauges":
        """Safe while the flow's thread writes: each `dict` call is one step under the GIL."""
        records = Counter(dict(self.records))
        return replace(self, records=records, lag=dict(self.lag), keys=dict(self.keys))

    def total(self, outcome: str) -> int:
        return sum(records for (_, of), records in self.records.items() if of == outcome)


def summed(workers: Sequence[Gauges]) -> Gauges:
    posted = [worker.posted for worker in workers if worker.posted is not None]
    total = Gauges(started=True, posted=min(posted) if len(posted) == len(workers) else None)
    for worker in workers:
        total.records.update(worker.records)
        total.lag |= worker.lag
        total.keys |= worker.keys
        total.file_bytes = worker.file_bytes or total.file_bytes
        total.bytes_read += worker.bytes_read
        total.started &= worker.started
        total.checkpoint_at = min(total.checkpoint_at, worker.checkpoint_at)
        total.checkpoint_seconds = max(total.checkpoint_seconds, worker.checkpoint_seconds)
        total.broker_errors += worker.broker_errors
        total.broker_reachable &= worker.broker_reachable
        total.registry_reachable &= worker.registry_reachable
    return total


def why_unhealthy(gauges: Gauges, checkpoint_every: float, now: float) -> str | None:
    age = now - gauges.checkpoint_at
    return f"no checkpoint for {age:.0f} s" if age > 3 * checkpoint_every + 8 else None


def why_unready(gauges: Gauges, checkpoint_every: float, now: float) -> str | None:
    if not gauges.started:
        return "starting"
    if not gauges.broker_reachable:
        return "Kafka is not answering"
    if not gauges.registry_reachable:
        return "the schema registry is not answering"
    return why_unhealthy(gauges, checkpoint_every, now)
