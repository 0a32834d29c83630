"""Each place's pulls along the log's clock, summed in short bins."""

from typing import NamedTuple

import polars as pl

from beliefwax.analytics.results.opinion import dimensions_of, place_or_group
from beliefwax.analytics.results.pulls import weights_of
from beliefwax.schemas.rules import Rules

_BINS = 4000
_FEWEST_BINS = 100
_MOST_ROWS = 1_000_000  # bins times places


class Timeline(NamedTuple):
    clock: str
    """`tick` or `time`."""
    bins: pl.DataFrame
    """By `place` and `bin`, in order: the first `tick` and `time`, and for each dimension the
    pulls' `n.NAME`, `sum.NAME` and `squares.NAME`."""
    left_out: int
    """The updates that have no value on the clock."""


def timeline(updates: pl.LazyFrame, rules: Rules) -> Timeline:
    """From `pulls.updates`. All places have the same bins, which hold about equally many episodes.

    A tick is never split, since those who saw one fight are not separate evidence.
    """
    updates = updates.with_columns(place_or_group(rules))
    clock, left_out, places = _survey(updates)
    moment = pl.col(clock).to_physical()
    timed = updates.drop_nulls(clock)
    moments = timed.select(moment).collect(engine="streaming").to_series().sort()
    count = min(_BINS, max(_FEWEST_BINS, _MOST_ROWS // max(1, places)))
    starts = moments.gather_every(1 + len(moments) // count).unique().sort().to_numpy()
    bin_ = moment.map_batches(
        lambda batch: pl.Series(starts.searchsorted(batch.to_numpy(), "right"), dtype=pl.Int64),
        pl.Int64,
        is_elementwise=True,
    )
    pulls = {name: _pull(rules, name) for name in dimensions_of(rules)}
    bins = (
        timed.select("place", "tick", "time", bin=bin_, **{f"_{n}": p for n, p in pulls.items()})
        .group_by("place", "bin")
        .agg(pl.col("tick", "time").min(), *(each for name in pulls for each in _sums(name)))
        .sort("place", "bin")
    )
    return Timeline(clock, bins.collect(engine="streaming"), left_out)


def _survey(updates: pl.LazyFrame) -> tuple[str, int, int]:
    """The clock that moves and that most updates have, those that lack it, and the places."""
    clocks = pl.col("tick", "time")
    facts = (
        updates.select(
            (clocks.min() == clocks.max()).fill_null(True).name.prefix("still "),
            clocks.null_count(),
            pl.col("place").n_unique(),
        )
        .collect(engine="streaming")
        .row(0, named=True)
    )
    clock = min("tick", "time", key=lambda name: (facts[f"still {name}"], facts[name]))
    return clock, facts[clock], facts["place"]


def _pull(rules: Rules, dimension: str) -> pl.Expr:
    """`overall` is null where any part of it is."""
    parts = (pl.col(f"pull.{name}") * w for name, w in weights_of(rules, dimension).items())
    return pl.sum_horizontal(parts, ignore_nulls=False)


def _sums(dimension: str) -> list[pl.Expr]:
    pull = pl.col(f"_{dimension}")
    return [
        pull.count().cast(pl.Float64).alias(f"n.{dimension}"),
        pull.sum().alias(f"sum.{dimension}"),
        (pull**2).sum().alias(f"squares.{dimension}"),
    ]
