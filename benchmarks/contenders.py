"""The same episodes through each engine: how it is installed, started and checked."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import polars as pl

from benchmarks.agreement import KEY, check_beliefs, expected_beliefs
from benchmarks.bench import BELIEFWAX, CACHE, Bench, check_counts, output_of
from benchmarks.findings import Finding
from benchmarks.measuring import BenchmarkError, Command, Drain, Entrant, Speed, measure, race, say
from benchmarks.workloads import USUAL
from deploy.local.broker import create_topic, total_offsets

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
    return _checked(bench, bench.drain(USUAL, count), count)


def _beliefwax_on_arrow(bench: Bench, count: int) -> Drain:
    """The same episodes, with the same columns, as `Producer.send_frame` sends them."""
    store = bench.folder("store")
    drain = measure(bench.run_command(_arrow_backlog(bench, count), store, "--until-caught-up"))
    check_counts(store, count)
    return _checked(bench, drain, count)


def _arrow_backlog(bench: Bench, count: int) -> str:
    from beliefwax.producer import Producer

    prefix = f"{USUAL.name}-arrow-{count}."
    # Offsets count messages and not rows, so a second topic marks a backlog that is whole.
    if not total_offsets(bench.address, [f"{prefix}filled"]):
        say(f"filling {prefix}episodes")
        bench.delete_topics(prefix)
        create_topic(bench.address, f"{prefix}episodes", USUAL.partitions)
        with Producer(bench.address, prefix) as producer:
            for frame in USUAL.frames(count):
                producer.send_frame("episodes", frame)
        create_topic(bench.address, f"{prefix}filled")
        bench.send(prefix, [("filled", "", b"")])
    return prefix


def _checked(bench: Bench, drain: Drain, count: int) -> Drain:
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

_OURS = {"beliefwax": _beliefwax, "arrow": _beliefwax_on_arrow}

# The smaller of each contender's two backlogs.
BACKLOGS = {
    "beliefwax": 1_000_000,
    "arrow": 1_000_000,
    "flink": 1_000_000,
    "quix": 80_000,
    "bytewax": 80_000,
    "ceiling": 1_000_000,
}


def race_contenders(bench: Bench, names: list[str]) -> None:
    entrants = {}
    for name in names:
        drain = _OURS.get(name) or partial(_peer, name, _PEERS[name])
        entrants[name] = Entrant(partial(drain, bench), bench.sized(BACKLOGS[name]))
    bench.speeds |= race(entrants, bench.rounds)


def headline(speeds: dict[str, Speed]) -> Iterator[Finding]:
    """The targets for which the race had the contenders."""
    for ours, label, peers, ratio in (
        ("arrow", "Arrow against Flink on JSON", {"flink"}, 2.5),
        ("beliefwax", "JSON against Flink", {"flink"}, 1.1),
        ("beliefwax", "JSON against Quix Streams or plain Bytewax", {"quix", "bytewax"}, 8),
        ("beliefwax", "JSON against the ceiling", {"ceiling"}, 0.4),
    ):
        if {ours, *peers} <= speeds.keys():
            theirs = max(speeds[peer].rate for peer in peers)
            yield Finding(label, speeds[ours].rate / theirs, "times", "at least", ratio)
    for ours, label in (("beliefwax", "JSON"), ("arrow", "Arrow")):
        if ours in speeds:
            yield Finding(f"peak memory on {label}", speeds[ours].peak_mb, "MB", "at most", 450)
