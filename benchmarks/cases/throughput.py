"""How the rate holds up when the data, the rules or the layout change."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.findings import Finding
from benchmarks.measuring import Entrant, Speed, race
from benchmarks.workloads import DELTAS, QUEEN, SCENES, USUAL, VITALS, Episodes, Events, million

BACKLOG = 300_000


def long_backlog(bench: Bench) -> Iterator[Finding]:
    """The margin is narrow, so the usual backlog is measured again, right beside the long one."""
    sizes = {"usual": BACKLOG, "long": 10 * BACKLOG}
    entrants = {name: bench.entrant(USUAL, size) for name, size in sizes.items()}
    usual, long = race(entrants, bench.rounds).values()
    yield Finding("loss of rate", 100 * (1 - long.rate / usual.rate), "%", "at most", 15)
    yield Finding("growth of memory", 100 * (long.peak_mb / usual.peak_mb - 1), "%", "at most", 25)


def million_beliefs(bench: Bench) -> Iterator[Finding]:
    """The small backlog already holds every belief, so the slope is that of the full state."""
    usual, large = _beside_the_usual(bench, bench.entrant(million(bench.scale), 1_000_000))
    yield _half_the_rate(usual, large)
    yield Finding("peak memory", large.peak_mb, "MB", "at most", 600)


def hot_belief(bench: Bench) -> Iterator[Finding]:
    yield _variant(bench, Episodes("hot", agents=1, places=1))


def bad_records(bench: Bench) -> Iterator[Finding]:
    yield _variant(bench, Episodes("bad", bad_every=100))


def many_partitions(bench: Bench) -> Iterator[Finding]:
    yield _variant(bench, Episodes("partitioned", partitions=64))


def wide_rules(bench: Bench) -> Iterator[Finding]:
    """Fifty more tags and five more dimensions, with one of those tags on every episode."""
    dimensions = [f"dimension_{n}" for n in range(5)]
    tags = tuple(f"tag_{n}" for n in range(50))
    lines = ["[places]", f"dimensions = {dimensions}"]
    for n, tag in enumerate(tags):
        lines += [f"[places.tags.{tag}]", f"{dimensions[n % 5]} = 0.3", "fairness = -0.1"]
    rules = bench.scratch / "wide.toml"
    rules.write_text("\n".join(lines))
    yield _variant(bench, Episodes("wide", extra_tags=tags), "--rules", str(rules))


def queen(bench: Bench) -> Iterator[Finding]:
    yield from _against_episodes(bench, QUEEN, 0.5)


def scenes(bench: Bench) -> Iterator[Finding]:
    yield from _against_episodes(bench, SCENES, 0.5)


def vitals(bench: Bench) -> Iterator[Finding]:
    yield from _against_episodes(bench, VITALS, None)


def deltas(bench: Bench) -> Iterator[Finding]:
    yield from _against_episodes(bench, DELTAS, 0.2, backlog=30_000)


def _variant(bench: Bench, workload: Episodes, *flags: str) -> Finding:
    return _half_the_rate(*_beside_the_usual(bench, bench.entrant(workload, BACKLOG, *flags)))


def _beside_the_usual(bench: Bench, variant: Entrant) -> tuple[Speed, Speed]:
    if "usual" not in bench.speeds:
        bench.speeds |= race({"usual": bench.entrant(USUAL, BACKLOG)}, bench.rounds)
    return bench.speeds["usual"], race({"variant": variant}, bench.rounds)["variant"]


def _half_the_rate(usual: Speed, variant: Speed) -> Finding:
    return Finding("rate against the usual", variant.rate / usual.rate, "times", "at least", 0.5)


def _against_episodes(
    bench: Bench, workload: Events, ratio: float | None, backlog: int = 100_000
) -> Iterator[Finding]:
    usual, speed = _beside_the_usual(bench, bench.entrant(workload, backlog))
    target = ("at least", ratio) if ratio else ()
    yield Finding("rate", speed.rate, "a second")
    yield Finding("rate against JSON episodes", speed.rate / usual.rate, "times", *target)
