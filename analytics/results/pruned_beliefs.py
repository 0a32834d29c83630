"""The summary of `belief_updates`: one row stands for all of a belief's pruned episodes.

It has the last one's scores, the sums behind the track record, and sums of the episodes' shares of
those scores. Later episodes scale every earlier share alike, so those sums stay true.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.results.pulls import kept, pull_terms
from beliefwax.analytics.results.shares import IS_HEARSAY, SHARE_SUMS, share_terms
from beliefwax.analytics.summary import Summary

_BELIEF = ("agent", "place")
_LAST = ("seen_time", "seen_tick", "episodes", "seq")
_TINY = 1e-30


def summary(ledgers: Ledgers) -> Summary:
    dimensions = ledgers.rules.places.dimensions

    def start(updates: pl.LazyFrame) -> pl.LazyFrame:
        added = {name: pl.col(f"pull.{name}").fill_null(0) * pl.col("alpha") for name in dimensions}
        return updates.select(
            *(*_BELIEF, *dimensions, *_LAST),
            *pull_terms(dimensions),
            *(kept(name).alias(f"kept.{name}") for name in dimensions),
            *(
                term.alias(f"{part}.{name}")
                for name in dimensions
                for part, term in share_terms(added[name]).items()
            ),
            pl.lit(1, pl.Int64).alias("n.episodes"),
            IS_HEARSAY.cast(pl.Int64).alias("n.hearsay_episodes"),
        )

    return Summary(
        "belief_updates", lambda rows: _joined(rows.collect(), dimensions).lazy(), _BELIEF, start
    )


def _joined(rows: pl.DataFrame, dimensions: Sequence[str]) -> pl.DataFrame:
    """One row per stretch of consecutive episodes, since a file may have a few out of order.

    NumPy takes one column at a time, in a fraction of the time and memory of a `group_by`.
    """
    if rows.is_empty():
        return rows
    beliefs = rows.select(pl.struct(_BELIEF).hash()).to_series().to_numpy()
    order = np.lexsort((rows["episodes"].to_numpy(), beliefs))

    def column(name: str) -> NDArray[Any]:
        return rows[name].fill_null(0).to_numpy()[order]

    beliefs, episodes = beliefs[order], column("episodes")
    follows = (episodes - column("n.episodes"))[1:] == episodes[:-1]
    starts = np.flatnonzero(np.r_[True, ~follows | (beliefs[1:] != beliefs[:-1])])
    lengths = np.diff(starts, append=len(order))
    ends = starts + lengths - 1
    totals = {"steps": np.maximum.reduceat(column("steps"), starts)}
    for name in rows.select(r"^(n|sum|squares)\..*$").columns:
        totals[name] = np.add.reduceat(column(name), starts)
    for name in dimensions:
        factors = column(f"kept.{name}")
        totals[f"kept.{name}"] = np.multiply.reduceat(factors, starts)
        factors[starts] = 1  # nothing comes before these, and they may be tiny
        logs = np.log(factors.clip(_TINY)).cumsum()
        later = np.exp(logs[ends].repeat(lengths) - logs)  # the product of the factors that follow
        for part, power in SHARE_SUMS.items():
            shares = column(f"{part}.{name}") * later**power
            totals[f"{part}.{name}"] = np.add.reduceat(shares, starts)
    return rows.select(*_BELIEF, *dimensions, *_LAST)[order[ends]].hstack(pl.DataFrame(totals))
