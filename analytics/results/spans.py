"""How long each state of a belief stood, for trends.

A point is a place in a period that touched it. A span is a belief's scores, with the points at
which they stand. Periods are taken a range at a time, and only each belief's last scores are
carried from one range to the next.
"""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from beliefwax.analytics.folding import SLICES_IN_A_RANGE, Slices, fold, ranges
from beliefwax.analytics.results.numbering import Beliefs
from beliefwax.analytics.results.opinion import BELIEF_KEY, IS_PRUNED
from beliefwax.schemas.arrays import Indices
from beliefwax.schemas.rules import Rules


class History(NamedTuple):
    latest: pl.LazyFrame
    """Each belief's last update."""
    updates: Slices


def spans_by_range(
    history: History, period: pl.Expr, rules: Rules, since: datetime | None
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Each range's points, numbered by `_point`, and its spans, from `_point` to before `_end`.

    A point is `_wanted` if it has an episode from `since` on that was not pruned.
    """
    beliefs, dimensions = Beliefs(history.latest, rules), rules.places.dimensions
    place, voice = beliefs.rows["_place"].to_numpy(), beliefs.rows["_voice"].to_numpy()
    is_recent = pl.col("seen_time") >= since if since else pl.lit(True)
    flags = {"_wanted": is_recent & ~IS_PRUNED, "_is_pruned": IS_PRUNED}
    updates = [
        rows.select(BELIEF_KEY, "episodes", *dimensions, _period=period, **flags)
        for rows in history.updates
    ]
    carried = {name: np.zeros(len(beliefs)) for name in dimensions}
    is_held = np.zeros(len(beliefs), np.bool_)
    for slices in list(ranges(updates, "_period")) or [[updates[0].clear()]]:
        states = fold(slices, partial(_last_of_each_period, beliefs), SLICES_IN_A_RANGE + 1)
        own = beliefs.numbers(states["_key"])
        points, point = _points(states.with_columns(_place=place[own]), beliefs)
        # A place's points are numbered from its edge to the next place's.
        edges = points["_place"].to_numpy().searchsorted(np.arange(len(beliefs.places) + 1))
        is_first, is_last = np.diff(own, prepend=-1) != 0, np.diff(own, append=-1) != 0
        begins, ends = edges[place], edges[place + 1]
        end = np.where(is_last, ends[own], np.roll(point, -1))
        ends[own[is_first]] = point[is_first]
        old = np.flatnonzero(is_held & (begins < ends))
        spans = pl.concat(
            [
                pl.DataFrame(
                    {"agent": voice[old], "_point": begins[old], "_end": ends[old]}
                    | {name: scores[old] for name, scores in carried.items()}
                ),
                states.select(agent=voice[own], _point=point, _end=end).hstack(states[dimensions]),
            ]
        )
        yield points, spans.cast({"_point": pl.UInt32, "_end": pl.UInt32})
        is_held[own] = True
        for name, scores in carried.items():
            scores[own[is_last]] = states[name].to_numpy()[is_last]


def _last_of_each_period(beliefs: Beliefs, rows: pl.LazyFrame) -> pl.LazyFrame:
    """Belief by belief, in order."""
    updates = rows.collect(engine="in-memory").rechunk()
    order, own = beliefs.in_order(updates)
    periods = updates["_period"].to_physical().to_numpy()[order]
    last: Indices = order[(np.diff(own, append=-1) != 0) | (periods != np.roll(periods, -1))]
    return updates[last].lazy()


def _points(states: pl.DataFrame, beliefs: Beliefs) -> tuple[pl.DataFrame, Indices]:
    """The points by place and period, and each state's."""
    key = ("_place", "_period")
    points = (
        states.lazy().group_by(key).agg(pl.col("_wanted", "_is_pruned").any()).sort(key).collect()
    ).with_row_index("_point")
    own = states.select(key).join(points, on=key, how="left", maintain_order="left")["_point"]
    sizes = np.bincount(beliefs.rows["_place"].to_numpy())[points["_place"].to_numpy()]
    named = points.with_columns(place=beliefs.places.gather(points["_place"]), _beliefs=sizes)
    return named.rename({"_period": "period"}), own.cast(pl.Int64).to_numpy()
