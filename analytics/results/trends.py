"""Opinion over time. A row equals the `--as-of` answer at the end of its tick or day."""

from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import count

import polars as pl

from beliefwax.analytics.folding import Slices, fold
from beliefwax.analytics.query import Query, require_clock
from beliefwax.analytics.results.opinion import (
    dimensions_of,
    distribution,
    overall,
    spread,
)
from beliefwax.analytics.results.spans import History, Sweep
from beliefwax.analytics.warnings import log
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import Rules

_AFFORDABLE = 5_000_000  # beliefs times rows of the trend
_FEWEST_ROWS = 50
_AT_ONCE = 1_000_000

_Measure = Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame]
"""From a range's points and spans, a row for each `_point` and `dimension`."""


def trend(history: History, rules: Rules, query: Query) -> pl.LazyFrame:
    """`places --by`: rows for each period in which an episode touched the place."""
    periods = {"tick": pl.col("seen_tick"), "day": pl.col("seen_time").dt.date()}
    period, *more = query.groups(periods)
    if more:
        raise BeliefwaxError("a trend has one axis; give --by tick or --by day")
    if query.since or query.until or query.by == ("day",):
        require_clock(history.updates, "belief_updates", "time", "--by tick")
    if query.by == ("tick",):
        require_clock(history.updates, "belief_updates", "tick", "--by day")
        if query.every is not None and query.every < 1:
            raise BeliefwaxError(f"--every must be 1 or more, not {query.every}")
        period = rounded_up(period, query.every or _affordable_step(history))
    if query.until is not None:
        early = [rows.filter(pl.col("seen_time") < query.until) for rows in history.updates]
        history = history._replace(updates=early)

    def measure(points: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
        return pl.concat(
            spread(standing, "_point", rules, query, distribution).collect()
            for standing in _standing(points, spans)
        )

    rows = _over_time(history, period, rules, query.since, measure)
    return rows.rename({"period": query.by[0]}).lazy()


def mean_trend(history: History, rules: Rules, clock: str, points: int) -> pl.DataFrame:
    """Just the `mean` of a trend, at about so many `period`s. It costs no more for many points.

    A belief counts from its first episode that has a value on the clock.
    """
    seen = pl.col(f"seen_{clock}")
    number = seen.cast(pl.Int64)
    first, last = _extent(history.updates, number)
    period = rounded_up(number, round_step(last - first, points)).clip(None, last)
    period = period.cast(pl.dtype_of(seen))

    def measure(_: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
        if rules.query.groups:
            spans = _means(spans, rules, "agent").with_columns(_end=pl.col("_point").shift(-1))
            spans = spans.filter(pl.col("_count") > 0)
        means = _means(spans, rules).with_columns(overall(rules))
        return means.unpivot(
            dimensions_of(rules), index="_point", variable_name="dimension", value_name="mean"
        )

    return _over_time(history, period, rules, None, measure)


def _over_time(
    history: History, period: pl.Expr, rules: Rules, since: datetime | None, measure: _Measure
) -> pl.DataFrame:
    """The measures at the end of each period that touched a place."""
    sweep = Sweep(history, period, rules, since)

    def rows_of(slices: Slices) -> tuple[pl.DataFrame, pl.DataFrame]:
        points, spans = sweep.advance(slices)
        wanted = points.filter("_wanted")
        rows = wanted.select("_point", "place", "period").join(measure(wanted, spans), on="_point")
        return rows, points.filter("_is_pruned")

    parts, pruned = zip(*map(rows_of, sweep.ranges), strict=True)
    known = pl.concat(pruned).group_by("place").agg(_known_from=pl.max("period"))
    key = ("place", "dimension", "period")
    rows: pl.DataFrame = pl.concat(parts)
    return (
        rows.join(known, on="place", how="left")
        .filter((pl.col("period") >= pl.col("_known_from")).fill_null(True))
        .select(*key, pl.exclude("_point", "_known_from", *key))
        .sort(key)
    )


def _standing(points: pl.DataFrame, spans: pl.DataFrame) -> Iterator[pl.LazyFrame]:
    """A row for each belief that stands at each point, for some points at a time."""
    point = pl.col("_point")
    batch = pl.col("_beliefs").cum_sum() // _AT_ONCE
    batches = points.group_by(batch).agg(first=point.min(), end=point.max() + 1)
    for first, end in batches.select("first", "end").rows() or [(0, 0)]:
        start, stop = point.clip(first), pl.col("_end").clip(None, end)
        yield (
            spans.lazy()
            .filter(start < stop)
            .with_columns(_point=pl.int_ranges(start, stop, dtype=pl.UInt32))
            .explode("_point")
        )


def _means(spans: pl.DataFrame, rules: Rules, *key: str) -> pl.DataFrame:
    """The `_count` and mean scores of the spans that stand at each point where one begins or ends.

    A span is added where it begins, and taken away where it ends.
    """
    scores, count_ = pl.col(*rules.places.dimensions), pl.len().cast(pl.Int64).alias("_count")
    begun = spans.lazy().group_by(*key, "_point").agg(scores.sum(), count_)
    ended = spans.lazy().group_by(*key, _point="_end").agg(-scores.sum(), -count_)
    return (
        pl.concat([begun, ended])
        .group_by(*key, "_point")
        .sum()
        .sort(*key, "_point")
        .with_columns(scores.cum_sum(), pl.col("_count").cum_sum())
        .with_columns(scores / pl.col("_count"))
        .collect()
    )


def rounded_up(ticks: pl.Expr, step: int) -> pl.Expr:
    return -(-ticks // step) * step


def round_step(span: float, rows: int) -> int:
    """The least of 1, 2, 5, 10, 20, ... that covers `span` in so many rows."""
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    return int(next(step for step in steps if step * rows >= span))


def _extent(slices: Slices, number: pl.Expr) -> tuple[int, int]:
    """Its least and greatest value."""
    extents = (rows.select(first=number.min(), last=number.max()) for rows in slices)
    first, last = fold(extents, lambda rows: rows.select(pl.min("first"), pl.max("last"))).row(0)
    return first or 0, last or 0


def _affordable_step(history: History) -> int:
    sizes = history.latest.group_by("place").agg(beliefs=pl.len().cast(pl.Int64)).collect()
    ticks = history.updates[0].select("place", "seen_tick").clear().collect()
    for rows in history.updates:
        ticks = pl.concat([ticks.lazy(), rows.select(ticks.columns)]).unique().collect()
        if ticks.join(sizes, on="place")["beliefs"].sum() > _AFFORDABLE:
            break
    else:
        return 1
    first, last = _extent(history.updates, pl.col("seen_tick"))
    step = round_step(last - first, max(_FEWEST_ROWS, _AFFORDABLE // int(sizes["beliefs"].sum())))
    if step > 1:
        log.warning("This history is long, so rows are %s ticks apart; --every N sets that.", step)
    return step
