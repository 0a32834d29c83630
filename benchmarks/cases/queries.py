"""The time and memory that answers take in a store of ten million episodes, on both cores."""

import shutil
import time
from collections.abc import Callable, Iterator
from statistics import median

import polars as pl

from benchmarks.bench import BELIEFWAX, Bench, output_of
from benchmarks.findings import Finding
from benchmarks.measuring import MEGABYTE, BenchmarkError, Command, measure
from benchmarks.workloads import QUEEN, USUAL, million


def growth(bench: Bench) -> Iterator[Finding]:
    """Each call opens the store anew. The first may build what later ones read, so it is apart."""
    from beliefwax.analytics import Store

    questions: dict[str, Callable[[], pl.DataFrame]] = {
        "beliefs": lambda: Store(bench.store).beliefs(),
        "yield": lambda: Store(bench.store).team_yield(),
        "explain": lambda: Store(bench.store).explain("agent:17", "depot:3"),
    }
    _fill_store(bench, bench.sized(1_000_000))
    before = {name: median(_timings(questions[name])[1:]) for name in ("beliefs", "yield")}
    _fill_store(bench, bench.sized(10_000_000))
    for name, question in questions.items():
        first, *later = _timings(question)
        yield Finding(f"{name}, first call", first, "s")
        yield Finding(name, median(later), "s", "under", 0.5 if name in before else 1)
        if name in before:
            ratio = median(later) / before[name]
            yield Finding(f"{name} against a tenth of the events", ratio, "times", "at most", 2)

    page = bench.scratch / "report.html"
    report = measure([BELIEFWAX, "report", "--output", page, "--store", bench.store], core=None)
    yield Finding("report", report.seconds, "s", "under", 15)
    yield Finding("size of the report", page.stat().st_size / MEGABYTE, "MB", "under", 10)


def history(bench: Bench) -> Iterator[Finding]:
    """What reads every update, at ten million episodes and a million beliefs.

    Each command starts with no saved aggregates, so its figures include making those that it needs.
    """
    episodes = bench.sized(10_000_000)
    bench.drain(million(bench.scale), episodes, core=None)
    middle = str(episodes // 2000)  # a tick has a thousand episodes
    commands: dict[str, Command] = {
        "trend": ["query", "places", "--by", "tick"],
        "hearsay": ["query", "hearsay"],
        "shifts": ["query", "shifts"],
        "ranking as of the middle": ["query", "ranking", "--as-of-tick", middle],
        "track record as of the middle": ["query", "track-record", "--as-of-tick", middle],
        "explain": ["explain", "agent:17", "depot:3"],
        "report": ["report", "--output", bench.scratch / "report.html"],
    }
    for name, command in commands.items():
        shutil.rmtree(bench.store / "cache", ignore_errors=True)
        done = measure([BELIEFWAX, *command, "--store", bench.store], core=None)
        yield Finding(f"{name}: peak memory", done.peak_mb, "MB", "under", 1000)
        yield Finding(name, done.seconds, "s")


def _fill_store(bench: Bench, episodes: int) -> None:
    """For every twenty episodes there is an answer, a veto or a merge."""
    bench.drain(USUAL, episodes, core=None)
    folder = bench.folder("queen")
    records = list(QUEEN.records(episodes // 20))
    for stream in QUEEN.streams:
        lines = (value + b"\n" for its_stream, _, value in records if its_stream == stream)
        (folder / f"{stream}.jsonl").write_bytes(b"".join(lines))
    output_of([BELIEFWAX, "run", folder, "--store", bench.store])


def _timings(question: Callable[[], pl.DataFrame]) -> list[float]:
    timings = []
    for _ in range(6):
        started = time.perf_counter()
        if question().is_empty():
            raise BenchmarkError("a query of the filled store gave no rows")
        timings.append(time.perf_counter() - started)
    return timings
