"""Time, memory and CPU of a process tree, and rates as the slope between two backlogs."""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from subprocess import Popen

import psutil

from deploy.local.broker import tethered

Command = Sequence[str | Path]
MEGABYTE = 1_000_000
DEADLINE_SECONDS = 900
_CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else [0]
# The two ends of the list, since neighbours may be threads of one physical core.
BROKER_CORE, CONTENDER_CORE = _CORES[0], _CORES[-1]


class BenchmarkError(Exception):
    """A figure could not be measured, or would not have been honest."""


@dataclass(frozen=True)
class Drain:
    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Entrant:
    """`drain(count)` works through a backlog of that many events, from a cold start."""

    drain: Callable[[int], Drain]
    small: int

    @property
    def large(self) -> int:
        return 5 * self.small


@dataclass(frozen=True)
class Speed:
    """Medians over the rounds. Memory is that of the large backlog."""

    rate: float
    peak_mb: float
    rates: list[float]
    backlogs: tuple[int, int]


def race(entrants: dict[str, Entrant], rounds: int) -> dict[str, Speed]:
    """Entrants take turns, so that a slow minute of the machine falls on all of them."""
    rates: dict[str, list[float]] = {name: [] for name in entrants}
    peaks: dict[str, list[float]] = {name: [] for name in entrants}
    for number in range(1, rounds + 1):
        for name, entrant in entrants.items():
            small, large = entrant.drain(entrant.small), entrant.drain(entrant.large)
            rates[name].append(slope(entrant, small, large))
            peaks[name].append(large.peak_mb)
            memory = f", {large.peak_mb:,.0f} MB" if large.peak_mb else ""
            say(
                f"round {number}, {name}: {rates[name][-1]:,.0f} a second{memory} "
                f"({entrant.small:,} in {small.seconds:.1f} s, "
                f"{entrant.large:,} in {large.seconds:.1f} s)"
            )
    return {
        name: Speed(median(rates[name]), median(peaks[name]), rates[name], (each.small, each.large))
        for name, each in entrants.items()
    }


def slope(entrant: Entrant, small: Drain, large: Drain) -> float:
    """Events a second, with what both drains spent on starting and stopping taken out."""
    if large.seconds <= small.seconds:
        raise BenchmarkError(
            "the larger backlog took no longer: use a quiet machine or more events"
        )
    return (entrant.large - entrant.small) / (large.seconds - small.seconds)


class Job:
    """A running command, with every process that it has started."""

    def __init__(self, process: Popen[bytes]) -> None:
        self.process = process
        self._root = psutil.Process(process.pid)

    def resident_mb(self) -> float:
        return self._total(lambda each: each.memory_info().rss) / MEGABYTE

    def cpu_seconds(self) -> float:
        return self._total(lambda each: sum(each.cpu_times()[:4]))

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + 120
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise BenchmarkError(f"gave up waiting until {what}")
            time.sleep(0.02)

    def _total(self, figure: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        with suppress(psutil.NoSuchProcess):
            for each in [self._root, *self._root.children(recursive=True)]:
                total += figure(each)
        return total


@contextmanager
def running(command: Command, core: int | None = CONTENDER_CORE) -> Iterator[Job]:
    """Runs `command` on `core`, or on any. An error inside the block gains its last output."""
    with tempfile.NamedTemporaryFile() as log, tethered(command, log.fileno(), core) as process:
        try:
            with pinned(BROKER_CORE):
                yield Job(process)
        except BenchmarkError as error:
            output = Path(log.name).read_text(errors="replace")[-4000:]
            raise BenchmarkError(f"{error}: {' '.join(map(str, command))}\n{output}") from None


def measure(command: Command, core: int | None = CONTENDER_CORE) -> Drain:
    """Runs `command` to its end. Memory is summed over its processes, ten times a second."""
    started = time.monotonic()
    peak_mb = 0.0
    with running(command, core) as job:
        ended = threading.Thread(target=job.process.wait, daemon=True)
        ended.start()
        while ended.is_alive():
            if time.monotonic() > started + DEADLINE_SECONDS:
                raise BenchmarkError(f"still running after {DEADLINE_SECONDS} s")
            peak_mb = max(peak_mb, job.resident_mb())
            ended.join(0.1)
        if job.process.returncode:
            raise BenchmarkError(f"exit status {job.process.returncode}")
        return Drain(time.monotonic() - started, peak_mb)


@contextmanager
def pinned(core: int) -> Iterator[None]:
    """Keeps this thread, and any that it starts, on one core."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
