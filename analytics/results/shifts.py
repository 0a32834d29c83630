"""Lasting changes in what episodes are like, at one place or at most of them together.

Scores will not do for this: a moving average that starts at 0 drifts by itself, and lags. So the
tests are on pulls.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beliefwax.analytics.ledgers import TIME, Ledgers
from beliefwax.analytics.query import Query, Result, require_clock
from beliefwax.analytics.results import places, pulls
from beliefwax.analytics.results.changepoints import FEWEST_BLOCKS, Series, changes
from beliefwax.analytics.results.opinion import dimensions_of, group_of
from beliefwax.analytics.results.pulls import ALL_PLACES
from beliefwax.analytics.results.timeline import Timeline, timeline
from beliefwax.analytics.warnings import log
from beliefwax.schemas.arrays import Indices
from beliefwax.schemas.rules import Rules
from beliefwax.schemas.wording import counted

_BLOCKS = 500
_FALSE_ALARMS = 0.01  # the odds of any, over all places and dimensions
_FALSE_SHARED = 0.02  # for each dimension, before the test that most places show it
_LEAST_SIZE = 0.15  # of a pull's standard deviation; in a long history, far less is significant
_ROUNDING = 1e-6
_FEWEST_SHARING = 3  # places
_COLUMNS: dict[str, Any] = {
    "place": pl.String,
    "dimension": pl.String,
    "bin": pl.Int64,
    "before": pl.Float64,
    "after": pl.Float64,
    "p_value": pl.Float64,
    "shared": pl.Boolean,
}


class _History(NamedTuple):
    """One place in one dimension."""

    bins: Indices
    series: Series
    deviation: float
    """Of one episode's pull."""

    def in_blocks(self) -> "_History":
        """With neighbouring bins joined, to about equal sizes."""
        sums, counts = self.series
        block = (counts.cumsum() - counts) * _BLOCKS // counts.sum()
        starts = np.flatnonzero(np.diff(block, prepend=-1))
        # The last bits of a sum vary between calls, and must not break ties.
        joined = Series(np.add.reduceat(sums, starts).round(9), np.add.reduceat(counts, starts))
        return _History(self.bins[starts], joined, self.deviation)


def shifts(line: Timeline, rules: Rules) -> pl.DataFrame:
    """One row per shift, the largest first."""
    histories = {name: _histories(line.bins, name) for name in dimensions_of(rules)}
    tests = sum(_is_testable(each) for of in histories.values() for each in of.values())
    rows = [row for name, of in histories.items() for row in _shifts_in(name, of, tests)]
    onsets = line.bins.group_by("bin").agg(pl.col("tick", "time").min())
    return (
        pl.DataFrame(rows, _COLUMNS, orient="row")
        .join(onsets.cast({"time": TIME}), on="bin")
        .with_columns(change=pl.col("after") - pl.col("before"))
        .sort(-pl.col("change").abs().round(9), "place", "dimension", "bin")
        .select(
            "place", "dimension", "tick", "time", "before", "after", "change", "p_value", "shared"
        )
    )


def _histories(bins: pl.DataFrame, dimension: str) -> dict[str, _History]:
    names = [f"{part}.{dimension}" for part in ("n", "sum", "squares")]
    rows = bins.select("place", "bin", *names).filter(pl.col(names[0]) > 0)
    at, counts, sums, squares = (rows[name].to_numpy() for name in ("bin", *names))
    lengths = rows["place"].rle().struct.unnest()
    histories = {}
    for place, span in zip(lengths["value"], pairwise([0, *lengths["len"].cum_sum()]), strict=True):
        own = slice(*span)
        n = counts[own].sum()
        variance = max(0, squares[own].sum() / n - (sums[own].sum() / n) ** 2)
        histories[place] = _History(at[own], Series(sums[own], counts[own]), sqrt(variance))
    return histories


def _is_testable(history: _History) -> bool:
    return len(history.bins) >= FEWEST_BLOCKS and history.deviation > _ROUNDING


