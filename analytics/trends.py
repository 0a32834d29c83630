"""Opinion over time. A row equals the `--as-of` answer at the end of its tick or day."""

import logging
from itertools import count

import polars as pl

from beliefwax.analytics.ledgers import last_by
from beliefwax.analytics.opinion import place_or_group, spread
from beliefwax.analytics.query import Query, require_clock
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import Rules

log = logging.getLogger(__name__)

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
    return over_time(updates, period, rules, query).rename({"period": query.by[0]})


def over_time(updates: pl.LazyFrame, period: pl.Expr, rules: Rules, query: Query) -> pl.LazyFrame:
    """The spread of opinion at the end of each period. A belief stands until its next episode."""
    seen = pl.col("seen_time")
    if query.until is not None:
        updates = updates.filter(seen < query.until)
    changes = updates.select(
        "agent",
        "place",
        "seq",
        *rules.places.dimensions,
        _group=place_or_group(rules),
        _period=period,
        _wanted=pl.lit(True) if query.since is None else seen >= query.since,
    )
    latest = last_by(changes, "agent", "place", "_period").sort("_period").collect()
    sizes = latest.group_by("_group").agg(size=pl.struct("agent", "place").n_unique())
    points = (
        latest.filter("_wanted")
        .select("_group", "_period")
        .unique()
        .join(sizes, on="_group")
        .sort("_group", "_period")
        .with_row_index("_point")
    )
    spans = _spans(latest, points)
    batches = points.group_by(pl.col("size").cast(pl.Int64).cum_sum() // _AT_ONCE).agg(
        first=pl.col("_point").min(), end=pl.col("_point").max() + 1
    )
    parts = [
        spread(_standing(spans, first, end), "_point", rules, query).collect()
        for first, end in batches.select("first", "end").rows() or [(0, 0)]
    ]
    return (
        points.select("_point", place="_group", period="_period")
        .join(pl.concat(parts), on="_point")
        .select(
            "place", "dimension", "period", pl.exclude("_point", "place", "dimension", "period")
        )
        .sort("place", "dimension", "period")
        .lazy()
    )


def _spans(latest: pl.DataFrame, points: pl.DataFrame) -> pl.DataFrame:
    """Each state of a belief, with the points at which it stands: from `_point`, before `_end`."""
    ends = points.with_columns(_end=pl.col("_point").max().over("_group") + 1).drop("size")
    return (
        latest.join_asof(
            ends.sort("_period"),
            on="_period",
            by="_group",
            strategy="forward",
            check_sortedness=False,
        )
        .drop_nulls("_point")
        .with_columns(
            _end=pl.col("_point").shift(-1).over("agent", "place").fill_null(pl.col("_end"))
        )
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
            beliefs=(pl.col("episodes") == 1).sum().cast(pl.Int64),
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
