"""One process on one core against two on two. Files are the source, since a broker needs a core."""

import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bench import BELIEFWAX, Bench, check_counts, counts
from benchmarks.findings import Finding
from benchmarks.measuring import BenchmarkError, Drain, Entrant, measure, race
from benchmarks.workloads import USUAL

BACKLOG = 600_000


def two_processes(bench: Bench) -> Iterator[Finding]:
    """Two separate runs share nothing but the machine, so they show what it has to give."""
    for suffix, label in (("jsonl", "JSON Lines"), ("parquet", "Parquet")):
        drains = {"one process": _one, "two processes": _two, "two separate runs": _separate}
        entrants = {
            f"{name} on {label}": Entrant(partial(drain, bench, suffix), bench.sized(BACKLOG))
            for name, drain in drains.items()
        }
        one, two, separate = race(entrants, bench.rounds).values()
        yield Finding(f"{label}: against one", two.rate / one.rate, "times", "at least", 1.6)
        yield Finding(f"{label}: two separate runs against one", separate.rate / one.rate, "times")
        yield Finding(f"{label}: peak memory of two", two.peak_mb, "MB")


def _one(bench: Bench, suffix: str, count: int) -> Drain:
    drain = measure(_run(_files(bench, suffix, count), bench.folder("store")))
    check_counts(bench.store, count)
    return drain


def _two(bench: Bench, suffix: str, count: int) -> Drain:
    command = _run(_files(bench, suffix, count), bench.folder("store"))
    drain = measure([*command, "--processes", "2"], core=None)
    check_counts(bench.store, count)
    return drain


def _separate(bench: Bench, suffix: str, count: int) -> Drain:
    files, stores = _files(bench, suffix, count), [bench.folder("store"), bench.folder("other")]
    runs = (shlex.join(_run(files[n::2], store)) for n, store in enumerate(stores))
    drain = measure(["sh", "-c", "{} & {} && wait $!".format(*runs)], core=None)
    if (read := sum(counts(store)["read"] for store in stores)) != count:
        raise BenchmarkError(f"the two runs read {read:,} of {count:,} episodes")
    return drain


def _run(files: list[Path], store: Path) -> list[str]:
    return list(map(str, [BELIEFWAX, "run", *files, "--store", store]))


def _files(bench: Bench, suffix: str, count: int) -> list[Path]:
    folder = bench.scratch / f"{USUAL.name}-{count}-{suffix}"
    if not folder.exists():
        folder.mkdir()
        for number, frame in enumerate(USUAL.frames(count)):
            write = frame.write_ndjson if suffix == "jsonl" else frame.write_parquet
            write(folder / f"episodes-{number:04}.{suffix}")
    return sorted(folder.iterdir())
