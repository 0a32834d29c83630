"""Where a score comes from.

An episode turns a score into `score * keep + add`. The ledger holds what gives `keep`, and the
scores before and after give `add`. What later episodes keep of `add` is the episode's share of
today's score, so the shares and what is left of the initial value sum to that score.
"""

import polars as pl

from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results import places
from beliefwax.analytics.results.opinion import (
    IS_FIRST,
    dimensions_asked,
    overall,
    per_dimension,
    place_or_group,
)
from beliefwax.analytics.results.pulls import addend, kept
from beliefwax.schemas.rules import Rules

_IS_HEARSAY = pl.col("channel").is_in(["REPORT", "RUMOR", "PROTOCOL"])


def addends(updates: pl.LazyFrame, rules: Rules) -> pl.LazyFrame:
    """From `places.history`: the updates with each score replaced by its `add`."""
    return updates.with_columns(addend(rules, name) for name in rules.places.dimensions)


def shares_of(added: pl.LazyFrame, rules: Rules) -> pl.LazyFrame:
    """From `addends`: each score's column holds the episode's share."""
    return added.with_columns(_belief=IS_FIRST.cum_sum()).with_columns(
        pl.col(name) * kept(name).shift(-1, fill_value=1).cum_prod(reverse=True).over("_belief")
        for name in rules.places.dimensions
    )


def hearsay(added: pl.LazyFrame, rules: Rules, query: Query) -> pl.LazyFrame:
    """From `addends`: the mean score of each place, split by how its agents came to know."""
    # As in `places`, an agent has one voice in a group.
    voice = 1 / pl.col("place").n_unique().over("agent", "_group") if rules.query.groups else 1
    shares = (
        shares_of(added, rules)
        .with_columns(_group=place_or_group(rules), _heard=_IS_HEARSAY)
        .with_columns(pl.col(*rules.places.dimensions) * voice)
        .with_columns(overall(rules), _agents=pl.col("agent").n_unique().over("_group"))
    )
    split = per_dimension(shares, "_group", _by_source, dimensions_asked(rules, query))
    return split.rename({"_group": "place"}).sort("place", "dimension")


def _by_source(share: pl.Expr) -> pl.Expr:
    is_heard, agents = pl.col("_heard"), pl.col("_agents").first().cast(pl.Int64)
    heard, lived = share * is_heard, share * ~is_heard
    is_beyond_chance = heard.sum().abs() > 4 * (heard**2).sum().sqrt()  # standard errors
    return pl.struct(
        agents=agents,
        first_hand=lived.sum() / agents,
        hearsay=heard.sum() / agents,
        hearsay_share=(heard.abs().sum() / share.abs().sum()).fill_nan(None),
        first_hand_episodes=(~is_heard).sum().cast(pl.Int64),
        hearsay_episodes=is_heard.sum().cast(pl.Int64),
        contradicts=(heard.sum() * lived.sum() < 0) & is_beyond_chance,
    )


RESULTS = (
    Result(
        "hearsay",
        "One row per place (or group) and dimension: the parts of its mean score that rest on "
        "first-hand episodes and on hearsay, and whether they contradict each other.",
        lambda ledgers, query: hearsay(
            addends(places.history(ledgers, query), ledgers.rules), ledgers.rules, query
        ),
        ("place", "dimension", "agent"),
        places.AS_OF,
        places.names,
    ),
)
