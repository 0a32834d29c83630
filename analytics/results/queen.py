"""The team's yield: whether escalations were worth a person's time."""

import polars as pl

from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.query import Query, Result

_FILTERS = ("engineer", "repo", "kind", "node")
_PERIOD = ("since", "until", "as_of")
_GROUPS = {
    "day": pl.col("time").dt.date(),
    "week": pl.col("time").dt.truncate("1w").dt.date(),
    **{name: pl.col(name) for name in _FILTERS},
}
_COUNTED = {"no": "no", "stamps": "stamp", "missed": "missed", "merge_unknown": "merge_unknown"}
_QUESTION = ("node", "session", "id")
_Z_95 = 1.959964

DAILY_LINES = Aggregate(
    "daily-queen-lines",
    "queen_lines",
    lambda rows: rows.group_by(pl.col("time").dt.truncate("1d"), "line", *_FILTERS).agg(
        pl.col("sign").sum()
    ),
)


def team_yield(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    is_timed = query.since or query.until or query.as_of
    lines = _asked(ledgers.scan("queen_lines") if is_timed else ledgers.present(DAILY_LINES), query)
    sums = {
        name: pl.col("sign").filter(pl.col("line") == line).sum() for name, line in _COUNTED.items()
    }
    totals = _grouped(lines, query, sums)
    if query.by:
        totals = totals.filter(pl.any_horizontal(pl.col(*_COUNTED) != 0))
    no, stamps, rules = pl.col("no"), pl.col("stamps"), ledgers.rules.query
    low, high = wilson(no, no + stamps, _Z_95)
    return totals.select(
        *query.by,
        "no",
        "stamps",
        "missed",
        answered=no + stamps,
        share=pl.when(no + stamps > 0).then(no / (no + stamps)),
        share_low=low,
        share_high=high,
        reward=no - rules.alpha * stamps - rules.beta * pl.col("missed"),
        merge_unknown="merge_unknown",
    )


def wilson(hits: pl.Expr, trials: pl.Expr, z: float) -> tuple[pl.Expr, pl.Expr]:
    """Wilson's interval for a share, which holds near 0 and 1 and for few trials."""
    centre = (hits + z * z / 2) / (trials + z * z)
    reach = z * (hits * (trials - hits) / trials + z * z / 4).sqrt() / (trials + z * z)
    return (centre - reach).clip(0, 1).fill_nan(None), (centre + reach).clip(0, 1).fill_nan(None)


def waits(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    waited = pl.col("waited_seconds")
    measures = {
        "answered": pl.len(),
        "timed": waited.count(),
        "median_seconds": waited.median(),
        "p90_seconds": waited.quantile(0.9, "linear"),
    }
    return _grouped(_asked(_standing(ledgers, "no", "stamp"), query), query, measures)


def open_escalations(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    closed = _asked(_standing(ledgers, "no", "stamp", "dismissed"), Query(as_of=query.as_of))
    return (
        _asked(_standing(ledgers, "raised"), query)
        .join(closed, on=_QUESTION, how="anti")
        .sort("time", *_QUESTION)
        .select("time", "engineer", "repo", "kind", pl.col("text").alias("question"), *_QUESTION)
    )


def misses(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    return (
        _asked(_standing(ledgers, "missed"), query)
        .sort("time", *_QUESTION)
        .select("time", "engineer", "repo", "kind", "text", *_QUESTION)
        .rename({"kind": "cause", "text": "correction"})
    )


def no_answers(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    words = pl.col("text").str.to_lowercase().str.extract_all(r"[\p{L}\p{N}]+").list.join(" ")
    return (
        _asked(_standing(ledgers, "no"), query)
        .group_by(answer=words)
        .agg(times=pl.len(), engineers=pl.col("engineer").drop_nulls().n_unique())
        .sort("times", "answer", descending=[True, False])
    )


def _standing(ledgers: Ledgers, *lines: str) -> pl.LazyFrame:
    """The lines of these sorts that no later line has taken back."""
    return (
        ledgers.scan("queen_lines")
        .filter(pl.col("line").is_in(lines))
        .group_by(*_QUESTION, "line", "time", "engineer", "repo", "kind", "text", "waited_seconds")
        .agg(pl.col("sign").sum())
        .filter(pl.col("sign") > 0)
    )


def _asked(lines: pl.LazyFrame, query: Query) -> pl.LazyFrame:
    lines = query.in_period(query.matching(lines))
    return lines if query.as_of is None else lines.filter(pl.col("time") <= query.as_of)


def _grouped(lines: pl.LazyFrame, query: Query, measures: dict[str, pl.Expr]) -> pl.LazyFrame:
    if not query.by:
        return lines.select(**measures)
    return lines.group_by(query.groups(_GROUPS)).agg(**measures).sort(query.by)


def _names(ledgers: Ledgers) -> pl.LazyFrame:
    return ledgers.present(DAILY_LINES)


RESULTS = (
    Result(
        "yield",
        "One row for the team, or per group: noes, rubber stamps, misses, the share of noes with "
        "its 95% interval, and the reward.",
        team_yield,
        _FILTERS,
        ("by", *_PERIOD, "alpha", "beta"),
        _names,
    ),
    Result(
        "waits",
        "One row for the team, or per group: the median and 90th percentile of the time to answer.",
        waits,
        _FILTERS,
        ("by", *_PERIOD),
        _names,
    ),
    Result(
        "open-escalations",
        "One row per escalation that is neither answered nor dismissed, the oldest first.",
        open_escalations,
        _FILTERS,
        _PERIOD,
        _names,
    ),
    Result(
        "misses",
        "One row per missed escalation: its cause (a veto or a regret) and the correction.",
        misses,
        _FILTERS,
        _PERIOD,
        _names,
    ),
    Result(
        "no-answers",
        "One row per wording that counted as a no, the commonest first.",
        no_answers,
        _FILTERS,
        _PERIOD,
        _names,
    ),
)
