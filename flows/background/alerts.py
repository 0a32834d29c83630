"""Live alerts: a domain is hard-stale, a module ALERT or DEGRADED, or a clock ahead.

Silence sends no event, so no operator can notice it. This polls the published rows.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from xxhash import xxh3_128_hexdigest

from beliefwax.connectors.store.durable import replacing, sync
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.process.gauges import Gauges
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES
from beliefwax.schemas.vitals import Vital

log = logging.getLogger(__name__)

Send = Callable[[list[tuple[str, bytes]]], None]
"""Takes keys and values. Returns once Kafka has acknowledged them all, and raises otherwise."""

_STATES = {
    "hard": "hard-stale domains",
    "ALERT": "modules in ALERT",
    "DEGRADED": "modules DEGRADED",
    "ahead": "agents that date vitals in the future",
}
_REST_FACTOR = 100  # looks take about a hundredth of the time
_LONGEST_REST = 60.0
_FILE = "alerts.json"

RAISED = Counter(dict.fromkeys(_STATES, 0))
"""The alerts that this process has raised, by state."""


class Alert(msgspec.Struct, frozen=True):
    """A message on the `alerts` topic."""

    id: str
    agent: str
    kind: str
    """`domain`, `module` or `clock`."""
    name: str
    state: str
    score: float | None
    last_heard: datetime | None
    at: datetime

    def about(self) -> tuple[str, ...]:
        return self.agent, self.kind, self.name, self.state


class _Saved(msgspec.Struct):
    """Kept on disk, so that a restart neither raises an alert again nor loses or renames one."""

    standing: list[Alert] = []
    unsent: list[Alert] = []


class Alerts:
    every = 1.0

    def __init__(
        self,
        folder: StoreFolder,
        send: Send | None = None,
        *,
        from_files: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._folder, self._send, self._clock = folder, send, clock
        self._from_files = from_files
        self._file = folder.path / _FILE
        self._saved = _Saved()
        with suppress(FileNotFoundError, msgspec.DecodeError):
            self._saved = msgspec.json.decode(self._file.read_bytes(), type=_Saved)
        self._read = 0
        self._caught_up_at: float | None = None
        self._looked_at = self._rest_until = 0.0

    def poll(self, gauges: Gauges) -> None:
        # Judged at the present, a healthy agent would seem silent for a checkpoint interval.
        published_at = gauges.checkpoint_at - gauges.checkpoint_seconds
        self._follow_lag(gauges)
        if (
            self._caught_up_at is not None
            and published_at > max(self._caught_up_at, self._looked_at)
            and self._clock() >= self._rest_until
            and any(agents for (model, _), agents in gauges.keys.items() if model == "vitals")
        ):
            self._looked_at = published_at
            self._raise(self._look(datetime.fromtimestamp(published_at, UTC)))
        self._deliver()

    def finish(self) -> None:
        """What is unsent is on disk, and the next run sends it."""

    def _follow_lag(self, gauges: Gauges) -> None:
        lags = [lag for origin, lag in gauges.lag.items() if origin.stream == Vital.stream]
        before, self._read = self._read, gauges.records[Vital.stream, "read"]
        if self._from_files:  # a writer that died may have left half a line
            is_near = all(bytes_left <= MAX_RECORD_BYTES for bytes_left in lags)
        else:  # a busy topic always lags, but by less than a second's reading
            is_near = bool(lags) and sum(lags) <= self._read - before
        if not (is_near and gauges.started and gauges.broker_reachable):
            self._caught_up_at = None
        elif self._caught_up_at is None:
            self._caught_up_at = self._clock()

    def _look(self, at: datetime) -> list[Alert]:
        # Polars is large, and a store with no vitals never needs it.
        from beliefwax.analytics.results.vitals import troubles_at
        from beliefwax.analytics.store import Store, open_ledgers

        began = self._clock()
        with open_ledgers(Store(self._folder.path)) as ledgers:
            troubles = troubles_at(ledgers, at).collect()
        known = {alert.about(): alert for alert in self._saved.standing}
        alerts = [
            known.get((agent, kind, name, state))
            or Alert(
                _id(agent, kind, name, state, heard), agent, kind, name, state, score, heard, at
            )
            for agent, kind, name, state, heard, score in troubles.iter_rows()
        ]
        self._rest_until = began + min((self._clock() - began) * _REST_FACTOR, _LONGEST_REST)
        return alerts

    def _raise(self, standing: list[Alert]) -> None:
        if standing == self._saved.standing:
            return
        known = {alert.id for alert in self._saved.standing}
        new = [alert for alert in standing if alert.id not in known]
        unsent = self._saved.unsent + new
        if self._send is None:  # a later run that publishes sends those that still stand
            current = {alert.id for alert in standing}
            unsent = [alert for alert in unsent if alert.id in current]
        self._save(_Saved(standing, unsent))
        counts = Counter(alert.state for alert in new)
        RAISED.update(counts)
        if new:
            log.warning(
                "New alerts: %s; such as %s of %s. See `beliefwax query health` and `freshness`.",
                ", ".join(f"{_STATES[state]} {count:,}" for state, count in counts.items()),
                new[0].name,
                new[0].agent,
            )

    def _deliver(self) -> None:
        if self._send is not None and self._saved.unsent:
            self._send([(alert.agent, msgspec.json.encode(alert)) for alert in self._saved.unsent])
            self._save(_Saved(self._saved.standing))

    def _save(self, saved: _Saved) -> None:
        with replacing(self._file) as scratch:
            scratch.write_bytes(msgspec.json.encode(saved))
        self._saved = saved


def rescue_alerts(folder: StoreFolder) -> None:
    """Format 1 kept unsent alerts in `cache/`, which may be deleted at any time."""
    if (folder.cache / _FILE).exists():
        (folder.cache / _FILE).replace(folder.path / _FILE)
        sync(folder.path)
        sync(folder.cache)


def _id(*facts: object) -> str:
    return xxh3_128_hexdigest(msgspec.json.encode(facts))
