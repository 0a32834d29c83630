"""The self model: competence, health, freshness, and all of it in one snapshot."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

import polars as pl

from beliefwax.analytics.json_text import json_array, json_object
from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results.competence import competence, recent_outcomes
from beliefwax.analytics.results.health import age_seconds, health_at, recent_heartbeats
from beliefwax.analytics.results.moment import (
    READINGS,
    THING,
    Moment,
    cached,
    live_moment,
    moment_of,
)
from beliefwax.schemas.fields import json_text
from beliefwax.schemas.rules import QueryRules
from beliefwax.schemas.vitals import CUMULATIVE, DOMAINS

Budgets = Mapping[str, float]


def _recent_history(ledgers: Ledgers) -> Aggregate:
    kept = ledgers.rules.vitals.recent_history

    def reduce(rows: pl.LazyFrame) -> pl.LazyFrame:
        entries = rows.filter(pl.col("value").is_not_null(), domain="HISTORY")
        entries = entries.select("agent", "domain", "time", "value", "seq")
        return entries.filter(pl.col("seq").rank(descending=True).over("agent") <= kept)

    return Aggregate(f"history-{kept}", "vital_updates", reduce)


def needed(ledgers: Ledgers) -> list[Aggregate]:
    """All that the results read of the ledger."""
    return [
        READINGS,
        *(of(ledgers) for of in (recent_outcomes, recent_heartbeats, _recent_history)),
    ]


def aggregates(ledgers: Ledgers) -> list[Aggregate]:
    return [cached(ledgers, each) for each in needed(ledgers)]


def health(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    return query.matching(health_at(moment_of(ledgers, query)))


def staleness(rules: QueryRules) -> pl.Expr:
    """From the columns `age_seconds` and `threshold_seconds`. With no age, it is `hard`."""
    age, threshold = pl.col("age_seconds"), pl.col("threshold_seconds")
    return (
        pl.when(age <= threshold)
        .then(pl.lit("fresh"))
        .when(age <= threshold * rules.hard_stale_factor)
        .then(pl.lit("soft"))
        .otherwise(pl.lit("hard"))
    )


def _staleness_at(moment: Moment) -> pl.LazyFrame:
    """`freshness` without the values in force."""
    rules = moment.ledgers.rules.query
    thresholds = pl.LazyFrame(
        {"domain": list(rules.staleness), "threshold_seconds": list(rules.staleness.values())}
    )
    return (
        moment.reduced(READINGS)
        .group_by("agent", "domain")
        .agg(refreshed=pl.col("time").max())
        .join(thresholds, on="domain")
        .with_columns(age_seconds=age_seconds("refreshed", moment.at))
        .with_columns(staleness=staleness(rules), at=pl.lit(moment.at))
    )


def values_at(moment: Moment) -> pl.LazyFrame:
    """Each domain's value as JSON, however stale."""
    readings = moment.reduced(READINGS)
    healths = health_at(moment).select(
        "agent", domain=pl.lit("ARCHITECTURE"), name="module", score="score"
    )
    scores = (
        pl.concat([readings.select(*THING, "score").drop_nulls(), healths])
        .sort("name")
        .group_by("agent", "domain")
        .agg(value=json_object(pl.col("name"), pl.col("score")))
    )
    history = (
        moment.reduced(_recent_history(moment.ledgers))
        .sort("seq")
        .group_by("agent", "domain")
        .agg(value=json_array(pl.col("value")))
    )
    sent = readings.select("agent", "domain", "value", "nominal").drop_nulls("value")
    return pl.concat([sent.filter(pl.col("domain") != "HISTORY"), scores, history], how="diagonal")


