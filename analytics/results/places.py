"""Beliefs about places, and what they add up to."""

from dataclasses import replace

import polars as pl

from beliefwax.analytics.folding import Slices
from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results.belief_table import last_rows
from beliefwax.analytics.results.opinion import (
    BELIEF,
    agreement,
    dimensions_asked,
    distribution,
    initial,
    overall,
    place_or_group,
    spread,
    with_members,
    with_whole_groups,
)
from beliefwax.analytics.results.spans import History
from beliefwax.analytics.results.trends import trend
from beliefwax.schemas.errors import BeliefwaxError

AS_OF = ("as_of", "as_of_tick")


def latest_beliefs(ledgers: Ledgers) -> Aggregate:
    columns = ["agent", "place", *ledgers.rules.places.dimensions, "episodes", "seq"]

    def reduce(rows: pl.LazyFrame) -> pl.LazyFrame:
        # On a long ledger, two passes take half the time and memory of `last_by`.
        latest = rows.group_by(BELIEF).agg(pl.col("seq").max()).select("seq")
        wanted = latest.collect(engine="streaming").to_series().implode()
        return rows.select(columns).filter(pl.col("seq").is_in(wanted))

    def reduce_few(rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.select(columns).filter(pl.col("seq") == pl.max("seq").over(BELIEF))

    def reduce_many(slices: Slices) -> pl.DataFrame:
        return last_rows([rows.select(columns) for rows in slices])

    return Aggregate("beliefs", "belief_updates", reduce, None, BELIEF, reduce_few, reduce_many)


def names(ledgers: Ledgers) -> pl.LazyFrame:
    """Every agent, place, group and dimension, for the filters."""
    rules = ledgers.rules
    known = [
        *(ledgers.names_in(latest_beliefs(ledgers), column) for column in BELIEF),
        pl.LazyFrame({"place": [*rules.query.groups, *rules.places.initial]}, {"place": pl.String}),
        pl.LazyFrame({"dimension": [*rules.places.dimensions, "overall"]}),
    ]
    return pl.concat(known, how="diagonal")


def latest(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    """The last update of each belief that is asked for."""
    return query.matching(query.reduced(ledgers, latest_beliefs(ledgers)), *BELIEF)


def history(ledgers: Ledgers, query: Query) -> History:
    """A place that is asked for brings its whole group."""
    query = with_whole_groups(query, ledgers.rules)
    return History(latest(ledgers, query), query.slices(ledgers, "belief_updates", *BELIEF))


def beliefs(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    query = with_members(query, ledgers.rules)
    return latest(ledgers, query).drop("seq").sort("agent", "place")


def places(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    rules = ledgers.rules
    if query.every is not None and query.by != ("tick",):
        raise BeliefwaxError("--every spaces the rows of a trend over ticks; add --by tick")
    if query.by:
        return trend(history(ledgers, query), rules, query)
    if query.since or query.until:
        raise BeliefwaxError(
            "--since and --until bound a trend; add --by day or --by tick, or use --as-of"
        )
    held = latest(ledgers, with_whole_groups(query, rules)).with_columns(place_or_group(rules))
    # A dimension at a time: while Polars takes quantiles, a server's quick queries wait for it.
    each = [replace(query, where={"dimension": (name,)}) for name in dimensions_asked(rules, query)]
    parts = (spread(held, "place", rules, one, distribution).collect() for one in each or [query])
    return pl.concat(parts).lazy().sort("place", "dimension")


def ranking(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    dimension = pl.col("dimension")

    def of(column: str, name: str = "overall") -> pl.Expr:
        return pl.col(column).filter(dimension == name).first()

    rules = ledgers.rules
    held = latest(ledgers, with_whole_groups(query, rules)).with_columns(place_or_group(rules))
    held = held.collect().lazy()  # both branches read it
    return (
        spread(held, "place", rules, query, agreement)
        .group_by("place")
        .agg(
            *(of("mean", name).alias(name) for name in ("overall", *rules.places.dimensions)),
            *map(of, ("agents", "consensus", "polarisation")),
        )
        .join(held.group_by("place").agg(pl.col("episodes").sum()), on="place")
        .sort(-pl.col("overall").round(12), "place")  # the last bits of a mean vary between calls
        .select(pl.int_range(1, pl.len() + 1).alias("rank"), pl.all())
    )


def best(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    rules = ledgers.rules
    query = with_members(query, rules)
    choices = latest(ledgers, query).with_columns(_order="place")
    if offered := query.where.get("place"):
        # A place that the agent has never met is still on offer, at its initial scores.
        anywhere = {column: values for column, values in query.where.items() if column != "place"}
        agents = latest(ledgers, replace(query, where=anywhere)).select("agent").unique()
        choices = (
            agents.join(pl.LazyFrame({"place": offered}).with_row_index("_order"), how="cross")
            .join(choices.drop("_order"), on=("agent", "place"), how="left")
            .with_columns(
                pl.col("episodes").fill_null(0),
                *(pl.col(name).fill_null(initial(rules, name)) for name in rules.places.dimensions),
            )
        )
    return (
        choices.with_columns(overall(rules))
        .sort("agent", -pl.col("overall"), "_order")
        .unique("agent", keep="first", maintain_order=True)
        .select("agent", "place", "overall", *rules.places.dimensions, "episodes")
    )


RESULTS = (
    Result(
        "beliefs",
        "One row per agent and place: its scores, and the episodes behind them.",
        beliefs,
        BELIEF,
        AS_OF,
        names,
        quick_with="agent",
    ),
    Result(
        "places",
        "One row per place (or group) and dimension: how opinion about it is spread. "
        "With `--by tick` or `--by day`, over time.",
        places,
        ("place", "dimension", "agent"),
        ("by", "every", "since", "until", *AS_OF),
        names,
    ),
    Result(
        "ranking",
        "One row per place (or group), the best first: its mean scores, how far agents agree, "
        "and the episodes behind them.",
        ranking,
        ("place", "agent"),
        AS_OF,
        names,
    ),
    Result(
        "best",
        "One row per agent: the place that it rates highest, among those given with `--place` "
        "or else those that it knows.",
        best,
        BELIEF,
        AS_OF,
        names,
        quick_with="agent",
    ),
)
