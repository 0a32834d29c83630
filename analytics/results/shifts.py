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

from beliefwax.analytics.ledgers import TIME, Ledgers
from beliefwax.analytics.query import Query, Result, require_clock
from beliefwax.analytics.results import places
from beliefwax.analytics.results.opinion import dimensions_asked, overall, place_or_group
from beliefwax.analytics.results.shares import addends
from beliefwax.schemas.rules import Rules

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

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
        .filter(pl.len().over("place") >= _FEWEST_BLOCKS)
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
    """Split at the likeliest step, or else spell, if chance would hardly give it; then recurse."""
    n = len(series)
    ranks = pl.Series(series).round(12).rank().to_numpy() - (n + 1) / 2
    if n < _FEWEST_BLOCKS or not ranks.any():
        return
    inner = np.arange(_FEWEST_BLOCKS // 2, n - _FEWEST_BLOCKS // 2 + 1, 1 + n // 250)
    # Stretches overlap so much that they count as far fewer tries than there are.
    for starts, ends, tries in (
        (np.arange(1, n), np.array([n]), 2 * log2(n)),
        (inner, inner, 4 * n),
    ):
        start, end = _oddest_stretch(ranks, starts, ends)
        if start < end and (chance := tries * _chance(ranks, start, end)) < level:
            edges = sorted({0, start, end, n})
            yield from ((offset + edge, chance) for edge in edges[1:-1])
            for first, last in pairwise(edges):
                yield from _breaks(series[first:last], offset + first, level)
            return


def _oddest_stretch(ranks: Floats, starts: Indices, ends: Indices) -> tuple[int, int]:
    sums = np.concatenate(([0], ranks.cumsum()))
    size = ends - starts[:, None]
    weight = np.where(size > 0, size * (len(ranks) - size), np.inf)
    row, column = divmod(((sums[ends] - sums[starts, None]) ** 2 / weight).argmax(), len(ends))
    return int(starts[row]), int(ends[column])


def _chance(ranks: Floats, start: int, end: int) -> float:
    """About the most that the odds of so odd a stretch can be, in a steady series.

    Fights are rare and heavy, so this uses ranks and Bernstein's bound, not a normal tail.
    """
    share, gap = (end - start) / len(ranks), abs(ranks[start:end].sum())
    skew = abs(1 - 2 * share) * np.abs(ranks).max() * gap / 3  # none, over half of the series
    variance = share * (1 - share) * (ranks @ ranks) + skew
    # Trouble comes in bouts, and blocks that resemble their neighbours are less evidence.
    rest = np.concatenate(
        [part - part.mean() for part in np.split(ranks, [start, end]) if len(part)]
    )
    likeness = np.clip(rest[1:] @ rest[:-1] / max(rest @ rest, 1e-9), 0, 0.95)
    return 2 * exp(-(gap**2) / (2 * variance) * (1 - likeness) / (1 + likeness))


def _job(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    updates = places.history(ledgers, query)
    if query.since or query.until:
        require_clock(updates, "belief_updates", "time", "--as-of-tick")
    return shifts(addends(updates, ledgers.rules), ledgers.rules, query)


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
