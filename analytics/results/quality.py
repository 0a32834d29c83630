"""What was read, how each record ended, and why."""

import polars as pl

from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.schemas.messages import OUTCOMES

PROGRESS = Aggregate(
    "progress",
    "progress",
    lambda rows: rows.group_by("run", "stream", "outcome", "reason", "source", "partition").agg(
        pl.col("records").sum(), pl.col("time", "offset", "lag").max_by("time")
    ),
)

POSITION = (
    pl.when(pl.col("partition").is_null())
    .then(pl.format("{}:{}", "source", "offset"))
    .otherwise(pl.format("{}[{}]@{}", "source", "partition", "offset"))
    .alias("position")
)


def counts(ledgers: Ledgers, first_run: int = 0) -> pl.LazyFrame:
    """Per stream, the records read and how they ended."""
    return (
        _progress(ledgers, first_run)
        .group_by("stream")
        .agg(
            pl.col("records").filter(pl.col("outcome") == outcome).sum().alias(outcome)
            for outcome in ("read", *OUTCOMES)
        )
        .sort("stream")
    )


def reasons(ledgers: Ledgers, first_run: int = 0) -> pl.LazyFrame:
    """Why records were ignored or refused, and the warnings: the commonest first."""
    return (
        _progress(ledgers, first_run)
        .drop_nulls("reason")
        .group_by("stream", "outcome", "reason")
        .agg(pl.col("records").sum())
        .sort(-pl.col("records"), "stream", "outcome", "reason")
    )


def _progress(ledgers: Ledgers, first_run: int) -> pl.LazyFrame:
    return ledgers.present(PROGRESS).filter(pl.col("run") >= first_run)


def status(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    positions = (
        _progress(ledgers, 0)
        .filter(pl.col("outcome") == "read")
        .sort("run")
        .unique(["stream", "source", "partition"], keep="last")
        .sort("source", "partition")
        .group_by("stream")
        .agg(POSITION.str.join(" "), pl.col("lag").sum(), updated=pl.col("time").max())
    )
    return query.matching(counts(ledgers).join(positions, on="stream", how="left")).sort("stream")


def dead_letters(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    where = ("source", "partition", "offset", "row")
    position = pl.concat_str(POSITION, "row", separator="#", ignore_nulls=True)
    return (
        query.matching(ledgers.scan("dead_letters"))
        .sort("stream", *where)
        .select("stream", position, "reason", "record", *where)
    )


RESULTS = (
    Result(
        "status",
        "One row per stream: records read and how they ended, the position and the lag.",
        status,
        ("stream",),
    ),
    Result(
        "reasons",
        "One row per stream and reason for ignoring or refusing records, or warning.",
        lambda ledgers, query: query.matching(reasons(ledgers)),
        ("stream",),
    ),
    Result(
        "dead-letters",
        "One row per refused record: its position, the reason and the original bytes.",
        dead_letters,
        ("stream",),
    ),
)
