"""Opinion over time. A row equals the `--as-of` answer at the end of its tick or day."""

from itertools import count

import polars as pl

from beliefwax.analytics.query import Query, require_clock
from beliefwax.analytics.results.opinion import (
    IS_PRUNED,
    Measures,
    distribution,
    place_or_group,
    spread,
)
from beliefwax.analytics.warnings import log
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import Rules

_AFFORDABLE = 5_000_000  # beliefs times rows of the trend
_FEWEST_ROWS = 50
_AT_ONCE = 1_000_000


def trend(updates: pl.LazyFrame, rules: Rules, query: Query) -> pl.LazyFrame:
    """`places --by`: rows for each period in which an episode touched the place."""
    periods = {"tick": pl.col("seen_tick"), "day": pl.col("seen_time").dt.date()}
    period, *more = query.groups(periods)
    if more:
        raise BeliefwaxError("a trend has one axis; give --by tick or --by day")
    if query.since or query.until or query.by == ("day",):
        require_clock(updates, "belief_updates", "time", "--by tick")
    if query.by == ("tick",):
        require_clock(updates, "belief_updates", "tick", "--by day")
        if query.every is not None and query.every < 1:
            raise BeliefwaxError(f"--every must be 1 or more, not {query.every}")
        period = rounded_up(period, query.every or _affordable_step(updates))
    if query.until is not None:
        updates = updates.filter(pl.col("seen_time") < query.until)
    return over_time(updates, period, rules, query, distribution).rename({"period": query.by[0]})


def over_time(
    updates: pl.LazyFrame, period: pl.Expr, rules: Rules, query: Query, measures: Measures
) -> pl.LazyFrame:
    """From `places.history`: the measures at the end of each period that touched a place."""
    belief = pl.col("agent", "place")
    ends_belief = pl.any_horizontal(belief.ne_missing(belief.shift(-1)))
    states = (
        updates.select(
            pl.col("agent", *rules.places.dimensions),
            place=place_or_group(rules),
            _period=period,
            _is_last=ends_belief,
            _wanted=pl.col("seen_time") >= query.since if query.since else True,
            _is_pruned=IS_PRUNED,
        )
        .filter(pl.col("_is_last") | (pl.col("_period") != pl.col("_period").shift(-1)))
        .collect()
    )
    # A point is a place in a period. A state stands from its own point to its belief's next.
    points = (
        states.group_by("place", "_period")
        .agg((pl.col("_wanted") & ~pl.col("_is_pruned")).any())
        .join(
            states.group_by("place").agg(
                _beliefs=pl.col("_is_last").sum(),
                _known_from=pl.col("_period").filter("_is_pruned").max(),
            ),
            on="place",
        )
        .sort("place", "_period")
        .with_row_index("_point")
    )
    point = pl.col("_point")
    ends = points.select("place", "_period", point, _end=point.max().over("place") + 1)
    spans = states.join(ends, on=("place", "_period"), maintain_order="left").select(
        pl.col("agent", *rules.places.dimensions, "_point"),
        _end=pl.when("_is_last").then("_end").otherwise(point.shift(-1)),
    )
    wanted = points.filter("_wanted", (pl.col("_period") >= pl.col("_known_from")).fill_null(True))
    batch = pl.col("_beliefs").cast(pl.Int64).cum_sum() // _AT_ONCE
    batches = wanted.group_by(batch).agg(first=point.min(), end=point.max() + 1)
    measured = pl.concat(
        spread(_standing(spans, first, end), "_point", rules, query, measures).collect()
        for first, end in batches.select("first", "end").rows() or [(0, 0)]
    )
    key = ("place", "dimension", "_period")
    rows = wanted.select("_point", "place", "_period").join(measured, on="_point")
    return (
        rows.select(*key, pl.exclude("_point", *key)).sort(key).rename({"_period": "period"}).lazy()
    )


def _standing(spans: pl.DataFrame, first: int, end: int) -> pl.LazyFrame:
    start, stop = pl.col("_point").clip(first), pl.col("_end").clip(None, end)
    return (
        spans.lazy()
        .filter(start < stop)
        .with_columns(_point=pl.int_ranges(start, stop, dtype=pl.UInt32))
        .explode("_point")
    )


def rounded_up(ticks: pl.Expr, step: int) -> pl.Expr:
    return -(-ticks // step) * step


def round_step(span: float, rows: int) -> int:
    """The least of 1, 2, 5, 10, 20, ... that covers `span` in so many rows."""
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    return int(next(step for step in steps if step * rows >= span))


def _affordable_step(updates: pl.LazyFrame) -> int:
    tick = pl.col("seen_tick")
    cost, beliefs, span = (
        updates.group_by("place")
        .agg(
            beliefs=pl.col("agent").n_unique().cast(pl.Int64),
            ticks=tick.n_unique(),
            first=tick.min(),
            last=tick.max(),
        )
        .select(
            cost=(pl.col("beliefs") * pl.col("ticks")).sum(),
            beliefs=pl.col("beliefs").sum(),
            span=pl.col("last").max() - pl.col("first").min(),
        )
        .collect()
        .row(0)
    )
    if cost <= _AFFORDABLE:
        return 1
    step = round_step(span, max(_FEWEST_ROWS, _AFFORDABLE // beliefs))
    if step > 1:
        log.warning("This history is long, so rows are %s ticks apart; --every N sets that.", step)
    return step
