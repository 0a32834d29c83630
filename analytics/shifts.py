"""Places whose reputation has shifted, and when that began.

Scores will not do for this: a moving average that starts at 0 drifts by itself, and lags. So the
test is on each episode's pull, `add / alpha`, whose mean is steady while a place behaves the same.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import exp, log2
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beliefwax.analytics import places
from beliefwax.analytics.ledgers import TIME, Ledgers
from beliefwax.analytics.opinion import dimensions_asked, overall, place_or_group
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.shares import addends
from beliefwax.schemas.rules import Rules

Floats = NDArray[np.float64]

_BLOCKS = 500
_FEWEST_BLOCKS = 16
_FALSE_ALARMS = 0.01  # the odds of any, over all places and dimensions
_LEAST_SIZE = 0.15  # of a typical pull; in a long history, far less is significant
_COLUMNS: dict[str, Any] = {
    "place": pl.String,
    "dimension": pl.String,
    "tick": pl.Int64,
    "time": TIME,
    "before": pl.Float64,
    "after": pl.Float64,
    "change": pl.Float64,
    "p_value": pl.Float64,
}


def shifts(added: pl.LazyFrame, rules: Rules, query: Query) -> pl.LazyFrame:
    """From `addends`: one row per shift, the largest first."""
    dimensions = dimensions_asked(rules, Query())
    blocks = _blocks(added, rules).partition_by("place")
    tests = len(blocks) * len(dimensions)
    found = [row for of in blocks for name in dimensions for row in _shifts_in(of, name, tests)]
    return query.in_period(
        query.matching(pl.LazyFrame(found, _COLUMNS, orient="row"), "dimension")
    ).sort(-pl.col("change").abs(), "place", "dimension")


def _blocks(added: pl.LazyFrame, rules: Rules) -> pl.DataFrame:
    """Each place's episodes in blocks of about equal size, with the sums of their pulls.

    A tick is never split, since those who saw one fight are not separate evidence.
    """
    scores = dimensions_asked(rules, Query())
    pulls = (
        added.select(
            (pl.col(*rules.places.dimensions) / pl.col("alpha")).fill_nan(0),
            place_or_group(rules),
            "tick",
            "time",
        )
        .with_columns(overall(rules))
        .collect()
    )
    clock = min("tick", "time", key=lambda name: pulls[name].null_count())
    earlier = pl.col(clock).rank("min").cast(pl.Int64) - 1
    return (
        pulls.lazy()
        .drop_nulls(clock)
        .group_by("place", _block=(earlier * _BLOCKS // pl.len()).over("place"))
        .agg(
            pl.col("tick", "time").min(),
            pl.col(scores).sum(),
            (pl.col(scores) ** 2).sum().name.prefix("_squares_"),
            episodes=pl.len(),
        )
        .sort("place", "_block")
        .collect()
    )


def _shifts_in(blocks: pl.DataFrame, dimension: str, tests: int) -> Iterator[tuple[Any, ...]]:
    sums, counts = blocks[dimension].to_numpy(), blocks["episodes"].to_numpy()
    least = _LEAST_SIZE * np.sqrt(blocks[f"_squares_{dimension}"].to_numpy().sum() / counts.sum())
    chances = dict(_breaks(sums / counts, 0, _FALSE_ALARMS / tests))
    edges = [0, *sorted(chances), len(sums)]
    levels = [sums[start:end].sum() / counts[start:end].sum() for start, end in pairwise(edges)]
    for edge, (before, after) in zip(edges[1:-1], pairwise(levels), strict=True):
        if abs(after - before) > least:
            place, tick, time = blocks.select("place", "tick", "time").row(edge)
            yield place, dimension, tick, time, before, after, after - before, chances[edge] * tests


def _breaks(series: Floats, offset: int, level: float) -> Iterator[tuple[int, float]]:
    """Binary segmentation: the likeliest break if chance would hardly give it, then each side's."""
    if len(series) >= _FEWEST_BLOCKS:
        edge, chance = _likeliest_break(series)
        if chance < level:
            yield offset + edge, chance
            yield from _breaks(series[:edge], offset, level)
            yield from _breaks(series[edge:], offset + edge, level)


def _likeliest_break(series: Floats) -> tuple[int, float]:
    """Where the mean rank changes most, and about the most that the odds of that by chance can be.

    Fights are rare and heavy, so this uses ranks and Bernstein's bound, not a normal tail.
    """
    n = len(series)
    ranks = pl.Series(series).round(12).rank().to_numpy() - (n + 1) / 2
    if not ranks.any():
        return 0, 1.0
    left = np.arange(1, n)
    excess, weight = np.abs(ranks.cumsum()[:-1]), left * (n - left) / n
    edge = int((excess**2 / weight).argmax()) + 1
    shorter = 1 - min(edge, n - edge) / n * 2  # a sum over half the series has no skew
    gap = excess[edge - 1]
    variance = weight[edge - 1] * ranks.var() + shorter * np.abs(ranks).max() * gap / 3
    # Trouble comes in spells, and blocks that resemble their neighbours are less evidence.
    rest = np.concatenate([side - side.mean() for side in np.split(ranks, [edge])])
    likeness = np.clip(rest[1:] @ rest[:-1] / max(rest @ rest, 1e-9), 0, 0.95)
    variance *= (1 + likeness) / (1 - likeness)
    searched = 2 * log2(n)  # the edges tried overlap so much that they count as this many
    return edge, 2 * searched * exp(-(gap**2) / (2 * variance))


def _job(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    return shifts(addends(places.history(ledgers, query), ledgers.rules), ledgers.rules, query)


RESULTS = (
    Result(
        "shifts",
        "One row per lasting change in what agents meet or hear at a place (or group): the tick "
        "and time at which it began, and an episode's mean pull on the score before and after.",
        _job,
        ("place", "dimension", "agent"),
        ("since", "until", *places.AS_OF),
        places.names,
    ),
)
