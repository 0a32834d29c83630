"""What the place results share: groups, the overall score, and the spread of opinion."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import polars as pl

from beliefwax.analytics.query import Query
from beliefwax.schemas.rules import Rules

Measures = Callable[[pl.Expr], pl.Expr]
"""Aggregates a column of scores into a struct."""

BELIEF = ("agent", "place")
BELIEF_KEY = (pl.col("agent").hash(1) + pl.col("place").hash(2)).alias("_key")
"""64 bits stand for a belief, as they do in the model. A struct's hash takes ten times as long."""
IS_FIRST = pl.col("episodes") == 1
"""Among updates: a belief's first."""
IS_PRUNED = pl.col("channel").is_null()
"""Among updates: one that stands for all the pruned episodes of its belief."""


def overall(rules: Rules) -> pl.Expr:
    """It is linear, so it serves for shares of scores as it does for scores."""
    weighted = (pl.col(name) * weight for name, weight in rules.weights().items())
    return pl.sum_horizontal(weighted).alias("overall")


def initial(rules: Rules, dimension: str) -> pl.Expr:
    """The score from which a belief about the row's place starts."""
    starts = {place: of[dimension] for place, of in rules.places.initial.items() if dimension in of}
    if not starts:
        return pl.lit(0.0)
    return pl.col("place").replace_strict(starts, default=0.0, return_dtype=pl.Float64)


def place_or_group(rules: Rules) -> pl.Expr:
    groups = group_of(rules)
    return pl.col("place").replace(groups) if groups else pl.col("place")


def with_members(query: Query, rules: Rules) -> Query:
    """Spell out the groups that `--place` names. A name that is also a place's means that place."""
    if "place" not in query.where:
        return query
    groups = {name: members for name, members in rules.query.groups.items() if name not in members}
    return _with_places(query, query.where["place"], groups)


def with_whole_groups(query: Query, rules: Rules) -> Query:
    """Widen `--place` to every place in the groups that it names or touches."""
    if "place" not in query.where:
        return query
    groups = group_of(rules)
    named = (groups.get(place, place) for place in query.where["place"])
    return _with_places(query, named, rules.query.groups)


def _with_places(query: Query, names: Iterable[str], groups: dict[str, tuple[str, ...]]) -> Query:
    places = tuple(place for name in names for place in groups.get(name, (name,)))
    return replace(query, where={**query.where, "place": places})


def dimensions_of(rules: Rules) -> list[str]:
    return [*rules.places.dimensions, "overall"]


def dimensions_asked(rules: Rules, query: Query) -> list[str]:
    every = dimensions_of(rules)
    return [name for name in every if name in query.where.get("dimension", every)]


def per_dimension(
    rows: pl.LazyFrame, key: str, measures: Measures, asked: list[str]
) -> pl.LazyFrame:
    """One row per value of `key` and dimension, with the fields of the struct `measures` gives."""
    return (
        rows.group_by(key)
        .agg(measures(pl.col(name)).alias(name) for name in asked or ["overall"])
        .unpivot(index=key, variable_name="dimension", value_name="_value")
        .filter(pl.col("dimension").is_in(asked))
        .unnest("_value")
    )


def spread(
    beliefs: pl.LazyFrame, key: str, rules: Rules, query: Query, measures: Measures
) -> pl.LazyFrame:
    """Measures of the agents' scores. In a group, each agent has its mean as its voice."""
    if rules.query.groups:
        beliefs = beliefs.group_by(key, "agent").agg(pl.col(*rules.places.dimensions).mean())
    asked = dimensions_asked(rules, query)
    return per_dimension(beliefs.with_columns(overall(rules)), key, measures, asked)


def distribution(score: pl.Expr) -> pl.Expr:
    return agreement(
        score,
        std=score.std(ddof=0),
        p10=score.quantile(0.1, "linear"),
        p25=score.quantile(0.25, "linear"),
        median=score.median(),
        p75=score.quantile(0.75, "linear"),
        p90=score.quantile(0.9, "linear"),
    )


def agreement(score: pl.Expr, **more: pl.Expr) -> pl.Expr:
    """The measures that need no sorting."""
    negative, positive = (score < 0).mean(), (score > 0).mean()
    largest_side = pl.max_horizontal(negative, positive, 1 - negative - positive)
    return pl.struct(
        pl.len().cast(pl.Int64).alias("agents"),
        score.mean().alias("mean"),
        *(measure.alias(name) for name, measure in more.items()),
        share_negative=negative,
        consensus=pl.when(pl.len() > 1).then(largest_side),  # one agent is no consensus
        polarisation=(1 - score.mean().abs() / score.abs().mean()).fill_nan(0).clip(0, 1),
    )


def group_of(rules: Rules) -> dict[str, str]:
    return {place: group for group, places in rules.query.groups.items() for place in places}
