"""What results do on a pruned store: refuse the time that is gone, and say what they leave out."""

from dataclasses import replace
from datetime import datetime

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results import pruned_beliefs, pruned_rows, pruned_totals
from beliefwax.analytics.summary import Summary
from beliefwax.analytics.warnings import log
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import Rules
from beliefwax.schemas.wording import iso_time

_LISTS = {
    "shifts": "belief_updates",
    "answers": "queen_lines",
    "misses": "queen_lines",
    "rework": "queen_lines",
    "no-answers": "queen_lines",
    "memory-history": "memory_changes",
    "dead-letters": "dead_letters",
}
"""The results that are lists of history, and their ledgers."""
_WINDOWS = {
    "trend.window": ("competence",),
    "health.window_seconds": ("health", "freshness", "self"),
}


def summaries(ledgers: Ledgers, before: datetime) -> dict[str, Summary]:
    """By ledger. Nothing outlives the rows of the others."""
    every = (
        pruned_beliefs.summary(ledgers),
        pruned_totals.queen_summary(before),
        pruned_rows.scene_summary(),
        pruned_rows.memory_summary(ledgers),
        pruned_rows.vital_summary(ledgers),
        pruned_totals.call_summary(),
        pruned_totals.progress_summary(),
    )
    return {summary.ledger: summary for summary in every}


def windows(rules: Rules) -> dict[str, float]:
    """The rules under `[query]` that say how many vitals a summary holds."""
    sizes = (rules.query.trend.window, rules.query.health.window_seconds)
    return dict(zip(_WINDOWS, sizes, strict=True))


def heeding_the_cut(result: Result) -> Result:
    def job(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
        if (cut := ledgers.cut) is not None:
            _require_kept_time(query, cut)
            if query.since is None:
                _say_what_is_left_out(result.name, ledgers, query)
        return result.job(ledgers, query)

    return replace(result, job=job)


def warn_of_gap(ledgers: Ledgers, ledger: str, what: str) -> None:
    if ledgers.cut is not None and ledgers.manifest.pruned.rows.get(ledger):
        log.warning("%s leaves out what was pruned from before %s.", what, iso_time(ledgers.cut))


def _require_kept_time(query: Query, cut: datetime) -> None:
    for flag, time in (
        ("--as-of", query.as_of),
        ("--since", query.since),
        ("--until", query.until),
    ):
        if time is not None and time < cut:
            raise BeliefwaxError(
                f"{flag}: this store's history before {iso_time(cut)} was pruned; "
                "ask about that time or later, or ask a backup"
            )


def _say_what_is_left_out(name: str, ledgers: Ledgers, query: Query) -> None:
    if name in _LISTS:
        warn_of_gap(ledgers, _LISTS[name], name)
    elif name == "places" and query.by:
        warn_of_gap(ledgers, "belief_updates", "This trend")
    for rule, size in windows(ledgers.rules).items():
        if name in _WINDOWS[rule] and size > (
            kept := ledgers.manifest.pruned.windows.get(rule, size)
        ):
            log.warning(
                "This store was pruned with query.%s = %g, so a wider window may lack old vitals.",
                rule,
                kept,
            )
