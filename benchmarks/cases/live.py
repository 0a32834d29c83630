"""A flow that keeps running: at a low rate, and at rest."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.bench import Bench, counts
from benchmarks.findings import Finding
from benchmarks.measuring import Job, running
from benchmarks.workloads import DELTAS, QUEEN, SCENES, USUAL, VITALS, Workload
from deploy.local.broker import HOST, free_ports

CHECKPOINT_SECONDS = 5
EVENTS_A_SECOND = 1000
WATCH_SECONDS = 30


def steady(bench: Bench) -> Iterator[Finding]:
    """The nth row to become visible is set against the nth episode sent."""
    prefix, store = bench.empty_topics("episodes"), bench.folder("store")
    records = list(USUAL.records(bench.sized(WATCH_SECONDS * EVENTS_A_SECOND)))
    producer = bench.producer()
    sent_at: list[float] = []
    seen_at: list[float] = []

    def send_and_look() -> bool:
        due = int((time.monotonic() - started) * EVENTS_A_SECOND)
        for stream, key, value in records[len(sent_at) : due]:
            producer.produce(prefix + stream, value, key)
            sent_at.append(time.monotonic())
        seen_at.extend([time.monotonic()] * (_visible_rows(store) - len(seen_at)))
        return len(sent_at) == len(records)

    with ready_flow(bench, prefix, store) as flow:
        started, cpu = time.monotonic(), flow.cpu_seconds()
        flow.wait_until(send_and_look, "every episode is sent")
        load = (flow.cpu_seconds() - cpu) / (time.monotonic() - started)
        flow.wait_until(lambda: send_and_look() and len(seen_at) == len(records), "all rows show")
    delay = float(np.percentile(np.subtract(seen_at, sent_at), 99))
    yield Finding("CPU", 100 * load, "% of a core", "under", 25)
    yield Finding("99% of rows visible within", delay, "s", "at most", CHECKPOINT_SECONDS + 1)


def idle(bench: Bench) -> Iterator[Finding]:
    workloads: list[Workload] = [USUAL, QUEEN, SCENES, VITALS, DELTAS]
    prefix = bench.empty_topics(*(stream for each in workloads for stream in each.streams))
    records = [record for each in workloads for record in each.records(10_000)]
    bench.send(prefix, records)
    store = bench.folder("store")
    with ready_flow(bench, prefix, store) as flow:
        flow.wait_until(lambda: counts(store)["read"] == len(records), "all events are read")
        time.sleep(CHECKPOINT_SECONDS)
        seconds = WATCH_SECONDS * bench.scale
        cpu, size = flow.cpu_seconds(), _bytes_in(store)
        time.sleep(seconds)
        load = (flow.cpu_seconds() - cpu) / seconds
        yield Finding("CPU", 100 * load, "% of a core", "under", 5)
        yield Finding("growth while SQLite's log fills", _bytes_in(store) - size, "bytes")
    # SQLite starts its write-ahead log again at 4 MB. Quick checkpoints get there in seconds.
    with ready_flow(bench, prefix, store, "--checkpoint-every", "0.1"):
        time.sleep(WATCH_SECONDS / 2)
        size = _bytes_in(store)
        time.sleep(WATCH_SECONDS / 2)
        yield Finding("growth after that", _bytes_in(store) - size, "bytes", "at most", 0)


@contextmanager
def ready_flow(bench: Bench, prefix: str, store: Path, *flags: str) -> Iterator[Job]:
    [port] = free_ports(1)
    command = bench.run_command(prefix, store, "--metrics-address", f"{HOST}:{port}", *flags)
    with running(command) as flow:
        flow.wait_until(lambda: _is_ready(port), "/readyz answers")
        yield flow


def _is_ready(port: int) -> bool:
    connection = HTTPConnection(HOST, port, timeout=30)
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()


def _visible_rows(store: Path) -> int:
    """As an outside reader counts them; nothing, if it met a file as it was being replaced."""
    files = (store / "tables" / "belief_updates").glob("*.parquet")
    try:
        return sum(pq.read_metadata(file).num_rows for file in files)
    except (OSError, pa.ArrowInvalid):
        return 0


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
