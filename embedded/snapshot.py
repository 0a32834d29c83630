"""What an agent knew of itself at one moment. Nothing in it can be changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from types import MappingProxyType
from typing import Any, NamedTuple


class Domain(NamedTuple):
    value: Any
    """As in `query self`, with read-only mappings and tuples. Hard-stale budgets are cut down."""
    staleness: str
    """`fresh`, `soft` or `hard`."""
    age_seconds: float | None
    """None if its source has never answered."""

    @property
    def stale(self) -> bool:
        return self.staleness != "fresh"


@dataclass(frozen=True)
class Snapshot:
    """`snapshot[DOMAIN]` has a domain's `value`, `staleness`, `stale` and `age_seconds`."""

    agent: str
    at: datetime
    domains: Mapping[str, Domain]
    competence: Mapping[str, Mapping[str, Any]]
    """By capability, the row of `query competence`: `score`, `trend` and the rest."""
    health: Mapping[str, Mapping[str, Any]]
    """By module, the row of `query health`: `score`, `status` and the four signals."""

    @property
    def stale(self) -> bool:
        """Whether any domain is."""
        return any(domain.stale for domain in self.domains.values())

    def __getitem__(self, domain: str) -> Domain:
        return self.domains[domain.upper()]

    def __reduce__(self) -> tuple[Any, ...]:
        """A read-only mapping can be neither pickled nor copied."""
        domains = {name: d._replace(value=_thawed(d.value)) for name, d in self.domains.items()}
        rows = _thawed(self.competence), _thawed(self.health)
        return _restored, (self.agent, self.at, domains, *rows)

    def to_dict(self) -> dict[str, Any]:
        """A row of `query self`, in plain values that JSON can hold."""
        domains = {name.lower(): domain for name, domain in self.domains.items()}
        return (
            {"agent": self.agent, "at": self.at.isoformat(), "stale": self.stale}
            | {name: _thawed(domain.value) for name, domain in domains.items()}
            | {f"{name}_staleness": domain.staleness for name, domain in domains.items()}
        )


def _restored(agent: str, at: datetime, domains: dict[str, Domain], *rows: Any) -> Snapshot:
    domains = {name: d._replace(value=frozen(d.value)) for name, d in domains.items()}
    return Snapshot(agent, at, frozen(domains), *map(frozen, rows))


def frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return MappingProxyType({key: frozen(item) for key, item in value.items()})
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def _thawed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _thawed(item) for key, item in value.items()}
    return list(map(_thawed, value)) if isinstance(value, tuple) else value
