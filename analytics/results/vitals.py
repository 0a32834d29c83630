"""The self model: competence, health, freshness, and all of it in one snapshot."""

from datetime import UTC, datetime

import msgspec
import polars as pl

from beliefwax.analytics.json_text import json_object
from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results.health import age_seconds, health_at, recent_heartbeats
from beliefwax.connectors.store.locks import is_running
from beliefwax.schemas.events import EPOCH
from beliefwax.schemas.vitals import DOMAINS

_THING = ("agent", "domain", "name")


def _last_readings(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Values follow the log's order, but a late event makes nothing older."""
    latest = pl.col("score", "value", "nominal", "seq").max_by("seq")
    return rows.group_by(_THING).agg(latest, pl.col("time").max())


_READINGS = Aggregate("vitals", "vital_updates", _last_readings)


def _recent_outcomes(ledgers: Ledgers) -> Aggregate:
    window = ledgers.rules.query.trend.window
    columns = (*_THING, "time", "score", "outcome", "outcomes")

    def reduce(rows: pl.LazyFrame) -> pl.LazyFrame:
        tasks = rows.filter(pl.col("domain") == "COMPETENCE").select(columns)
        newest = tasks.group_by(_THING).agg(newest=pl.col("outcomes").max())
        is_recent = pl.col("outcomes") > pl.col("newest") - window
        return tasks.join(newest, on=_THING).filter(is_recent).select(columns)

    return Aggregate(f"outcomes-{window}", "vital_updates", reduce)


def aggregates(ledgers: Ledgers) -> list[Aggregate]:
    return [_READINGS, _recent_outcomes(ledgers), recent_heartbeats(ledgers)]


def _moment(ledgers: Ledgers, query: Query) -> datetime:
    """When health and staleness are judged. A store at rest does not age."""
    if query.as_of is not None:
        return query.as_of
    if is_running(ledgers.folder):
        return datetime.now(UTC)
    newest = ledgers.present(_READINGS).select(pl.col("time").max()).collect().item()
    return newest.astimezone(UTC) if newest else EPOCH


def competence(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    rules = ledgers.rules.query.trend
    tasks = query.reduced(ledgers, _recent_outcomes(ledgers)).rename({"name": "capability"})
    x, y = (pl.col(name) - pl.col(name).mean() for name in ("outcomes", "outcome"))
    xx, xy, yy, count = pl.col("xx"), pl.col("xy"), pl.col("yy"), pl.col("count")
    slope = pl.when(count >= rules.min_outcomes).then(xy / xx * pl.col("varies"))
    error = ((yy - xy * xy / xx).clip(0) / (count - 2) / xx).sqrt()
    trend = (
        pl.when(slope > rules.standard_errors * error)
        .then(pl.lit("improving"))
        .when(slope < -rules.standard_errors * error)
        .then(pl.lit("declining"))
        .when(slope.is_not_null())
        .then(pl.lit("stable"))
    )
    return (
        query.matching(tasks)
        .sort("outcomes")  # sums of floats depend on their order
        .group_by("agent", "capability")
        .agg(
            pl.col("score", "outcomes").last(),
            last_outcome=pl.col("time").max(),
            count=pl.len().cast(pl.Int64),
            varies=pl.col("outcome").min() < pl.col("outcome").max(),  # else `xy` is rounding
            xx=(x * x).sum(),
            xy=(x * y).sum(),
            yy=(y * y).sum(),
        )
        .with_columns(trend=trend, slope=slope)
        .select("agent", "capability", "score", "trend", "slope", "outcomes", "last_outcome")
        .sort("agent", "capability")
    )


def health(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    return query.matching(health_at(ledgers, query, _moment(ledgers, query)))


def _staleness_at(ledgers: Ledgers, query: Query, at: datetime) -> pl.LazyFrame:
    """`freshness` without the values in force."""
    rules = ledgers.rules.query
    age, threshold = pl.col("age_seconds"), pl.col("threshold_seconds")
    staleness = (
        pl.when(age <= threshold)
        .then(pl.lit("fresh"))
        .when(age <= threshold * rules.hard_stale_factor)
        .then(pl.lit("soft"))
        .otherwise(pl.lit("hard"))
    )
    thresholds = pl.LazyFrame(
        {"domain": list(rules.staleness), "threshold_seconds": list(rules.staleness.values())}
    )
    return (
        query.matching(query.reduced(ledgers, _READINGS), "agent")
        .group_by("agent", "domain")
        .agg(refreshed=pl.col("time").max())
        .join(thresholds, on="domain")
        .with_columns(age_seconds=age_seconds("refreshed", at))
        .with_columns(staleness=staleness, at=pl.lit(at))
    )


def freshness(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    at = _moment(ledgers, query)
    readings = query.matching(query.reduced(ledgers, _READINGS), "agent")
    healths = health_at(ledgers, query, at).select(
        "agent", domain=pl.lit("ARCHITECTURE"), name="module", score="score"
    )
    scores = (
        pl.concat([readings.select(*_THING, "score").drop_nulls(), healths])
        .sort("name")
        .group_by("agent", "domain")
        .agg(value=json_object(pl.col("name"), pl.col("score")))
    )
    sent = readings.select("agent", "domain", "value", "nominal").drop_nulls("value")
    share = ledgers.rules.query.hard_stale_resources
    unsafe = pl.when(pl.col("staleness") == "hard").then("nominal")
    fallback = unsafe.map_elements(lambda nominal: _scaled(nominal, share), pl.String)
    rows = (
        _staleness_at(ledgers, query, at)
        .join(pl.concat([sent, scores], how="diagonal"), on=("agent", "domain"))
        .select(
            *("agent", "domain", "age_seconds", "staleness"),
            pl.coalesce(fallback, "value").alias("value"),
            *("threshold_seconds", "refreshed", "at"),
        )
    )
    if domains := query.where.get("domain"):
        rows = rows.filter(pl.col("domain").is_in([name.upper() for name in domains]))
    return rows.sort("agent", "domain")


def troubles_at(ledgers: Ledgers, at: datetime) -> pl.LazyFrame:
    """The rows of `freshness` and `health` that call for an alert."""
    domains = _staleness_at(ledgers, Query(), at).select(
        "agent", kind=pl.lit("domain"), name="domain", state="staleness", last_heard="refreshed"
    )
    modules = health_at(ledgers, Query(), at).select(
        "agent",
        "score",
        kind=pl.lit("module"),
        name="module",
        state="status",
        last_heard="last_heartbeat",
    )
    return (
        pl.concat([domains, modules], how="diagonal")
        .filter(pl.col("state").is_in(["hard", "ALERT", "DEGRADED"]))
        .sort("agent", "kind", "name")
    )


def _scaled(nominal: str, share: float) -> str:
    budgets = msgspec.json.decode(nominal)
    return msgspec.json.encode({name: full * share for name, full in budgets.items()}).decode()


def snapshot(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    def of(domain: str, column: str) -> pl.Expr:
        return pl.col(column).filter(pl.col("domain") == domain).first()

    return (
        freshness(ledgers, query)
        .group_by("agent", "at")
        .agg(
            (pl.col("staleness") != "fresh").any().alias("stale"),
            *(of(name, "value").alias(name.lower()) for name in DOMAINS.values()),
            *(
                of(name, "staleness").alias(f"{name.lower()}_staleness")
                for name in DOMAINS.values()
            ),
        )
        .sort("agent")
    )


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
        "One row per agent: the five domains' values and staleness, all at the time `at`.",
        snapshot,
        ("agent",),
        ("as_of",),
    ),
)
