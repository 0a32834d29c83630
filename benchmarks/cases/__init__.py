"""Each case measures beliefwax away from the headline workload, and yields its findings."""

from collections.abc import Callable, Iterator

from benchmarks.bench import Bench
from benchmarks.cases import (
    embedded,
    explorer,
    live,
    producing,
    queries,
    retention,
    scaling,
    serving,
    tables,
    throughput,
    upkeep,
)
from benchmarks.findings import Finding

CASES: dict[str, Callable[[Bench], Iterator[Finding]]] = {
    "two-processes": scaling.two_processes,
    "long-backlog": throughput.long_backlog,
    "million-beliefs": throughput.million_beliefs,
    "hot-belief": throughput.hot_belief,
    "bad-records": throughput.bad_records,
    "wide-rules": throughput.wide_rules,
    "many-partitions": throughput.many_partitions,
    "formats": tables.formats,
    "flights": tables.flights,
    "queen": throughput.queen,
    "scenes": throughput.scenes,
    "vitals": throughput.vitals,
    "deltas": throughput.deltas,
    "steady": live.steady,
    "idle": live.idle,
    "serving": serving.serving,
    "explorer": explorer.views,
    "quiet-writes": upkeep.quiet_writes,
    "restart": upkeep.restart,
    "replay": upkeep.replay,
    "large-store": upkeep.large_store,
    "keep": retention.keep,
    "lockstep": embedded.lockstep,
    "producer": producing.typed_producer,
    "frames": producing.frames,
    "send": producing.send,
    "queries": queries.growth,
    "history": queries.history,
}
