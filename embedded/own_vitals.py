"""One agent's vitals, through the flow's model and the store's results, in bounded memory."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, cast

import polars as pl

from beliefwax.analytics.ledgers import Aggregate
from beliefwax.analytics.query import Query
from beliefwax.analytics.results.competence import competence_at
from beliefwax.analytics.results.health import health_at, steady_until
from beliefwax.analytics.results.moment import NEVER, Moment
from beliefwax.analytics.results.vitals import Budgets, conservative, needed, staleness, values_at
from beliefwax.connectors.store.folder import FORMAT, Manifest
from beliefwax.embedded.ledgers import HeldRows, MemoryLedgers
from beliefwax.embedded.snapshot import Domain, Snapshot, frozen
from beliefwax.operators.models.vitals import Agent, Vitals
from beliefwax.schemas.ledgers import Row
from beliefwax.schemas.rules import Rules
from beliefwax.schemas.tables import arrow_rows
from beliefwax.schemas.vitals import CUMULATIVE, VITAL_UPDATES, Vital, VitalUpdate

_FOLD_EVERY = 1000  # rows


@dataclass(frozen=True)
class _OwnMoment(Moment):
    aggregates: Mapping[str, pl.DataFrame]

    def reduced(self, aggregate: Aggregate) -> pl.LazyFrame:
        return self.aggregates[aggregate.name].lazy()


class _Results(NamedTuple):
    values: dict[str, Any]
    competence: Mapping[str, Any]
    health: Mapping[str, Any]
    until: datetime
    """When health next changes by itself."""


class OwnVitals:
    """It keeps the ledger's aggregates, and not its rows. It is for one thread at a time."""

    def __init__(self, agent: str, rules: Rules, domains: list[str], nominal: Budgets) -> None:
        self._agent, self._rules, self._nominal = agent, rules, nominal
        self._model, self._state = Vitals(rules.vitals, domains), Agent()
        self._ledgers = MemoryLedgers(HeldRows(), Manifest(FORMAT, "", 0, 1, 0, [], {}), rules)
        empty = self._ledgers.empty(VITAL_UPDATES.name)
        self._aggregates = {a.name: a.reduce(empty).collect() for a in needed(self._ledgers)}
        self._unfolded: list[Row] = []
        self._folded = 0
        self._refreshed: dict[str, datetime] = {}
        self._results: _Results | None = None

    def apply(self, vital: Vital) -> None:
        """Raises `InvalidEvent`, and then changes nothing."""
        (row,) = cast(list[VitalUpdate], self._model.apply(self._state, vital, vital.instant()))
        self._refreshed[row.domain] = cast(datetime, vital.time)
        self._unfolded.append(row)
        self._results = None
        if len(self._unfolded) >= _FOLD_EVERY:
            self._fold()

    def age(self, domain: str, at: datetime) -> float | None:
        refreshed = self._refreshed.get(domain)
        return None if refreshed is None else (at - refreshed).total_seconds()

    def staleness(self, thresholds: Mapping[str, float], at: datetime) -> dict[str, str]:
        ages = [self.age(domain, at) for domain in thresholds]
        columns = {"age_seconds": ages, "threshold_seconds": list(thresholds.values())}
        frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.Float64))
        return dict(zip(thresholds, frame.select(staleness(self._rules.query))[:, 0], strict=True))

    def snapshot(self, thresholds: Mapping[str, float], at: datetime) -> Snapshot:
        if self._results is None or at > self._results.until:
            self._results = self._results_at(at)
        values, competence, health, _ = self._results
        domains = {
            domain: Domain(values.get(domain), level, self.age(domain, at))
            for domain, level in self.staleness(thresholds, at).items()
        }
        if (resource := domains.get("RESOURCE")) and resource.staleness == "hard":
            fraction = self._rules.query.hard_stale_resources
            budgets = conservative(resource.value or {}, self._nominal, fraction=fraction)
            domains["RESOURCE"] = resource._replace(value=frozen(budgets))
        return Snapshot(self._agent, at, frozen(domains), competence, health)

    def _results_at(self, at: datetime) -> _Results:
        self._fold()
        moment = _OwnMoment(self._ledgers, Query(), at, NEVER, self._aggregates)
        values, competence, health = pl.collect_all(
            [values_at(moment), competence_at(moment), health_at(moment).drop("at")]
        )
        texts = CUMULATIVE | dict(values.select("domain", "value").iter_rows())
        return _Results(
            {domain: frozen(json.loads(text)) for domain, text in texts.items()},
            frozen({row["capability"]: row for row in competence.iter_rows(named=True)}),
            frozen({row["module"]: row for row in health.iter_rows(named=True)}),
            steady_until(moment),
        )

    def _fold(self) -> None:
        if self._unfolded:
            rows = pl.DataFrame(arrow_rows(VITAL_UPDATES, self._unfolded)).lazy()
            rows = rows.with_columns(seq=pl.int_range(pl.len()) + self._folded)
            for each in needed(self._ledgers):
                both = pl.concat([self._aggregates[each.name].lazy(), each.reduce(rows)])
                self._aggregates[each.name] = each.reduce(both).collect()
            self._folded, self._unfolded = self._folded + len(self._unfolded), []
