"""Whether disk and memory level off under `run --keep`."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import msgspec

from benchmarks.bench import BELIEFWAX, Bench
from benchmarks.findings import Finding
from benchmarks.measuring import MEGABYTE, running
from benchmarks.workloads import Episodes

PERIOD = 20  # seconds
EPISODES_A_SECOND = 2000
_STEP = 0.2  # seconds
# The duplicate window has a bound of its own, which a real period reaches long before its end.
_RULES = "duplicates.window = 100\n"


def keep(bench: Bench) -> Iterator[Finding]:
    """Episodes, answers and bad records on the same keys. Each figure is a mean over a period."""
    events, store = bench.folder("steady"), bench.folder("store")
    (rules := bench.scratch / "keep.toml").write_text(_RULES)
    each, steps = bench.sized(int(EPISODES_A_SECOND * _STEP)), int(PERIOD / _STEP)
    episodes = Episodes("steady", agents=100, bad_every=100).records(each * steps * 11)
    lines = (value for _, _, value in episodes)
    _append(events, 0, lines, each)
    flags = ("--follow", "--keep", f"{PERIOD}s", "--checkpoint-every", "0.5")
    disk, memory = [], []
    with running([BELIEFWAX, "run", events, "--store", store, "--rules", rules, *flags]) as flow:
        flow.wait_until((store / "store.json").exists, "the store is made")
        began = time.monotonic()
        for step in range(1, steps * 21 // 2 + 1):
            time.sleep(max(0, began + step * _STEP - time.monotonic()))
            _append(events, step, lines, each)
            disk.append(_megabytes(store))
            memory.append(flow.resident_mb())
    for name, sizes in (("disk", disk), ("memory", memory)):
        early, late = (fmean(sizes[n * steps - steps // 2 :][:steps]) for n in (2, 10))
        yield Finding(f"{name} at twice the period", early, "MB")
        yield Finding(f"{name} at ten times, against that", late / early, "times", "at most", 1.2)


def _append(events: Path, step: int, episodes: Iterator[bytes], count: int) -> None:
    """All are dated now."""
    now = time.time_ns() // 10**6
    with (events / "episodes.jsonl").open("ab") as file:
        for _ in range(count):
            line = next(episodes)
            with suppress(msgspec.DecodeError, TypeError):  # a bad record stays as it is
                line = msgspec.json.encode(msgspec.json.decode(line) | {"ms": now})
            file.write(line + b"\n")
    with (events / "answers.jsonl").open("ab") as file:
        for number in range(count // 10):
            answer = {"id": f"q{step}-{number}", "session": f"session-{number}", "ms": now}
            file.write(msgspec.json.encode(answer | {"kind": "public_api", "answer": "no"}) + b"\n")


def _megabytes(store: Path) -> float:
    total = 0
    for path in store.rglob("*"):
        with suppress(FileNotFoundError):  # the run has deleted it meanwhile
            total += path.stat().st_size
    return total / MEGABYTE
