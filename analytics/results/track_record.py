"""What episodes at a place are like on average, and how sure that is.

An agent's episodes resemble one another, so the standard error comes from leaving out one agent at
a time. All that this needs is a few sums per belief, which are cached.
"""

import polars as pl

from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.query import Query, Result, require_clock
from beliefwax.analytics.results import places, pulls, student
from beliefwax.analytics.results.belief_table import totals
from beliefwax.analytics.results.opinion import dimensions_asked, place_or_group, with_whole_groups
from beliefwax.schemas.places import Impact
from beliefwax.schemas.rules import Rules

_MISS = 0.05  # the chance that an interval misses the true mean
_ROUNDING = 1e-12  # a variance below this is none


def pull_sums(ledgers: Ledgers) -> Aggregate:
    """Per belief and dimension, the count, sum and sum of squares of the pulls."""
    terms = pulls.pull_terms(ledgers.rules.places.dimensions)

    def as_sums(rows: pl.LazyFrame) -> pl.LazyFrame:
        is_updates = "seq" in rows.collect_schema()
        return rows.select("agent", "place", *terms) if is_updates else rows

    def resume(summary: pl.LazyFrame) -> pl.LazyFrame:
        return summary.select("agent", "place", *(term.meta.output_name() for term in terms))

    return Aggregate(
        "pull_sums",
        "belief_updates",
        lambda rows: _added_up(as_sums(rows)),
        resume,
        reduce_many=lambda slices: totals(list(map(as_sums, slices)), greatest="steps"),
    )


def _added_up(sums: pl.LazyFrame) -> pl.LazyFrame:
    return sums.group_by("agent", "place").agg(pl.exclude("steps").sum(), pl.col("steps").max())


def sums(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    """`pull_sums` of the episodes asked for."""
    query, aggregate = with_whole_groups(query, ledgers.rules), pull_sums(ledgers)
    if query.since or query.until:
        slices = pulls.updates(ledgers, query)
        require_clock(slices, "belief_updates", "time", "--as-of-tick")
        slices = list(map(query.in_period, slices))
    elif query.as_of or query.as_of_tick is not None or ledgers.manifest.format == 1:
        slices = pulls.updates(ledgers, query)
    else:
        return query.matching(ledgers.present(aggregate), "agent", "place")
    pruned = None if query.since else ledgers.of_pruned(aggregate)
    earlier = None if pruned is None else query.matching(pruned, "agent", "place").collect()
    return aggregate.over(slices, earlier).lazy()


def estimates(
    sums: pl.LazyFrame, rules: Rules, dimensions: list[str], place: pl.Expr | None = None
) -> pl.LazyFrame:
    """The track record of each value of `place`, with what a test of it needs.

    That is the `variance` of the mean, its degrees of `freedom`, and the variance of one episode.
    """
    if place is not None:
        sums = _added_up(sums.with_columns(place=place))
    sums = sums.with_columns(map(_influence, rules.places.dimensions))
    return (
        sums.group_by("place")
        .agg(_moments(rules, name).alias(name) for name in dimensions or ["overall"])
        .unpivot(index="place", variable_name="dimension", value_name="_moments")
        .unnest("_moments")
        .filter(pl.col("dimension").is_in(dimensions), pl.col("episodes") > 0)
        .with_columns(freedom=(pl.col("_agents") - 1).clip(1))
        .with_columns(*_interval())
        .select(pl.exclude("^_.*$"))
    )


def _influence(dimension: str) -> pl.Expr:
    """How far the place's mean would move without this agent."""
    n, total = pl.col(f"n.{dimension}"), pl.col(f"sum.{dimension}")
    all_n, all_total = n.sum().over("place"), total.sum().over("place")
    moved = (total - n * all_total / all_n) / (all_n - n)
    return pl.when(n == 0).then(0).when(n < all_n).then(moved).otherwise(1).alias(f"_{dimension}")


def _moments(rules: Rules, dimension: str) -> pl.Expr:
    """`overall` is the weighted sum of the dimensions' means, each over its own episodes."""
    mean = as_if_independent = influence = pl.lit(0.0)
    least = most = 0.0
    for name, weight in pulls.weights_of(rules, dimension).items():
        n, total, squares = (pl.col(f"{part}.{name}").sum() for part in ("n", "sum", "squares"))
        mean += weight * total / n.clip(1)
        spread = (squares - total**2 / n.clip(1)).clip(0) / (n - 1).clip(1)
        as_if_independent += weight**2 * spread / n.clip(1)
        influence += weight * pl.col(f"_{name}")
        impacts = [weight * impact for impact in _possible_impacts(rules, name)]
        least, most = least + min(impacts), most + max(impacts)
    own = pl.col(f"n.{dimension}")
    agents, steps = (own > 0).sum().cast(pl.Int64), pl.col("steps").max().clip(1)
    jackknife = (influence**2).sum() * (1 - 1 / agents)
    return pl.struct(
        episodes=own.sum(),
        agents=agents,
        mean=mean,
        variance=pl.max_horizontal(jackknife, as_if_independent),
        episode_variance=as_if_independent * own.sum(),
        # How many agents with equal parts these are worth: near 1 if one has most episodes.
        _agents=own.sum().cast(pl.Float64) ** 2 / (own.cast(pl.Float64) ** 2).sum(),
        _least=steps * least,
        _most=steps * most,
    )


def _possible_impacts(rules: Rules, dimension: str) -> list[float]:
    def extremes(impact: Impact) -> list[float]:
        if impact.best is not None:
            return [-1.0, 1.0]
        return [band.impact for band in impact.bands] or [impact.impact or impact.factor or 0.0]

    impacts = (rules.places.impacts(tag).get(dimension) for tag in rules.places.tags)
    return [0.0, *(size for impact in impacts if impact for size in extremes(impact))]


def _interval() -> tuple[pl.Expr, pl.Expr]:
    """A t interval, widened for kinds of episode that are too rare to have been seen yet.

    After n draws with no exception, up to 3 in n may still be exceptions, as extreme as the rules
    allow. Where no two episodes differ, each agent is one draw.
    """
    mean, variance, spread = pl.col("mean"), pl.col("variance"), pl.col("episode_variance")
    draws = pl.when(spread > _ROUNDING).then(spread / variance).otherwise(0).clip(pl.col("_agents"))
    unseen = pl.when(pl.col("agents") > 1).then(1 - _MISS ** (1 / draws)).otherwise(1)
    margin = student.critical(_MISS, pl.col("freedom")) * variance.sqrt()

    def reach(room: pl.Expr) -> pl.Expr:
        return (margin**2 + (unseen * room) ** 2).sqrt().clip(None, room.clip(0))

    low, high = mean - reach(mean - pl.col("_least")), mean + reach(pl.col("_most") - mean)
    return low.alias("low"), high.alias("high")


def by_place(sums: pl.LazyFrame, rules: Rules, dimensions: list[str]) -> pl.LazyFrame:
    return estimates(sums, rules, dimensions, place_or_group(rules) if rules.query.groups else None)


def track_record(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    return (
        by_place(sums(ledgers, query), ledgers.rules, dimensions_asked(ledgers.rules, query))
        .select("place", "dimension", "episodes", "agents", "mean", "low", "high")
        .sort("place", "dimension")
    )


RESULTS = (
    Result(
        "track-record",
        "One row per place (or group) and dimension: an episode's mean pull on the score, with a "
        "95% interval. Unlike a belief, it does not grow with visits.",
        track_record,
        ("place", "dimension", "agent"),
        ("since", "until", *places.AS_OF),
        places.names,
    ),
)
