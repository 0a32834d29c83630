"""What a store costs to keep: writes at a low rate, a restart after them, replay and backup."""

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import psutil

from benchmarks.bench import BELIEFWAX, Bench
from benchmarks.cases.live import CHECKPOINT_SECONDS, ready_flow
from benchmarks.cases.tables import drain_file, file_entrant
from benchmarks.findings import Finding
from benchmarks.measuring import MEGABYTE, Drain, Entrant, measure, race
from benchmarks.workloads import DELTAS, QUEEN, SCENES, VITALS, Episodes, Record, Workload, million

EVENTS_A_SECOND = 20
HOUR = 3600 // CHECKPOINT_SECONDS
"""In checkpoints."""
_FASTER = 25  # than real time, with as many events to each checkpoint
_GROWING_FILE = 128  # checkpoints, after which a ledger starts a new file


def quiet_writes(bench: Bench) -> Iterator[Finding]:
    """Bytes that reach the disk, over the whole life of a growing ledger file."""
    beliefs = Episodes("half-million", agents=bench.sized(50_000))
    workloads: dict[Workload, int] = {
        beliefs: 500_000,
        QUEEN: 500_000,
        SCENES: 500_000,
        VITALS: 500_000,
        DELTAS: 100_000,
    }
    for workload, count in workloads.items():
        _, written = _trickle(bench, workload, bench.sized(count), _GROWING_FILE)
        rate = written / MEGABYTE / (_GROWING_FILE * CHECKPOINT_SECONDS)
        yield Finding(
            f"written for {', '.join(workload.streams)}", rate, "MB a second", "under", 0.5
        )


def restart(bench: Bench) -> Iterator[Finding]:
    """At a million beliefs, after an hour's worth of quiet checkpoints."""
    prefix, _ = _trickle(bench, million(bench.scale), bench.sized(1_000_000), bench.sized(HOUR))
    started = time.monotonic()
    with ready_flow(bench, prefix, bench.store):
        yield Finding("reading again within", time.monotonic() - started, "s", "at most", 5)


def _trickle(bench: Bench, workload: Workload, count: int, checkpoints: int) -> tuple[str, int]:
    """Fill a store, and then feed it slowly. Gives the topics' prefix, and the bytes written."""
    each = EVENTS_A_SECOND * CHECKPOINT_SECONDS
    records: Iterator[Record] = iter(workload.records(count + each * checkpoints))
    prefix, store = bench.empty_topics(*workload.streams), bench.folder("store")
    bench.send(prefix, islice(records, count))
    measure(bench.run_command(prefix, store, "--until-caught-up"))
    interval, producer = CHECKPOINT_SECONDS / _FASTER, bench.producer()
    with ready_flow(bench, prefix, store, "--checkpoint-every", str(interval)) as flow:
        process, began = psutil.Process(flow.process.pid), time.monotonic()
        before = process.io_counters().write_bytes
        for number, (stream, key, value) in enumerate(records):
            time.sleep(max(0, began + number * interval / each - time.monotonic()))
            producer.produce(prefix + stream, value, key)
        producer.flush()
        time.sleep(1)
        return prefix, process.io_counters().write_bytes - before


def replay(bench: Bench) -> Iterator[Finding]:
    def drain(count: int) -> Drain:
        drain_file(bench, "parquet", count)
        return _on_the_store(bench, "replay", "--to", bench.folder("copy"))

    parquet = file_entrant(bench, "parquet")
    run, again = race(
        {"parquet": parquet, "replay": Entrant(drain, parquet.small)}, bench.rounds
    ).values()
    yield Finding("rate against a run from Parquet", again.rate / run.rate, "times", "at least", 1)


def large_store(bench: Bench) -> Iterator[Finding]:
    """At 10 million episodes, on both cores."""
    drain_file(bench, "parquet", bench.sized(10_000_000))
    calls: list[tuple[str | Path, ...]] = [
        ("backup", "--to", bench.folder("copy")),
        ("verify",),
        ("forget", "--agent", "agent:17"),
        ("prune", "--before", "1s"),
    ]
    for call in calls:
        done = _on_the_store(bench, *call, on_both_cores=True)
        yield Finding(f"{call[0]}: time", done.seconds, "s")
        yield Finding(f"{call[0]}: peak memory", done.peak_mb, "MB", "under", 1000)


def _on_the_store(bench: Bench, *call: str | Path, on_both_cores: bool = False) -> Drain:
    command = [BELIEFWAX, *call, "--store", bench.store]
    return measure(command, core=None) if on_both_cores else measure(command)