def freshness(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    moment, fraction = moment_of(ledgers, query), ledgers.rules.query.hard_stale_resources
    is_unsafe = (pl.col("staleness") == "hard") & pl.col("nominal").is_not_null()
    unsafe = pl.when(is_unsafe).then(pl.format("[{},{}]", "value", "nominal"))
    fallback = unsafe.map_elements(
        lambda pair: json_text(conservative(*json.loads(pair), fraction=fraction)), pl.String
    )
    empty = pl.col("domain").replace_strict(CUMULATIVE, default=None)
    rows = (
        _staleness_at(moment)
        .join(values_at(moment), on=("agent", "domain"), how="left")
        .select(
            *("agent", "domain", "age_seconds", "staleness"),
            pl.coalesce(fallback, "value", empty).alias("value"),
            *("threshold_seconds", "refreshed", "at"),
        )
    )
    if domains := query.where.get("domain"):
        rows = rows.filter(pl.col("domain").is_in([name.upper() for name in domains]))
    return rows.sort("agent", "domain")


def conservative(budgets: Budgets, nominal: Budgets, *, fraction: float) -> Budgets:
    """No budget is above a fraction of its nominal, nor above what was last left."""
    capped = {name: min(budgets.get(name, full), full * fraction) for name, full in nominal.items()}
    return {**budgets, **capped}


def troubles_at(ledgers: Ledgers, at: datetime) -> pl.LazyFrame:
    """The rows of `freshness` and `health` that call for an alert, and the clocks that do."""
    moment = live_moment(ledgers, at)
    domains = _staleness_at(moment).select(
        "agent", kind=pl.lit("domain"), name="domain", state="staleness", last_heard="refreshed"
    )
    modules = health_at(moment).select(
        "agent",
        "score",
        kind=pl.lit("module"),
        name="module",
        state="status",
        last_heard="last_heartbeat",
    )
    clocks = moment.ahead().select(
        "agent", kind=pl.lit("clock"), name=pl.lit("time"), state=pl.lit("ahead"), last_heard="time"
    )
    return (
        pl.concat([domains, modules, clocks.lazy()], how="diagonal")
        .filter(pl.col("state").is_in(["hard", "ALERT", "DEGRADED", "ahead"]))
        .sort("agent", "kind", "name")
    )


def snapshot(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    def of(domain: str, column: str) -> pl.Expr:
        return pl.col(column).filter(pl.col("domain") == domain).first()

    columns = _domain_columns(ledgers)
    return (
        freshness(ledgers, query)
        .group_by("agent", "at")
        .agg(
            (pl.col("staleness") != "fresh").any().alias("stale"),
            *(of(domain, "value").alias(name) for domain, name in columns.items()),
            *(
                of(domain, "staleness").alias(f"{name}_staleness")
                for domain, name in columns.items()
            ),
        )
        .sort("agent")
    )


def _domain_columns(ledgers: Ledgers) -> dict[str, str]:
    """An added domain whose name is taken, such as `agent`, gains an underscore."""
    columns, taken = {}, {"agent", "at", "stale"}
    for domain in dict.fromkeys([*DOMAINS.values(), *ledgers.rules.query.staleness]):
        name = domain.lower()
        while taken & {name, f"{name}_staleness"}:
            name += "_"
        columns[domain] = name
        taken |= {name, f"{name}_staleness"}
    return columns


def value_columns(columns: Sequence[str]) -> Sequence[str]:
    """Of the columns of `self`, those that hold JSON."""
    of_domains = columns[columns.index("stale") + 1 :]
    return of_domains[: len(of_domains) // 2]


RESULTS = (
    Result(
        "competence",
        "One row per agent and capability: its score, and the trend of its recent outcomes.",
        competence,
        ("agent", "capability"),
        ("as_of",),
    ),
    Result(
        "health",
        "One row per agent and module: its score at the time `at`, and the four signals.",
        health,
        ("agent", "module"),
        ("as_of",),
    ),
    Result(
        "freshness",
        "One row per agent and domain that it has reported: how stale, and the value in force.",
        freshness,
        ("agent", "domain"),
        ("as_of",),
    ),
    Result(
        "self",
        "One row per agent: each domain's value and staleness, all at the time `at`.",
        snapshot,
        ("agent",),
        ("as_of",),
    ),
)
