"""Where a score comes from.

An episode turns a score into `score * keep + add`. The ledger holds what gives `keep`, and the
scores before and after give `add`. What later episodes keep of `add` is the episode's share of
today's score, so the shares and what is left of the initial value sum to that score.
"""

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results import places
from beliefwax.analytics.results.opinion import (
    IS_FIRST,
    IS_PRUNED,
    dimensions_asked,
    overall,
    per_dimension,
    place_or_group,
)
from beliefwax.analytics.results.pulls import addend, kept
from beliefwax.schemas.rules import Rules

IS_HEARSAY = pl.col("channel").is_in(["REPORT", "RUMOR", "PROTOCOL"])
SHARE_SUMS = {"lived": 1, "heard": 1, "size": 1, "heard_size": 1, "heard_squares": 2}
"""The sums that `hearsay` needs, each with the power of the shares in it."""


def addends(updates: pl.LazyFrame, rules: Rules) -> pl.LazyFrame:
    """From `places.history`: the updates with each score replaced by its `add`."""
    return updates.with_columns(
        pl.when(IS_PRUNED).then(name).otherwise(addend(rules, name))
        for name in rules.places.dimensions
    )


def shares_of(added: pl.LazyFrame, rules: Rules) -> pl.LazyFrame:
    """From `addends`: each score's column holds the episode's share."""
    return added.with_columns(_belief=(IS_FIRST | IS_PRUNED).cum_sum()).with_columns(
        pl.col(name) * kept(name).shift(-1, fill_value=1).cum_prod(reverse=True).over("_belief")
        for name in rules.places.dimensions
    )


def share_terms(share: pl.Expr) -> dict[str, pl.Expr]:
    """What each episode adds to `SHARE_SUMS`."""
    heard = share * IS_HEARSAY
    terms = (share * ~IS_HEARSAY, heard, share.abs(), heard.abs(), heard**2)
    return dict(zip(SHARE_SUMS, terms, strict=True))


def hearsay(
    added: pl.LazyFrame, rules: Rules, query: Query, pruned: pl.LazyFrame | None = None
) -> pl.LazyFrame:
    """From `addends`: the mean score of each place, split by how its agents came to know.

    `pruned` is the summary of `belief_updates`.
    """
    dimensions, asked = rules.places.dimensions, dimensions_asked(rules, query)
    # So the share of a pruned row is the factor by which its sums have shrunk.
    added = added.with_columns(
        pl.when(IS_PRUNED).then(1.0).otherwise(n).alias(n) for n in dimensions
    )
    # As in `places`, an agent has one voice in a group.
    voice = 1 / pl.col("place").n_unique().over("agent", "_group") if rules.query.groups else 1
    shares = (
        shares_of(added, rules)
        .with_columns(_group=place_or_group(rules))
        .with_columns(pl.col(*dimensions) * voice)
        .with_columns(overall(rules), _agents=pl.col("agent").n_unique().over("_group"))
    )
    sums = per_dimension(shares, "_group", _sums, asked)
    if pruned is not None:
        factors = shares.filter(IS_PRUNED).select("agent", "place", "_group", *dimensions)
        rows = factors.join(pruned.drop(dimensions), on=("agent", "place"))
        sums = pl.concat([sums, *(_pruned_sums(rows, rules, n) for n in asked)], how="diagonal")
    return _by_source(sums.group_by("_group", "dimension").sum()).sort("place", "dimension")


def _sums(share: pl.Expr) -> pl.Expr:
    terms = share_terms(pl.when(~IS_PRUNED).then(share))
    return pl.struct(
        *(term.sum().alias(part) for part, term in terms.items()),
        agents=pl.col("_agents").first().cast(pl.Int64),
        episodes=IS_HEARSAY.count().cast(pl.Int64),
        hearsay_episodes=IS_HEARSAY.sum().cast(pl.Int64),
    )


def _pruned_sums(rows: pl.LazyFrame, rules: Rules, dimension: str) -> pl.LazyFrame:
    """For `overall` the sizes are upper bounds, met where no episode pulls both ways."""

    def total(part: str, *, is_signed: bool) -> pl.Expr:
        return pl.sum_horizontal(
            pl.col(f"{part}.{name}") ** (1 / SHARE_SUMS[part])
            * pl.col(name)
            * (weight if is_signed else abs(weight))
            for name, weight in weights.items()
        ).pow(SHARE_SUMS[part])

    weights = rules.weights() if dimension == "overall" else {dimension: 1.0}
    return rows.select(
        "_group",
        dimension=pl.lit(dimension),
        episodes="n.episodes",
        hearsay_episodes="n.hearsay_episodes",
        **{part: total(part, is_signed=part in ("lived", "heard")) for part in SHARE_SUMS},
    )


def _by_source(sums: pl.LazyFrame) -> pl.LazyFrame:
    heard, lived, agents = pl.col("heard"), pl.col("lived"), pl.col("agents")
    is_beyond_chance = heard.abs() > 4 * pl.col("heard_squares").sqrt()  # standard errors
    return sums.select(
        place="_group",
        dimension="dimension",
        agents=agents,
        first_hand=lived / agents,
        hearsay=heard / agents,
        hearsay_share=(pl.col("heard_size") / pl.col("size")).fill_nan(None),
        first_hand_episodes=pl.col("episodes") - pl.col("hearsay_episodes"),
        hearsay_episodes="hearsay_episodes",
        contradicts=(heard * lived < 0) & is_beyond_chance,
    )


def _job(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    added = addends(places.history(ledgers, query), ledgers.rules)
    return hearsay(added, ledgers.rules, query, ledgers.summary("belief_updates"))


RESULTS = (
    Result(
        "hearsay",
        "One row per place (or group) and dimension: the parts of its mean score that rest on "
        "first-hand episodes and on hearsay, and whether they contradict each other.",
        _job,
        ("place", "dimension", "agent"),
        places.AS_OF,
        places.names,
    ),
)
