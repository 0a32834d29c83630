"""Where a score comes from.

An episode turns a score into `score * keep + add`. The ledger holds what gives `keep`, and the
scores before and after give `add`. What later episodes keep of `add` is the episode's share of
today's score, so the shares and what is left of the initial value sum to that score.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from beliefwax.analytics.folding import fold, sliced
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results import places, pulls
from beliefwax.analytics.results.numbering import Beliefs, Chains
from beliefwax.analytics.results.opinion import (
    BELIEF,
    BELIEF_KEY,
    IS_FIRST,
    IS_PRUNED,
    dimensions_asked,
    overall,
    per_dimension,
    with_whole_groups,
)
from beliefwax.analytics.results.pulls import addend, kept
from beliefwax.schemas.arrays import Floats
from beliefwax.schemas.rules import Rules

IS_HEARSAY = pl.col("channel").is_in(["REPORT", "RUMOR", "PROTOCOL"])
SHARE_SUMS = {"lived": 1, "heard": 1, "size": 1, "heard_size": 1, "heard_squares": 2}
"""The sums that `hearsay` needs, each with the power of the shares in it."""
_SUMS = {
    "_place": pl.UInt32(),
    "dimension": pl.String(),
    **dict.fromkeys(("episodes", "hearsay_episodes"), pl.Int64()),
    **dict.fromkeys(SHARE_SUMS, pl.Float64()),
}
_LOG_OF_0 = -750  # as `exp` has it


def addends(updates: pl.LazyFrame, rules: Rules) -> pl.LazyFrame:
    """From updates in log order: those with each score replaced by its `add`."""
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


def share_terms(share: pl.Expr, is_heard: pl.Expr = IS_HEARSAY) -> dict[str, pl.Expr]:
    """What each episode adds to `SHARE_SUMS`."""
    heard = share * is_heard
    terms = (share * ~is_heard, heard, share.abs(), heard.abs(), heard**2)
    return dict(zip(SHARE_SUMS, terms, strict=True))


def hearsay(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    """The mean score of each place, split by how its agents came to know."""
    query = with_whole_groups(query, ledgers.rules)
    beliefs = Beliefs(places.latest(ledgers, query), ledgers.rules)
    sums = fold(_sums_by_slice(ledgers, query, beliefs), _added_up)
    agents = beliefs.rows.group_by("_place").agg(agents=pl.n_unique("_voice").cast(pl.Int64))
    named = agents.with_columns(place=beliefs.places.gather(agents["_place"]))
    return _by_source(sums.join(named, on="_place").lazy()).sort("place", "dimension")


def _sums_by_slice(ledgers: Ledgers, query: Query, beliefs: Beliefs) -> Iterator[pl.LazyFrame]:
    """History is read backwards, with what is kept of each belief's earlier episodes in hand."""
    rules, asked = ledgers.rules, dimensions_asked(ledgers.rules, query)
    dimensions, place = rules.places.dimensions, beliefs.rows["_place"]
    # As in `places`, an agent has one voice in a group.
    voice = 1 / pl.len().over("_voice") if rules.query.groups else pl.repeat(1.0, pl.len())
    voices = beliefs.rows.select(voice).to_series().to_numpy()
    left = {name: voices.copy() for name in dimensions}
    alpha = pl.col("alpha")
    columns: tuple[pl.Expr | str, ...] = (
        *(BELIEF_KEY, "episodes", IS_HEARSAY, (-alpha).log1p().clip(_LOG_OF_0).alias("_log_kept")),
        *(pl.col(f"{name}_steps").cast(pl.Int16) for name in dimensions),
        *((pl.col(f"pull.{name}").fill_null(0) * alpha).alias(name) for name in dimensions),
    )
    updates = [rows.select(columns) for rows in pulls.updates(ledgers, query)]
    yield pl.LazyFrame(schema=_SUMS)
    for chains in beliefs.newest_first(updates):
        shares = pl.LazyFrame(
            {"_place": place.gather(chains.beliefs), "_heard": chains.rows["channel"]}
            | _shares(chains, left)
        )
        yield per_dimension(shares.with_columns(overall(rules)), "_place", _sums, asked)
    if (summary := ledgers.summary("belief_updates")) is not None:
        for part in sliced([summary]):
            rows = query.matching(part, *BELIEF).with_columns(BELIEF_KEY).collect()
            own = beliefs.numbers(rows["_key"])
            factors = {name: left[name][own] for name in dimensions}
            rows = rows.with_columns(_place=place.gather(own), **factors)
            yield from (_added_up(_pruned_sums(rows.lazy(), rules, name)) for name in asked)


def _shares(chains: Chains, left: dict[str, Floats]) -> dict[str, Floats]:
    """Of updates that run backwards. `left` is each belief's factor for them, and shrinks."""
    first = chains.first_rows()
    last = np.append(chains.starts[1:], len(first)) - 1
    # Sums of logarithms, since NumPy has no running product that starts anew with each chain.
    log_of_step, beliefs = chains.rows["_log_kept"].to_numpy(), chains.beliefs
    shares = {}
    for name, factors in left.items():
        logs = chains.rows[f"{name}_steps"].to_numpy() * log_of_step
        before = logs.cumsum() - logs
        later = np.exp(before - before[first]) * factors[beliefs]
        shares[name] = chains.rows[name].to_numpy() * later
        factors[beliefs[last]] = later[last] * np.exp(logs[last])
    return shares


def _sums(share: pl.Expr) -> pl.Expr:
    is_heard = pl.col("_heard")
    return pl.struct(
        pl.len().cast(pl.Int64).alias("episodes"),
        is_heard.sum().cast(pl.Int64).alias("hearsay_episodes"),
        *(term.sum().alias(part) for part, term in share_terms(share, is_heard).items()),
    )


def _added_up(sums: pl.LazyFrame) -> pl.LazyFrame:
    return sums.group_by("_place", "dimension").sum()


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
        "_place",
        dimension=pl.lit(dimension),
        episodes="n.episodes",
        hearsay_episodes="n.hearsay_episodes",
        **{part: total(part, is_signed=part in ("lived", "heard")) for part in SHARE_SUMS},
    )


def _by_source(sums: pl.LazyFrame) -> pl.LazyFrame:
    heard, lived, agents = pl.col("heard"), pl.col("lived"), pl.col("agents")
    is_beyond_chance = heard.abs() > 4 * pl.col("heard_squares").sqrt()  # standard errors
    return sums.select(
        place="place",
        dimension="dimension",
        agents=agents,
        first_hand=lived / agents,
        hearsay=heard / agents,
        hearsay_share=(pl.col("heard_size") / pl.col("size")).fill_nan(None),
        first_hand_episodes=pl.col("episodes") - pl.col("hearsay_episodes"),
        hearsay_episodes="hearsay_episodes",
        contradicts=(heard * lived < 0) & is_beyond_chance,
    )


RESULTS = (
    Result(
        "hearsay",
        "One row per place (or group) and dimension: the parts of its mean score that rest on "
        "first-hand episodes and on hearsay, and whether they contradict each other.",
        hearsay,
        ("place", "dimension", "agent"),
        places.AS_OF,
        places.names,
    ),
)
