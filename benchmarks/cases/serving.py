"""A default `serve` that holds a million beliefs. It shares the machine with its clients."""

import random
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import msgspec
import numpy as np

from benchmarks.bench import BELIEFWAX, Bench, check_counts, output_of
from benchmarks.findings import Finding
from benchmarks.measuring import BenchmarkError, Job, running
from benchmarks.workloads import SEED, million
from deploy.local.broker import HOST, free_ports

EVENTS_A_SECOND, POSTS_A_SECOND, READS_A_SECOND = 1000, 100, 50
WATCH_SECONDS = 30
WAITED_POSTS = 60
BATCH = 5000


def serving(bench: Bench) -> Iterator[Finding]:
    workload, held = million(bench.scale), bench.sized(1_000_000)
    seconds = max(5, bench.sized(WATCH_SECONDS))
    total = 2 * held + seconds * EVENTS_A_SECOND + WAITED_POSTS
    episodes = (value for _, _, value in workload.records(total))
    store = store_of(bench, islice(episodes, held))
    singles = _bodies(episodes, WAITED_POSTS, 1)
    trickle = trickle_of(episodes, seconds)
    batches = _bodies(episodes, held, BATCH)

    with served(store) as (server, port):
        yield from _waiting(port, singles)
        yield from _reading(port, server, trickle, workload.agents)
        yield from _batched(port, batches, held)
        yield from _idle(server, seconds / 2)
    check_counts(store, total)


def store_of(bench: Bench, episodes: Iterable[bytes]) -> Path:
    file, store = bench.folder("events") / "episodes.jsonl", bench.folder("store")
    with file.open("wb") as lines:
        lines.writelines(value + b"\n" for value in episodes)
    output_of([BELIEFWAX, "run", file, "--store", store])
    return store


@contextmanager
def served(store: Path) -> Iterator[tuple[Job, int]]:
    """The server, once it is ready, and its port."""
    [port] = free_ports(1)
    with running([BELIEFWAX, "serve", "--store", store, "--port", str(port)], core=None) as server:
        server.wait_until(lambda: _is_ready(port), "/readyz answers")
        yield server, port


def trickle_of(episodes: Iterator[bytes], seconds: int) -> list[bytes]:
    return _bodies(episodes, seconds * EVENTS_A_SECOND, EVENTS_A_SECOND // POSTS_A_SECOND)


def send_trickle(port: int, bodies: Iterable[bytes]) -> None:
    with closing(_Client(HOST, port)) as client:
        for body, _ in zip(bodies, _paced(POSTS_A_SECOND), strict=False):
            client.post(body)


def _waiting(port: int, bodies: list[bytes]) -> Iterator[Finding]:
    """The pauses are random, so that posts meet every phase of a checkpoint, and a resting flow."""
    rng, delays = random.Random(SEED), []
    with closing(_Client(HOST, port)) as client:
        for body in bodies:
            time.sleep(rng.uniform(0, 0.8))
            began = time.monotonic()
            if not client.post(body, wait=True)["beliefs"]:
                raise BenchmarkError("a posted episode changed no belief")
            delays.append(time.monotonic() - began)
    yield Finding("POST with wait=true, median", 1000 * median(delays), "ms", "at most", 250)
    yield Finding("POST with wait=true, slowest", 1000 * max(delays), "ms")


def _reading(port: int, server: Job, bodies: list[bytes], agents: int) -> Iterator[Finding]:
    """A read's time runs from when it was due, so a stall counts against all that it delays."""
    rng = random.Random(SEED)
    delays: dict[str, list[float]] = {"beliefs": [], "best": []}
    began, cpu = time.monotonic(), server.cpu_seconds()
    with ThreadPoolExecutor() as threads, closing(_Client(HOST, port)) as client:
        sending, times = threads.submit(send_trickle, port, bodies), _paced(READS_A_SECOND)
        while not sending.done():
            for name, own in delays.items():
                due = next(times)
                if not client.ask("GET", f"/v1/results/{name}?agent=agent:{rng.randrange(agents)}"):
                    raise BenchmarkError(f"{name} gave no rows for an agent of the store")
                own.append(time.monotonic() - due)
        sending.result()
    seconds = time.monotonic() - began
    if seconds > 1.05 * len(bodies) / POSTS_A_SECOND + 0.5:
        raise BenchmarkError(f"the server did not take {EVENTS_A_SECOND:,} events a second")
    for name, own in delays.items():
        yield Finding(f"one agent's {name}, median", 1000 * median(own), "ms")
        slow = 1000 * float(np.percentile(own, 99))
        yield Finding(f"one agent's {name}, 99% within", slow, "ms", "at most", 20)
    yield Finding("CPU meanwhile", 100 * (server.cpu_seconds() - cpu) / seconds, "% of a core")


def _batched(port: int, bodies: list[bytes], episodes: int) -> Iterator[Finding]:
    """One client, as JSON Lines, from its first post until queries see its last."""
    began = time.monotonic()
    with closing(_Client(HOST, port)) as client:
        for body in bodies[:-1]:
            client.post(body)
        if not client.post(bodies[-1], wait=True)["visible"]:
            raise BenchmarkError("the last batch did not become visible")
    rate = episodes / (time.monotonic() - began)
    yield Finding(f"POSTs of {BATCH:,}", rate, "episodes a second", "at least", 50_000)


def _idle(server: Job, seconds: float) -> Iterator[Finding]:
    """The first pause lets the saved aggregates catch up with the batches."""
    time.sleep(2 * seconds + 5)
    cpu = server.cpu_seconds()
    time.sleep(seconds)
    yield Finding("idle", 100 * (server.cpu_seconds() - cpu) / seconds, "% of a core", "under", 10)
    yield Finding("memory, with the flow's", server.resident_mb(), "MB")


class _Client(HTTPConnection):
    def post(self, body: bytes, *, wait: bool = False) -> Any:
        return self.ask("POST", f"/v1/events/episodes?wait={wait}", body)

    def ask(self, method: str, path: str, body: bytes | None = None) -> Any:
        while True:
            self.request(method, path, body)
            reply = self.getresponse()
            content = reply.read()
            if reply.status < 300:
                return msgspec.json.decode(content)
            if reply.status != 429:
                raise BenchmarkError(f"{path}: {reply.status} {content[:200]!r}")
            time.sleep(float(reply.headers["Retry-After"]))


def _is_ready(port: int) -> bool:
    with suppress(ConnectionError, BenchmarkError), closing(_Client(HOST, port)) as client:
        return bool(client.ask("GET", "/readyz"))
    return False


def _bodies(episodes: Iterator[bytes], count: int, each: int) -> list[bytes]:
    return [b"\n".join(islice(episodes, min(each, count - at))) for at in range(0, count, each)]


def _paced(rate: int) -> Iterator[float]:
    """Gives each time when it comes."""
    due = time.monotonic()
    while True:
        time.sleep(max(0, due - time.monotonic()))
        yield due
        due += 1 / rate
