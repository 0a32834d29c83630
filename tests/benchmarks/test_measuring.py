import sys

import pytest

from benchmarks.findings import Finding
from benchmarks.measuring import (
    CONTENDER_CORE,
    BenchmarkError,
    Drain,
    Entrant,
    measure,
    race,
    running,
)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins to a core")


def test_entrants_take_turns_and_the_rate_is_the_median_slope():
    calls = []

    def entrant(name, rates):
        each_drain = iter([rate for rate in rates for _ in range(2)])

        def drain(count):
            calls.append(name)
            return Drain(seconds=30 + count / next(each_drain), peak_mb=count)

        return Entrant(drain, small=100)

    speeds = race({"a": entrant("a", [10, 50, 20]), "b": entrant("b", [5, 5, 100])}, rounds=3)
    assert "".join(calls) == "aabb" * 3
    assert [(speed.rate, speed.peak_mb) for speed in speeds.values()] == [(20, 500), (5, 500)]


def test_a_slope_lost_in_noise_is_refused():
    with pytest.raises(BenchmarkError, match="no longer"):
        race({"flat": Entrant(lambda count: Drain(1, 0), small=100)}, rounds=1)


@linux_only
def test_memory_includes_what_children_hold():
    child = "import signal; held = b'x' * 200_000_000; signal.pause()"
    with running(["sh", "-c", '"$0" -c "$1"; exit', sys.executable, child]) as job:
        job.wait_until(lambda: job.resident_mb() > 200, "the child's memory is counted")
        assert job.resident_mb() < 300


@linux_only
def test_a_failure_shows_the_output_of_the_pinned_command():
    script = "import os; print('cores', os.sched_getaffinity(0)); exit(3)"
    with pytest.raises(BenchmarkError, match=rf"(?s)exit status 3.*cores \{{{CONTENDER_CORE}\}}"):
        measure([sys.executable, "-c", script])


@pytest.mark.parametrize(
    ("target", "verdict"),
    [
        (("at least", 2), "met"),
        (("at least", 3), "MISSED"),
        (("at most", 2), "met"),
        (("under", 2), "MISSED"),
        ((), ""),
    ],
)
def test_a_figure_is_judged_by_its_target(target, verdict):
    assert Finding("lead", 2, "times", *target).verdict == verdict