def _shifts_in(
    dimension: str, places: dict[str, _History], tests: int
) -> Iterator[tuple[Any, ...]]:
    """Each place is tested where most places shift together, and searched for shifts of its own."""
    common = {}
    for at, before, after, p_value in _shared_shifts(list(places.values())):
        common[at] = after - before
        yield ALL_PLACES, dimension, at, before, after, p_value, True
    for place, history in places.items():
        if not _is_testable(history):
            continue
        bins, series, deviation = history.in_blocks()
        bin_at = {int(bins.searchsorted(at)): at for at in common if bins[0] < at <= bins[-1]}
        given = {edge: common[at] for edge, at in bin_at.items()}
        found = changes(series, _LEAST_SIZE * deviation, _FALSE_ALARMS, tests, given)
        for edge, before, after, p_value, match in found:
            at = bins[edge] if match is None else bin_at[match]
            yield place, dimension, at, before, after, p_value, match is not None


def _shared_shifts(places: list[_History]) -> Iterator[tuple[int, float, float, float]]:
    """The bin, the levels and the p-value of each shift of all episodes that most places show."""
    if len(places) < _FEWEST_SHARING or not _is_testable(pooled := _pooled(places)):
        return
    bins, series, deviation = pooled.in_blocks()
    found = changes(series, _LEAST_SIZE * deviation, _FALSE_SHARED)
    edges = [bins[0], *(bins[each.edge] for each in found), pooled.bins[-1] + 1]
    for index, (edge, before, after, p_value, _) in enumerate(found):
        if _is_widespread(places, edges[index : index + 3], after - before):
            yield bins[edge], before, after, p_value


def _pooled(places: list[_History]) -> _History:
    """Each place counts against its own mean, so that traffic moving between places is no shift."""
    at = np.concatenate([each.bins for each in places])
    counts = np.bincount(at, np.concatenate([each.series.counts for each in places]))
    residuals = np.concatenate([each.series.residuals([0, len(each.bins)]) for each in places])
    mean = sum(each.series.sums.sum() for each in places) / counts.sum()
    variance = sum(each.deviation**2 * each.series.counts.sum() for each in places) / counts.sum()
    bins = np.flatnonzero(counts)
    sums = np.bincount(at, residuals) + mean * counts
    return _History(bins, Series(sums[bins], counts[bins].astype(np.float64)), sqrt(variance))


def _is_widespread(places: list[_History], window: list[int], change: float) -> bool:
    """Most places moved at least half as far, and it is clear without the clearest of them."""
    moves, evidence = [], []
    for bins, series, deviation in places:
        start, edge, end = bins.searchsorted(window)
        if start < edge < end:
            before, after = series.part(start, end).levels([0, edge - start, end - start])
            sizes = series.counts[start:edge].sum(), series.counts[edge:end].sum()
            error = max(deviation, _ROUNDING) * sqrt(1 / sizes[0] + 1 / sizes[1])
            moves.append((after - before) / change)
            evidence.append((after - before) / error * np.sign(change))
    if len(moves) < _FEWEST_SHARING:
        return False
    # Among equal places, the lower median keeps one half from speaking for the other.
    is_majority = sorted(moves)[(len(moves) - 1) // 2] > 0.5
    return bool(is_majority and sum(evidence) - max(evidence) > 3 * sqrt(len(moves) - 1))


def _job(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    """Every place is read whatever `--place` says, so that a row does not depend on it."""
    rules = ledgers.rules
    updates = pulls.updates(ledgers, replace(query, where=_only(query, "agent")))
    if query.since or query.until:
        require_clock(updates, "belief_updates", "time", "--as-of-tick")
    line = timeline(updates, rules)
    if line.left_out:
        log.warning(
            "shifts leaves out %s with no %s.", counted(line.left_out, "episode"), line.clock
        )
    rows = query.in_period(query.matching(shifts(line, rules).lazy(), "dimension"))
    if asked := query.where.get("place"):
        groups = group_of(rules)
        rows = rows.filter(pl.col("place").is_in([groups.get(name, name) for name in asked]))
    return rows


def _only(query: Query, column: str) -> dict[str, tuple[str, ...]]:
    return {name: values for name, values in query.where.items() if name == column}


RESULTS = (
    Result(
        "shifts",
        "One row per lasting change in what agents meet or hear at a place (or group): the tick "
        "and time at which it began, an episode's mean pull on the score before and after, and "
        f"whether most places share it. Such a change also has a row for `{ALL_PLACES}`.",
        _job,
        ("place", "dimension", "agent"),
        ("since", "until", *places.AS_OF),
        lambda ledgers: pl.concat(
            [places.names(ledgers), pl.LazyFrame({"place": [ALL_PLACES]})], how="diagonal"
        ),
    ),
)
