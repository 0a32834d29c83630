"""The summary of `belief_updates`: one row stands for all of a belief's pruned episodes.

It has the last one's scores, the sums behind the track record, and sums of the episodes' shares of
those scores. Later episodes scale every earlier share alike, so those sums stay true.
"""

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.results.pulls import kept, pull_terms
from beliefwax.analytics.results.shares import IS_HEARSAY, SHARE_SUMS, share_terms
from beliefwax.analytics.summary import Summary

_BELIEF = ("agent", "place")
_LAST = ("seen_time", "seen_tick", "episodes", "seq")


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

    def reduce(rows: pl.LazyFrame) -> pl.LazyFrame:
        """Joins consecutive episodes only, since a file may have a few out of order."""
        episodes, belief = pl.col("episodes"), pl.col(_BELIEF)
        follows = (episodes - pl.col("n.episodes")).eq_missing(episodes.shift())
        is_same = pl.all_horizontal(belief.eq_missing(belief.shift()))
        later = {
            name: pl.col(f"kept.{name}").shift(-1, fill_value=1).cum_prod(reverse=True)
            for name in dimensions
        }
        return (
            rows.sort(*_BELIEF, "episodes")
            .with_columns(_stretch=(~(follows & is_same)).cum_sum())
            .with_columns(each.over("_stretch").alias(f"_{name}") for name, each in later.items())
            .group_by("_stretch")
            .agg(
                pl.col(*_BELIEF, *dimensions, *_LAST).last(),
                pl.col(r"^(n|sum|squares)\..*$").sum(),
                pl.col("steps").max(),
                pl.col(r"^kept\..*$").product(),
                *(
                    (pl.col(f"{part}.{name}") * pl.col(f"_{name}") ** power).sum()
                    for name in dimensions
                    for part, power in SHARE_SUMS.items()
                ),
            )
            .drop("_stretch")
        )

    return Summary("belief_updates", reduce, _BELIEF, start)
