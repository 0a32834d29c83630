"""The same episodes through each engine: how it is installed, started and checked."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import polars as pl

from benchmarks.agreement import KEY, check_beliefs, expected_beliefs
from benchmarks.bench import BELIEFWAX, CACHE, Bench, output_of
from benchmarks.findings import Finding
from benchmarks.measuring import BenchmarkError, Command, Drain, Entrant, Speed, measure, race, say
from benchmarks.workloads import USUAL

HERE = Path(__file__).parent


@cache
def python_with(requirements: str) -> Path:
    """An interpreter with only the packages of requirements/NAME.txt."""
    uv = shutil.which(os.environ.get("UV", "uv"))
    if uv is None:
        raise BenchmarkError("uv not found: run `make bench`, or set UV to its path")
    venv = CACHE / "venvs" / requirements
    output_of([uv, "venv", "--allow-existing", "--python", sys.executable, venv])
    pinned = HERE / "requirements" / f"{requirements}.txt"
    output_of([uv, "pip", "sync", "--compile-bytecode", "--python", venv, pinned])
    return venv / "bin" / "python"


@cache
def _flink() -> Command:
    say("building the Flink job")
    source, built = HERE / "peers" / "flink", CACHE / "flink"
    shutil.rmtree(built, ignore_errors=True)
    fetch = ["dependency:copy-dependencies", f"-DoutputDirectory={built}"]
    output_of(["mvn", "--quiet", "--batch-mode", "--file", source / "pom.xml", *fetch])
    output_of(["javac", "-cp", built / "*", "-d", built, *source.glob("*.java")])
    options = ["-Xms2g", "-Xmx2g", "-XX:+UseSerialGC", "-XX:+UseTransparentHugePages"]
    options += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
    return ["java", *options, "-cp", f"{built}:{built}/*", "Beliefs"]


def _beliefwax(bench: Bench, count: int) -> Drain:
    drain = bench.drain(USUAL, count)
    found = output_of([BELIEFWAX, "query", "beliefs", "--format=parquet", "--store", bench.store])
    check_beliefs("beliefwax", pl.read_parquet(found), expected_beliefs(USUAL, count))
    return drain


def _peer(name: str, program: Callable[[], Command], bench: Bench, count: int) -> Drain:
    rows, state = bench.folder("rows"), bench.folder("state")
    topic = bench.backlog(USUAL, count) + "episodes"
    drain = measure([*program(), bench.address, topic, str(count), rows, state])
    if name != "ceiling":
        ledger = pl.scan_parquet(rows / "*.parquet")
        latest = ledger.filter(pl.col("episodes") == pl.len().over(KEY))
        check_beliefs(name, latest.collect(), expected_beliefs(USUAL, count))
    return drain


# Each peer is called with: broker, topic, number of episodes, folder for rows, folder for state.
_PEERS: dict[str, Callable[[], Command]] = {
    "flink": _flink,
    "quix": lambda: [python_with("quix"), "-m", "benchmarks.peers.quix"],
    "bytewax": lambda: [python_with("bytewax"), "-m", "benchmarks.peers.plain_bytewax"],
    "ceiling": lambda: [sys.executable, "-m", "benchmarks.peers.ceiling"],
}

# The smaller of each contender's two backlogs.
BACKLOGS = {
    "beliefwax": 1_000_000,
    "flink": 1_000_000,
    "quix": 80_000,
    "bytewax": 80_000,
    "ceiling": 1_000_000,
}


def race_contenders(bench: Bench, names: list[str]) -> None:
    entrants = {}
    for name in names:
        drain = _beliefwax if name == "beliefwax" else partial(_peer, name, _PEERS[name])
        entrants[name] = Entrant(partial(drain, bench), bench.sized(BACKLOGS[name]))
    bench.speeds |= race(entrants, bench.rounds)


def headline(speeds: dict[str, Speed]) -> Iterator[Finding]:
    """The targets for which the race had the contenders."""
    if "beliefwax" not in speeds:
        return
    ours = speeds["beliefwax"]
    for label, peers, ratio in (
        ("Flink", {"flink"}, 1.5),
        ("the faster of Quix Streams and plain Bytewax", {"quix", "bytewax"}, 8),
        ("the ceiling", {"ceiling"}, 0.4),
    ):
        if peers <= speeds.keys():
            theirs = max(speeds[peer].rate for peer in peers)
            yield Finding(f"rate against {label}", ours.rate / theirs, "times", "at least", ratio)
    yield Finding("peak memory", ours.peak_mb, "MB", "at most", 600)
