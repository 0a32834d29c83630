"""The episodes behind one belief, each with its share of the scores."""

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.misspelling import likeliest
from beliefwax.analytics.query import Query, Result, brief, unknown
from beliefwax.analytics.results import places
from beliefwax.analytics.results.opinion import BELIEF, IS_PRUNED, initial, overall
from beliefwax.analytics.results.pulls import kept
from beliefwax.analytics.results.shares import addends, shares_of
from beliefwax.schemas.errors import BeliefwaxError

ABOUT = ("episode_id", "time", "tick", "tags", "channel", "role", "weight")
PRUNED = "(pruned)"
_TOTALS = {"tag": pl.col("tags").list.join(" + "), "channel": pl.col("channel")}


def explain(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    """One belief's episodes, the largest first. An initial value is one more row, with no id."""
    rules, dimensions = ledgers.rules, ledgers.rules.places.dimensions
    updates = _updates(ledgers, query)
    if updates.is_empty():
        _say_why_none(ledgers, query)
    rows = shares_of(addends(updates.lazy(), rules), rules)
    order, counts = "episodes", []
    if updates.select(IS_PRUNED.any()).item():  # that row has the initial value in it
        rows, counts = _labelled(rows), ["episodes"]
        order = "_order"
    elif any(rules.places.initial.get(query.where["place"][0], {}).values()):
        left = (
            updates.lazy()
            .group_by("place")
            .agg(kept(name).product().alias(name) for name in dimensions)
        )
        left = left.with_columns(pl.col(name) * initial(rules, name) for name in dimensions)
        rows = pl.concat([rows, left], how="diagonal")
    shares = rows.sort(-_size(pl.col(*dimensions)), order).select(
        *ABOUT, *dimensions, overall(rules), *counts
    )
    if query.by:
        return totals(shares, *query.by)
    words = _words(ledgers, query.where["agent"][0], query.where["place"][0])
    return shares.join(
        words, ("episode_id", "tick"), "left", nulls_equal=True, maintain_order="left"
    )


def _labelled(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.with_columns(
        pl.col("episode_id", "channel").fill_null(PRUNED),
        pl.col("tags").fill_null([PRUNED]),
        episodes=pl.when(IS_PRUNED).then("episodes").otherwise(1),
        _order="episodes",
    )


def _updates(ledgers: Ledgers, query: Query) -> pl.DataFrame:
    dimensions = ledgers.rules.places.dimensions
    columns = [*ABOUT, *dimensions, *(f"{name}_steps" for name in dimensions), "alpha", "episodes"]
    if query.as_of or query.as_of_tick is not None:
        columns += ["seen_time", "seen_tick"]
    rows = ledgers.gather("belief_updates", lambda rows: query.matching(rows).select(columns))
    query.require_unpruned(ledgers, "belief_updates")
    pruned = query.matching(ledgers.outliving("belief_updates")).select(columns).collect()
    rows = pl.concat([pruned, rows])
    rows = rows.with_columns(pl.lit(query.where[column][0]).alias(column) for column in BELIEF)
    return query.up_to(rows.lazy(), "belief_updates").sort("episodes").collect()


def _words(ledgers: Ledgers, agent: str, place: str) -> pl.LazyFrame:
    """From the kept events: each episode's `details.summary`, and then its `details.error`."""
    texts = (pl.col("details").str.json_path_match(f"$.{key}") for key in ("summary", "error"))
    words = pl.concat_str(texts, separator=": ", ignore_nulls=True).replace("", None)
    is_about = (pl.col("location_id") == place) | (pl.col("target_id") == place)
    return (
        ledgers.gather(
            "events_episodes",
            lambda events: (
                events.filter(is_about, owner_agent_id=agent, ended="applied")
                .select("episode_id", "tick", words=words)
                .drop_nulls("words")
            ),
        )
        .lazy()
        .unique(("episode_id", "tick"), keep="first")
    )


def totals(shares: pl.LazyFrame, *by: str) -> pl.LazyFrame:
    """Sums of `explain`'s rows. An episode with several tags counts under their combination."""
    episodes = episode_count(shares).alias("episodes")
    return (
        shares.group_by(Query(by=by).groups(_TOTALS))
        .agg(episodes, pl.exclude(*ABOUT, "episodes").sum())
        .sort(-_size(pl.exclude(*by, "episodes", "overall")), *by)
    )


def episode_count(shares: pl.LazyFrame) -> pl.Expr:
    """How many episodes some of `explain`'s rows stand for."""
    if "episodes" in shares.collect_schema():
        return pl.col("episodes").sum()
    return pl.col("episode_id").count().cast(pl.Int64)


def _size(shares: pl.Expr) -> pl.Expr:
    return pl.sum_horizontal(shares.abs())


def _say_why_none(ledgers: Ledgers, query: Query) -> None:
    """Raise, unless the store is empty or the belief is merely younger than `--as-of`."""
    held = ledgers.present(places.latest_beliefs(ledgers)).collect()
    if held.is_empty():
        return
    (agent,), (place,) = query.where["agent"], query.where["place"]
    if members := ledgers.rules.query.groups.get(place):
        raise BeliefwaxError(
            f"`{brief(place)}` is a group; ask about {' or '.join(map(brief, members[:10]))}"
        )
    for column, name in (("agent", agent), ("place", place)):
        if name not in held[column]:
            raise unknown(column, name, likeliest(held[column], name))
    known = held.filter(agent=agent)["place"].sort()
    if place not in known:
        raise BeliefwaxError(
            f"`{brief(agent)}` has no episode about `{brief(place)}`; "
            f"it knows {', '.join(map(brief, known.head(10)))}"
        )


EXPLAIN = Result(
    "explain",
    "One row per episode behind a belief, with its share of each score and its own words.",
    explain,
    BELIEF,
    ("by", *places.AS_OF),
)
