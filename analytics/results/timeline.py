"""Each place's pulls along the log's clock, summed in short bins."""

from typing import NamedTuple

import numpy as np
import polars as pl

from beliefwax.analytics.folding import Slices, fold, ranges
from beliefwax.analytics.results.opinion import dimensions_of, place_or_group
from beliefwax.analytics.results.pulls import weights_of
from beliefwax.schemas.arrays import Integers
from beliefwax.schemas.rules import Rules

_CLOCKS = ("tick", "time")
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


def timeline(updates: Slices, rules: Rules) -> Timeline:
    """From `pulls.updates`. All places have the same bins, which hold about equally many episodes.

    A tick is never split, since those who saw one fight are not separate evidence.
    """
    updates = [rows.with_columns(place_or_group(rules)) for rows in updates]
    clock, timed, left_out, places = _survey(updates)
    moment = pl.col(clock).to_physical()
    count = min(_BINS, max(_FEWEST_BINS, _MOST_ROWS // max(1, places)))
    starts = _every_nth([rows.select(_at=moment) for rows in updates], 1 + timed // count)
    bin_ = moment.map_batches(
        lambda batch: pl.Series(starts.searchsorted(batch.to_numpy(), "right"), dtype=pl.Int64),
        pl.Int64,
        is_elementwise=True,
    )
    terms = [term for name in dimensions_of(rules) for term in _terms(rules, name)]
    parts = (
        _added_up(rows.drop_nulls(clock).select("place", *_CLOCKS, *terms, bin=bin_))
        for rows in updates
    )
    return Timeline(clock, fold(parts, _merged).sort("place", "bin"), left_out)


def _added_up(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.group_by("place", "bin").agg(pl.col(_CLOCKS).min(), pl.exclude(_CLOCKS).sum())


def _merged(bins: pl.LazyFrame) -> pl.LazyFrame:
    """An eighth at a time, since a `group_by` holds two more copies of its rows."""
    eighths = (_added_up(bins.filter(pl.col("bin") % 8 == at)).collect() for at in range(8))
    return pl.concat(eighths).lazy()


def _survey(updates: Slices) -> tuple[str, int, int, int]:
    """The clock that moves and that most updates have; those with and without it; the places."""
    clocks = pl.col(_CLOCKS)
    parts = (
        rows.group_by("place").agg(
            clocks.min().name.prefix("least "),
            clocks.max().name.prefix("most "),
            clocks.count().cast(pl.Int64),
            rows=pl.len().cast(pl.Int64),
        )
        for rows in updates
    )
    totals = pl.col("^least .*$").min(), pl.col("^most .*$").max(), pl.col(*_CLOCKS, "rows").sum()
    places = fold(parts, lambda rows: rows.group_by("place").agg(totals))
    facts = places.select(totals).row(0, named=True)
    clock = min(_CLOCKS, key=lambda of: (facts[f"least {of}"] == facts[f"most {of}"], -facts[of]))
    return clock, facts[clock], facts["rows"] - facts[clock], len(places)


def _every_nth(moments: Slices, n: int) -> Integers:
    """The distinct values among every nth `_at`, in sorted order and from the first."""
    found, before = [np.empty(0, np.int64)], 0
    for slices in ranges(moments, "_at"):
        parts = (rows.group_by("_at").agg(rows=pl.len().cast(pl.Int64)) for rows in slices)
        counts = fold(parts, lambda rows: rows.group_by("_at").sum()).sort("_at")
        ends = before + counts["rows"].to_numpy().cumsum()
        ranks = np.arange(before + -before % n, ends[-1], n)
        found.append(counts["_at"].to_numpy()[ends.searchsorted(ranks, "right")])
        before = ends[-1]
    return np.unique(np.concatenate(found))


def _terms(rules: Rules, dimension: str) -> list[pl.Expr]:
    """What an update adds to its bin. `overall` is null where any part of it is."""
    parts = (pl.col(f"pull.{name}") * w for name, w in weights_of(rules, dimension).items())
    pull = pl.sum_horizontal(parts, ignore_nulls=False)
    return [
        pull.is_not_null().cast(pl.Float64).alias(f"n.{dimension}"),
        pull.alias(f"sum.{dimension}"),
        (pull**2).alias(f"squares.{dimension}"),
    ]
