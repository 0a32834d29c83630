"""What the tests of pruning share: inputs of every stream, and a comparison of all results."""

import json
from datetime import UTC, datetime, timedelta

import polars as pl
from polars.testing import assert_frame_equal

from beliefwax.analytics.catalog import RESULTS
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.upkeep.prune import prune
from tests.support import episode

LISTS = {"shifts", "answers", "misses", "rework", "no-answers", "memory-history", "dead-letters"}
COUNTS_OF_RUNS = {"status", "reasons"}
QUESTIONS = [
    *((name, {}) for name in RESULTS.keys() - LISTS),
    *(("yield", {"by": by}) for by in ("session", "day,engineer,kind")),
    ("waits", {"by": "week,engineer"}),
    *(("tools", {"by": by}) for by in ("file", "day,session")),
    ("whereabouts", {"why": True}),
]


def pruned(store, before):
    return prune(StoreFolder(store), store / "state", before)


def present(store, less=(), **options):
    """Every result that is no list of history, and that takes these options."""
    return {
        (name, *own.items()): store.query(name, **own, **options)
        for name, own in QUESTIONS
        if name not in less and options.keys() <= set(RESULTS[name].options)
    }


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key, rows in expected.items():
        assert rows.height or key[0] in ("false-beliefs", "tools", "open-escalations"), key
        try:
            assert_frame_equal(_exact(found[key]), _exact(rows), rel_tol=1e-9, abs_tol=1e-12)
        except AssertionError as error:
            raise AssertionError(f"{key}: {error}") from None


def _exact(rows):
    if "hearsay_share" not in rows:
        return rows
    return rows.with_columns(pl.when(pl.col("dimension") != "overall").then("hearsay_share"))


def tool_calls(start, end, count=120):
    for number in range(count):
        outcome = "failed" if number % 5 == 0 else "ok"
        details = {
            "tool": ("Bash", "Edit")[number % 2],
            "outcome": outcome,
            "file": f"file-{number % 3}.py",
            "engineer": f"engineer-of-calls-{number % 4}",
            "session": f"calls-{number % 4}",
            "error": f"error: no such thing {number % 2}" if outcome == "failed" else None,
            "seconds": number / 4,
        }
        yield episode(
            f"call-{number}",
            owner_agent_id=details["session"],
            location_id=details["tool"],
            tags=[f"tool_{outcome}"],
            time=(start + (end - start) * number / count).isoformat(),
            tick=0,
            details=details,
        )


def time_of(line):
    event = json.loads(line)
    if "ms" in event:
        return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=event["ms"])
    return datetime.fromisoformat(event["time"])
