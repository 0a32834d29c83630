"""An episode's pull: the value towards which it moved a score.

Scores start at 0 and grow with visits, so they say how well a place is known as much as how good
it is. Pulls do not: their mean is steady while a place behaves the same.
"""

from collections.abc import Sequence

import polars as pl

from beliefwax.analytics.folding import Slices, sliced
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query
from beliefwax.analytics.results.opinion import IS_FIRST, IS_PRUNED, initial
from beliefwax.schemas.rules import Rules

ALL_PLACES = "(all places)"


def updates(ledgers: Ledgers, query: Query) -> Slices:
    """The updates with their pulls, up to the moment asked for."""
    slices = query.slices(ledgers, "belief_updates", "agent", "place")
    if ledgers.manifest.format > 1:
        return [rows.filter(~IS_PRUNED) for rows in slices] if ledgers.cut else slices
    chains = pl.concat(slices).sort("agent", "place", "seq")
    return sliced([with_pulls(chains, ledgers.rules).collect().lazy()])


def with_pulls(chains: pl.LazyFrame, rules: Rules) -> pl.LazyFrame:
    """Pulls from the scores, for format 1. Each update must follow its belief's previous one."""
    return chains.with_columns(
        pl.when(pl.col(f"{name}_steps") == 0)
        .then(0.0)
        .when(pl.col("alpha") > 0)  # else the score did not move, and the pull is unknown
        .then(addend(rules, name) / pl.col("alpha"))
        .alias(f"pull.{name}")
        for name in rules.places.dimensions
    )


def pull_terms(dimensions: Sequence[str]) -> list[pl.Expr]:
    """What each update adds to the count, sum and sum of squares of its belief's pulls."""
    pull = {name: pl.col(f"pull.{name}") for name in dimensions}
    has_any = pl.any_horizontal(each.is_not_null() for each in pull.values())
    return [
        *(pull[name].is_not_null().cast(pl.Int64).alias(f"n.{name}") for name in pull),
        *(pull[name].alias(f"sum.{name}") for name in pull),
        *((pull[name] ** 2).alias(f"squares.{name}") for name in pull),
        has_any.cast(pl.Int64).alias("n.overall"),
        pl.max_horizontal(f"{name}_steps" for name in dimensions).alias("steps"),
    ]


def kept(dimension: str) -> pl.Expr:
    """An episode turns a score into `score * kept + addend`."""
    return (1 - pl.col("alpha")) ** pl.col(f"{dimension}_steps")


def addend(rules: Rules, dimension: str) -> pl.Expr:
    """Each update must follow its belief's previous one."""
    score = pl.col(dimension)
    before = pl.when(IS_FIRST).then(initial(rules, dimension)).otherwise(score.shift())
    return score - kept(dimension) * before


def weights_of(rules: Rules, dimension: str) -> dict[str, float]:
    """What a dimension is made of: itself, or for `overall` those with a weight."""
    if dimension != "overall":
        return {dimension: 1.0}
    return {name: weight for name, weight in rules.weights().items() if weight} or rules.weights()
