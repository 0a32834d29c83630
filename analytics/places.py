"""Beliefs about places, and what they add up to."""

import polars as pl

from beliefwax.analytics.ledgers import Ledgers, Reduction, last_by
from beliefwax.analytics.query import Query, Result


def latest_beliefs(ledgers: Ledgers) -> Reduction:
    columns = ["agent", "place", *ledgers.rules.places.dimensions, "episodes", "seq"]
    return Reduction(
        "beliefs", "belief_updates", lambda rows: last_by(rows.select(columns), "agent", "place")
    )


def beliefs(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    rows = query.matching(query.reduced(ledgers, latest_beliefs(ledgers)))
    return rows.drop("seq").sort("agent", "place")


def places(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    rules = ledgers.rules
    overall = pl.sum_horizontal(pl.col(name) * w for name, w in rules.query.overall.items())
    scores = (
        query.reduced(ledgers, latest_beliefs(ledgers))
        .with_columns(overall=overall)
        .unpivot(
            [*rules.places.dimensions, "overall"],
            index="place",
            variable_name="dimension",
            value_name="score",
        )
    )
    score = pl.col("score")
    return (
        query.matching(scores)
        .group_by("place", "dimension")
        .agg(
            agents=pl.len(),
            mean=score.mean(),
            std=score.std(ddof=0),
            p10=score.quantile(0.1, "linear"),
            median=score.median(),
            p90=score.quantile(0.9, "linear"),
            share_negative=(score < 0).mean(),
            polarisation=(1 - score.mean().abs() / score.abs().mean()).fill_nan(0),
        )
        .sort("place", "dimension")
    )


RESULTS = (
    Result(
        "beliefs",
        "One row per agent and place: its scores, and the episodes behind them.",
        beliefs,
        ("agent", "place"),
        ("as_of", "as_of_tick"),
    ),
    Result(
        "places",
        "One row per place and dimension: how opinion about it is spread.",
        places,
        ("place", "dimension"),
        ("as_of", "as_of_tick"),
    ),
)
