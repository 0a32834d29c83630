"""How long each state of a belief stood, for trends.

A point is a place in a period that touched it. A span is a belief's scores, with the points at
which they stand. Periods are taken a range at a time, and only each belief's last scores are
carried from one range to the next.
"""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beliefwax.analytics.folding import SLICES_IN_A_RANGE, Slices, fold, ranges
from beliefwax.analytics.results.numbering import Beliefs
from beliefwax.analytics.results.opinion import BELIEF_KEY, IS_PRUNED
from beliefwax.schemas.rules import Rules


class History(NamedTuple):
    latest: pl.LazyFrame
    """Each belief's last update."""
    updates: Slices


class Sweep:
    """Goes through history in the order of its periods. Give `advance` each of `ranges` in turn."""

    def __init__(
        self, history: History, period: pl.Expr, rules: Rules, since: datetime | None
    ) -> None:
        self._beliefs, dimensions = Beliefs(history.latest, rules), rules.places.dimensions
        self._places = self._beliefs.rows["_place"].to_numpy()
        self._is_held = np.zeros(len(self._beliefs), np.bool_)
        self._scores = {name: np.zeros(len(self._beliefs)) for name in dimensions}
        is_recent = pl.col("seen_time") >= since if since else pl.lit(True)
        flags = {"_wanted": is_recent & ~IS_PRUNED, "_is_pruned": IS_PRUNED}
        updates = [
            rows.select(BELIEF_KEY, "episodes", *dimensions, _period=period, **flags)
            for rows in history.updates
        ]
        self.ranges = list(ranges(updates, "_period")) or [[updates[0].clear()]]

    def advance(self, slices: Slices) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A range's points, numbered by `_point`, and its spans, from `_point` to before `_end`.

        A point is `_wanted` if it has an episode from `since` on that was not pruned.
        """
        states = fold(slices, self._last_of_each_period, SLICES_IN_A_RANGE + 1)
        own, voices = self._beliefs.numbers(states["_key"]), self._beliefs.rows["_voice"]
        points, point = self._points(states.with_columns(_place=self._places[own]))
        # A place's points are numbered from its edge to the next place's.
        edges = points["_place"].to_numpy().searchsorted(np.arange(len(self._beliefs.places) + 1))
        begins, ends = (edges.astype(np.uint32)[self._places + side] for side in (0, 1))
        is_first, is_last = np.diff(own, prepend=-1) != 0, np.diff(own, append=-1) != 0
        end = np.where(is_last, ends[own], np.roll(point, -1))
        new = states.select(*self._scores, agent=voices.gather(own), _point=point, _end=end)
        ends[own[is_first]] = point[is_first]
        stands = np.flatnonzero(self._is_held & (begins < ends))
        carried = pl.DataFrame(
            {name: scores[stands] for name, scores in self._scores.items()}
            | {"agent": voices.gather(stands), "_point": begins[stands], "_end": ends[stands]}
        )
        self._is_held[own] = True
        for name, scores in self._scores.items():
            scores[own[is_last]] = states[name].to_numpy()[is_last]
        return points, pl.concat([carried, new])

    def _last_of_each_period(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Belief by belief, in order."""
        updates = rows.collect(engine="in-memory")
        order, own = self._beliefs.in_order(updates)
        periods = updates["_period"].to_physical().to_numpy()[order]
        last = pl.Series(order[(np.diff(own, append=-1) != 0) | (periods != np.roll(periods, -1))])
        return pl.LazyFrame([column.rechunk().gather(last) for column in updates])

    def _points(self, states: pl.DataFrame) -> tuple[pl.DataFrame, NDArray[np.uint32]]:
        """The points by place and period, and each state's."""
        key, flags = ("_place", "_period"), pl.col("_wanted", "_is_pruned").any()
        points = states.lazy().group_by(key).agg(flags).sort(key).with_row_index("_point").collect()
        own = states.select(key).join(points, on=key, how="left", maintain_order="left")["_point"]
        named = points.with_columns(
            place=self._beliefs.places.gather(points["_place"]),
            _beliefs=np.bincount(self._places)[points["_place"].to_numpy()],
        )
        return named.rename({"_period": "period"}), own.to_numpy()
