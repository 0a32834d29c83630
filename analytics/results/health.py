"""A module's health at a given moment, from four signals."""

from datetime import datetime, timedelta
from graphlib import TopologicalSorter

import polars as pl

from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.results.moment import THING, Moment
from beliefwax.schemas.vitals import HealthRules

_MODULE = ("agent", "module")
_DIGITS = 12  # so that a score that is exactly on a threshold by hand is so in floats too


def recent_heartbeats(ledgers: Ledgers) -> Aggregate:
    """Each module's last window of heartbeats, and the one that last set its dependencies."""
    window = timedelta(seconds=ledgers.rules.query.health.window_seconds)
    columns = (*THING, "time", "requests", "errors", "p99_ms", "sla_ms", "depends_on", "seq")

    def reduce(rows: pl.LazyFrame) -> pl.LazyFrame:
        heartbeats = rows.filter(pl.col("domain") == "ARCHITECTURE").select(columns)
        wiring = pl.when(pl.col("depends_on").is_not_null()).then("seq")
        newest = heartbeats.group_by(THING).agg(newest=pl.col("time").max(), wired=wiring.max())
        is_recent = pl.col("time") >= pl.col("newest") - window
        keep = is_recent | pl.col("newest").is_null() | (pl.col("seq") == pl.col("wired"))
        return heartbeats.join(newest, on=THING).filter(keep).select(columns)

    return Aggregate(f"heartbeats-{window.total_seconds()}", "vital_updates", reduce)


def health_at(moment: Moment) -> pl.LazyFrame:
    """Every module of the agents asked for: one module's score needs the others'."""
    rules, at = moment.ledgers.rules.query.health, moment.at
    heartbeats = moment.reduced(recent_heartbeats(moment.ledgers))
    modules = _own_signals(heartbeats.rename({"name": "module"}), rules, at).collect()
    score = pl.col("score")
    status = (
        pl.when(score < rules.degraded_below)
        .then(pl.lit("DEGRADED"))
        .when(score < rules.alert_below)
        .then(pl.lit("ALERT"))
        .otherwise(pl.lit("OK"))
    )
    return (
        modules.hstack(_through_dependencies(modules, rules))
        .lazy()
        .select(
            *(*_MODULE, "score", status.alias("status")),
            *("heartbeat", "errors", "latency", "dependencies", "depends_on", "last_heartbeat"),
            at=pl.lit(at),
        )
    )


def steady_until(moment: Moment) -> datetime:
    """Up to when `health_at` gives the same scores, if no vital comes."""
    rules, time = moment.ledgers.rules.query.health, pl.col("time")
    heartbeats = moment.reduced(recent_heartbeats(moment.ledgers))
    last, window = time.max().over(THING), timedelta(seconds=rules.window_seconds)
    fades, has_faded = (
        last + timedelta(seconds=seconds)
        for seconds in (rules.heartbeat_full_seconds, rules.heartbeat_zero_seconds)
    )
    changes = pl.min_horizontal(
        pl.when(has_faded > moment.at).then(fades),
        pl.when(time + window >= moment.at).then(time + window),
    )
    return heartbeats.select(changes.min()).collect().item() or moment.horizon


def age_seconds(column: str, at: datetime) -> pl.Expr:
    """Never negative: an agent's clock may run a little ahead of the reader's."""
    return ((pl.lit(at) - pl.col(column)).dt.total_microseconds() / 1e6).round(6).clip(0)


def _own_signals(heartbeats: pl.LazyFrame, rules: HealthRules, at: datetime) -> pl.LazyFrame:
    recent = age_seconds("time", at) <= rules.window_seconds
    requests, errors = (
        pl.when(recent).then(pl.col(name).cast(pl.Float64)).sum() for name in ("requests", "errors")
    )
    p99, sla = pl.col("p99_ms"), pl.col("sla_ms")
    latency = pl.when(recent & (p99 <= sla)).then(1.0).when(recent).then(sla / p99)
    full, zero = rules.heartbeat_full_seconds, rules.heartbeat_zero_seconds
    age = age_seconds("last_heartbeat", at).fill_null(float("inf"))
    wiring = pl.col("depends_on")
    return (
        heartbeats.sort("time", "seq")
        .group_by(_MODULE)
        .agg(
            last_heartbeat=pl.col("time").max(),
            errors=pl.when(requests > 0).then((1 - errors / requests).clip(0)),
            latency=latency.drop_nulls().last(),
            depends_on=wiring.sort_by("seq").drop_nulls().last(),
        )
        .with_columns(
            wiring.fill_null([]),
            heartbeat=((zero - age) / (zero - full)).clip(0, 1),
            silent=age > rules.window_seconds,
        )
        .sort(_MODULE)
    )


def _through_dependencies(modules: pl.DataFrame, rules: HealthRules) -> pl.DataFrame:
    """The columns `dependencies` and `score`, each module after those that it needs."""
    weights = rules.weights
    own = {"heartbeat": weights.heartbeat, "errors": weights.errors, "latency": weights.latency}
    sums, totals = modules.select(
        sum=pl.sum_horizontal(pl.col(name) * weight for name, weight in own.items()),
        total=pl.sum_horizontal(pl.col(name).is_not_null() * w for name, w in own.items()),
    ).to_dict(as_series=False).values()  # fmt: skip
    row_of = {key: row for row, key in enumerate(modules.select(_MODULE).iter_rows())}
    never_heard = len(row_of)
    needs = {
        row: [row_of.get((agent, name), never_heard) for name in names]
        for row, (agent, names) in enumerate(modules.select("agent", "depends_on").iter_rows())
    }
    silent = modules["silent"].to_list()
    scores = [0.0] * (never_heard + 1)
    means: list[float | None] = [None] * never_heard
    for row in TopologicalSorter(needs).static_order():
        if needed := needs.get(row):
            means[row] = mean = sum(scores[other] for other in needed) / len(needed)
            sums[row] += weights.dependencies * mean
            totals[row] += weights.dependencies
        if row != never_heard and not silent[row]:
            scores[row] = round(sums[row] / totals[row], _DIGITS)
    return pl.DataFrame(
        [means, scores[:-1]], dict.fromkeys(("dependencies", "score"), pl.Float64), orient="col"
    )
