"""Races beliefwax against its peers on real Kafka, then measures it against its other targets.

Needs Linux, two cores, a JDK (17 or later), Maven and uv. With neither --contenders nor --cases
it runs all of both. A missed target is reported; only a figure that cannot be had is a failure.
"""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import msgspec
from rich.console import Console
from rich.table import Column, Table

from benchmarks.bench import CACHE, Bench, output_of
from benchmarks.cases import CASES
from benchmarks.contenders import BACKLOGS, headline, python_with, race_contenders
from benchmarks.findings import Finding
from benchmarks.measuring import BROKER_CORE, CONTENDER_CORE, BenchmarkError, Speed, say
from benchmarks.workloads import USUAL
from deploy.local.broker import Broker, BrokerError

QUICK_SCALE = 0.2


def main() -> None:
    options = _options()
    if BROKER_CORE == CONTENDER_CORE:
        sys.exit("error: the benchmark needs Linux and two cores, one for the broker")
    options.output.mkdir(parents=True, exist_ok=True)
    try:
        with _bench(options) as bench:
            if options.cases or {"beliefwax", "arrow"} & set(options.contenders):
                # A first run compiles bytecode, which would flatter the first slope.
                bench.drain(USUAL, 1000)
            if options.contenders:
                _contenders(replace(bench, rounds=options.rounds or 3), options)
            failed = _cases(bench, options) if options.cases else []
    except (BenchmarkError, BrokerError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")
    say(f"Results are in {options.output}")
    if options.scale < 1:
        say("These backlogs were small, so the figures are rough.")
    if failed:
        sys.exit(f"error: no figures for {', '.join(failed)}; the causes are above")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    for flag, names in (("--contenders", BACKLOGS), ("--cases", CASES)):
        add(flag, nargs="*", choices=names, metavar="NAME", help="all, or some of: %(choices)s")
    add("--rounds", type=int, help="default: 3 of the contenders, 1 of each case")
    add("--scale", type=float, default=1.0, help="multiplies every backlog")
    add(
        "--quick", action="store_true", help=f"one round at scale {QUICK_SCALE}; no Flink, no cases"
    )
    add("--keep", action="store_true", help=f"reuse and keep the backlogs in {CACHE / 'kafka'}")
    add("--output", type=Path, default=CACHE / "results", help="folder for the JSON and the chart")
    options = parser.parse_args()
    if options.scale <= 0 or (options.rounds is not None and options.rounds < 1):
        parser.error("--scale and --rounds must be above zero")
    if options.contenders is None and options.cases is None:
        if options.quick:  # Flink would still be warming up when its backlog ends.
            options.contenders = [name for name in BACKLOGS if name != "flink"]
        else:
            options.contenders, options.cases = [], []
    if options.contenders == []:
        options.contenders = list(BACKLOGS)
    if options.cases == []:
        options.cases = list(CASES)
    if options.quick:
        options.scale, options.rounds = QUICK_SCALE, options.rounds or 1
    return options


@contextmanager
def _bench(options: argparse.Namespace) -> Iterator[Bench]:
    CACHE.mkdir(parents=True, exist_ok=True)
    # Not the system's temporary folder, which may be memory and would make syncing free.
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        data = (CACHE if options.keep else Path(scratch)) / "kafka"
        with Broker(data, cpu=BROKER_CORE) as broker:
            bench = Bench(broker.address, Path(scratch), options.rounds or 1, options.scale)
            yield bench
            if options.keep:
                bench.delete_topics("scratch-")
                broker.stop()


def _contenders(bench: Bench, options: argparse.Namespace) -> None:
    race_contenders(bench, options.contenders)
    findings = {"episodes": list(headline(bench.speeds))}
    _print_speeds(bench.speeds)
    _print_findings(findings)
    results = options.output / "contenders.json"
    _save(results, bench, findings)
    output_of(
        [python_with("chart"), "-m", "benchmarks.chart", results, results.with_suffix(".svg")]
    )


def _cases(bench: Bench, options: argparse.Namespace) -> list[str]:
    """Returns the names of the cases that failed. One failure does not cost the others' figures."""
    findings: dict[str, list[Finding]] = {name: [] for name in options.cases}
    failed = []
    for name in options.cases:
        say(f"== {name}")
        try:
            for finding in CASES[name](bench):
                say(f"{finding.what}: {_number(finding.figure)} {finding.unit} {finding.verdict}")
                findings[name].append(finding)
        except BenchmarkError as error:
            say(f"{name} failed: {error}")
            failed.append(name)
        _save(options.output / "cases.json", bench, findings)
    _print_findings(findings)
    return failed


def _save(path: Path, bench: Bench, findings: dict[str, list[Finding]]) -> None:
    results = {
        "machine": {
            "system": platform.platform(),
            "cores": os.cpu_count(),
            "python": platform.python_version(),
        },
        "rounds": bench.rounds,
        "scale": bench.scale,
        "speeds": bench.speeds,
        "findings": {
            case: [asdict(finding) | {"verdict": finding.verdict} for finding in found]
            for case, found in findings.items()
        },
    }
    path.write_bytes(msgspec.json.format(msgspec.json.encode(results)) + b"\n")


def _print_speeds(speeds: dict[str, Speed]) -> None:
    ours = speeds.get("beliefwax")
    figures = ("episodes a second", "slowest round", "fastest", "beliefwax's lead", "peak MB")
    table = Table("contender", *(Column(title, justify="right") for title in figures), box=None)
    for name, speed in speeds.items():
        rates = (f"{rate:,.0f}" for rate in (speed.rate, min(speed.rates), max(speed.rates)))
        lead = f"{ours.rate / speed.rate:.2f}" if ours else ""
        table.add_row(name, *rates, lead, f"{speed.peak_mb:,.0f}")
    Console(width=120).print(table, "")


def _print_findings(findings: dict[str, list[Finding]]) -> None:
    table = Table("case", "", Column("figure", justify="right"), "", "target", "", box=None)
    for case, found in findings.items():
        for each in found:
            table.add_row(
                case, each.what, _number(each.figure), each.unit, each.target, each.verdict
            )
    if table.rows:
        Console(width=120).print(table, "")


def _number(figure: float) -> str:
    return f"{figure:,.0f}" if abs(figure) >= 100 else f"{figure:.3g}"


if __name__ == "__main__":
    main()
