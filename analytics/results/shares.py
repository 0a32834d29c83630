"""Where a score comes from.

An episode turns a score into `score * keep + add`. The ledger holds what gives `keep`, and the
scores before and after give `add`. What later episodes keep of `add` is the episode's share of
today's score, so the shares and what is left of the initial value sum to that score.
"""

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, Result, unknown
from beliefwax.analytics.results import places
from beliefwax.analytics.results.opinion import (
    IS_FIRST,
    dimensions_asked,
    initial,
    overall,
    per_dimension,
    place_or_group,
)
from beliefwax.analytics.results.pulls import addend, kept
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import Rules

_IS_HEARSAY = pl.col("channel").is_in(["REPORT", "RUMOR", "PROTOCOL"])

_BELIEF = ("agent", "place")
ABOUT = ("episode_id", "time", "tick", "tags", "channel", "role", "weight")
_TOTALS = {"tag": pl.col("tags").list.join(" + "), "channel": pl.col("channel")}


def addends(updates: pl.LazyFrame, rules: Rules) -> pl.LazyFrame:
    """From `places.history`: the updates with each score replaced by its `add`."""
    return updates.with_columns(addend(rules, name) for name in rules.places.dimensions)


def _shares(added: pl.LazyFrame, rules: Rules) -> pl.LazyFrame:
    """From `addends`: each score's column holds the episode's share."""
    return added.with_columns(_belief=IS_FIRST.cum_sum()).with_columns(
        pl.col(name) * kept(name).shift(-1, fill_value=1).cum_prod(reverse=True).over("_belief")
        for name in rules.places.dimensions
    )


def explain(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    """One belief's episodes, the largest first. An initial value is one more row, with no id."""
    rules, dimensions = ledgers.rules, ledgers.rules.places.dimensions
    steps = [f"{name}_steps" for name in dimensions]
    updates = (
        query.matching(query.prefix(ledgers, "belief_updates"))
        .select(*ABOUT, *dimensions, *steps, "alpha", "episodes", "seq")
        .sort("seq")
        .collect()
        .with_columns(pl.lit(query.where[column][0]).alias(column) for column in _BELIEF)
    )
    if updates.is_empty():
        _say_why_none(ledgers, query)
    rows = _shares(addends(updates.lazy(), rules), rules)
    if any(rules.places.initial.get(query.where["place"][0], {}).values()):
        left = (
            updates.lazy()
            .group_by("place")
            .agg(kept(name).product().alias(name) for name in dimensions)
        )
        left = left.with_columns(pl.col(name) * initial(rules, name) for name in dimensions)
        rows = pl.concat([rows, left], how="diagonal")
    shares = rows.sort(-_size(pl.col(*dimensions)), "seq").select(
        *ABOUT, *dimensions, overall(rules)
    )
    return totals(shares, *query.by) if query.by else shares


def totals(shares: pl.LazyFrame, *by: str) -> pl.LazyFrame:
    """Sums of `explain`'s rows. An episode with several tags counts under their combination."""
    episodes = pl.col("episode_id").count().cast(pl.Int64).alias("episodes")
    return (
        shares.group_by(Query(by=by).groups(_TOTALS))
        .agg(episodes, pl.exclude(ABOUT).sum())
        .sort(-_size(pl.exclude(*by, "episodes", "overall")), *by)
    )


def _size(shares: pl.Expr) -> pl.Expr:
    return pl.sum_horizontal(shares.abs())


def _say_why_none(ledgers: Ledgers, query: Query) -> None:
    """Raise, unless the store is empty or the belief is merely younger than `--as-of`."""
    held = ledgers.present(places.latest_beliefs(ledgers)).collect()
    if held.is_empty():
        return
    (agent,), (place,) = query.where["agent"], query.where["place"]
    if members := ledgers.rules.query.groups.get(place):
        raise BeliefwaxError(f"`{place}` is a group; ask about {' or '.join(members)}")
    for column, name in (("agent", agent), ("place", place)):
        if name not in held[column]:
            raise unknown(column, name, held[column].unique().sort())
    known = held.filter(agent=agent)["place"].sort()
    if place not in known:
        raise BeliefwaxError(
            f"`{agent}` has no episode about `{place}`; it knows {', '.join(known.head(10))}"
        )


def hearsay(added: pl.LazyFrame, rules: Rules, query: Query) -> pl.LazyFrame:
    """From `addends`: the mean score of each place, split by how its agents came to know."""
    # As in `places`, an agent has one voice in a group.
    voice = 1 / pl.col("place").n_unique().over("agent", "_group") if rules.query.groups else 1
    shares = (
        _shares(added, rules)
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


EXPLAIN = Result(
    "explain",
    "One row per episode behind a belief, with its share of each score.",
    explain,
    _BELIEF,
    ("by", *places.AS_OF),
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
