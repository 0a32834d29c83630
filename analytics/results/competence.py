"""How good an agent is at each capability, and whether that is changing."""

import polars as pl

from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.query import Query
from beliefwax.analytics.results.moment import THING, Moment, moment_of


def recent_outcomes(ledgers: Ledgers) -> Aggregate:
    window = ledgers.rules.query.trend.window
    columns = (*THING, "time", "score", "outcome", "outcomes", "seq")

    def reduce(rows: pl.LazyFrame) -> pl.LazyFrame:
        tasks = rows.filter(pl.col("domain") == "COMPETENCE").select(columns)
        newest = tasks.group_by(THING).agg(newest=pl.col("outcomes").max())
        is_recent = pl.col("outcomes") > pl.col("newest") - window
        return tasks.join(newest, on=THING).filter(is_recent).select(columns)

    return Aggregate(f"outcomes-{window}", "vital_updates", reduce)


def competence(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    return competence_at(moment_of(ledgers, query))


def competence_at(moment: Moment) -> pl.LazyFrame:
    rules = moment.ledgers.rules.query.trend
    tasks = moment.reduced(recent_outcomes(moment.ledgers)).rename({"name": "capability"})
    x, y = (pl.col(name) - pl.col(name).mean() for name in ("outcomes", "outcome"))
    xx, xy, yy, count = pl.col("xx"), pl.col("xy"), pl.col("yy"), pl.col("count")
    slope = pl.when(count >= rules.min_outcomes).then(xy / xx * pl.col("varies"))
    error = ((yy - xy * xy / xx).clip(0) / (count - 2) / xx).sqrt()
    trend = (
        pl.when(slope > rules.standard_errors * error)
        .then(pl.lit("improving"))
        .when(slope < -rules.standard_errors * error)
        .then(pl.lit("declining"))
        .when(slope.is_not_null())
        .then(pl.lit("stable"))
    )
    return (
        moment.query.matching(tasks)
        .sort("outcomes")  # sums of floats depend on their order
        .group_by("agent", "capability")
        .agg(
            pl.col("score", "outcomes").last(),
            last_outcome=pl.col("time").max(),
            count=pl.len().cast(pl.Int64),
            varies=pl.col("outcome").min() < pl.col("outcome").max(),  # else `xy` is rounding
            xx=(x * x).sum(),
            xy=(x * y).sum(),
            yy=(y * y).sum(),
        )
        .with_columns(trend=trend, slope=slope)
        .select("agent", "capability", "score", "trend", "slope", "outcomes", "last_outcome")
        .sort("agent", "capability")
    )
