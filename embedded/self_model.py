"""What an agent knows about itself, kept fresh in its own process."""

import logging
import threading
import uuid
from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, wait
from datetime import datetime
from functools import partial
from itertools import count
from typing import Self

from beliefwax.analytics.query import unknown
from beliefwax.analytics.results.vitals import Budgets
from beliefwax.embedded.clock import Clock
from beliefwax.embedded.own_vitals import OwnVitals
from beliefwax.embedded.snapshot import Domain, Snapshot, frozen
from beliefwax.embedded.sources import Fields, Source, read
from beliefwax.schemas.decoding.records import Decoder
from beliefwax.schemas.errors import BeliefwaxError, InvalidEvent
from beliefwax.schemas.python_values import id_text, to_json
from beliefwax.schemas.rules import RulesGiven, load_rules
from beliefwax.schemas.vitals import DOMAINS, Vital

log = logging.getLogger(__name__)

_ADDED_THRESHOLD = 60.0
_MOST_UNSENT = 100_000

_decoder = Decoder(Vital)


class SelfModel:
    """Reads each domain from its source when it turns stale. Any thread may call it.

    Each source is called on a thread of its own, never twice at once, and is waited for up to
    `timeout` seconds. One that fails leaves its domain as it was.
    """

    def __init__(
        self,
        agent: str | int,
        sources: Mapping[str, Source],
        *,
        nominal: Budgets | None = None,
        rules: RulesGiven = None,
        send: Callable[[Vital], object] | None = None,
        interval: float = 2.0,
        timeout: float = 1.0,
        clock: Callable[[], float] | None = None,
    ) -> None:
        """`nominal` holds the usual budgets. `send` is given each vital that has been applied.

        `clock` gives seconds that never fall, for a simulation or a test.
        """
        for name, source in sources.items():
            if not callable(source):
                raise BeliefwaxError(f"{name}: a source is a function, such as `lambda: value`")
        if not interval > 0:
            raise BeliefwaxError(f"interval: expected over 0 seconds, not {interval}")
        self.alerts: Counter[str] = Counter()
        """By domain, how often it has turned hard-stale."""
        self._sources = {name.upper(): source for name, source in sources.items()}
        self._agent, self._send = id_text(agent), send
        self._interval, self._timeout, self._clock = interval, timeout, Clock(clock)
        self._ids = (f"{run}-{n}" for run in [uuid.uuid4().hex[:16]] for n in count(1))
        usual = {"type": "resources", "budgets": {}, "nominal": nominal or {}}
        self._nominal = self._vital(usual, self._clock.now()).nominal or {}
        loaded = load_rules(rules)
        self._thresholds = {
            d: loaded.query.staleness.get(d, _ADDED_THRESHOLD) for d in self._sources
        }
        self._vitals = OwnVitals(self._agent, loaded, list(self._sources), self._nominal)
        self._lock, self._sending = threading.RLock(), threading.Lock()
        self._reading: dict[str, Future[list[Fields]]] = {}
        self._overdue: set[str] = set()
        self._troubles: dict[tuple[str, str], str] = {}
        self._unsent: deque[Vital] = deque()
        self._stopping = threading.Event()
        self._loop: threading.Thread | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Read every domain, and from then on look for stale ones every `interval` seconds."""
        if self._loop is None:
            self.refresh()
            self._stopping.clear()
            self._loop = threading.Thread(target=self._keep_fresh, name="self-model", daemon=True)
            self._loop.start()

    def stop(self) -> None:
        """End the loop, and offer `send` what it has not taken."""
        self._stopping.set()
        if self._loop is not None:
            self._loop.join()
            self._loop = None
        self._flush()

    def refresh(self, *domains: str) -> None:
        """Read these domains now, or all. Those that answer in time change in one step."""
        self._take_in(self._read([self._known(name) for name in domains] or self._sources))

    def refresh_stale(self) -> None:
        """One turn of the loop, for a program that has its own."""
        self._refresh_if("soft", "hard")
        self._flush()

    def set_threshold(self, domain: str, seconds: float) -> None:
        """For how long the domain is fresh."""
        if not seconds > 0:
            raise BeliefwaxError(f"{domain}: a threshold is over 0 seconds, not {seconds}")
        with self._lock:
            self._thresholds[self._known(domain)] = seconds

    def snapshot(self) -> Snapshot:
        """A hard-stale domain is read first. If that fails too, the conservative value stands."""
        return self._refresh_if("hard")

    def _keep_fresh(self) -> None:
        while not self._stopping.wait(self._interval):
            self.refresh_stale()

    def _refresh_if(self, *levels: str) -> Snapshot:
        with self._lock:  # or a domain that has just been read would be read again
            snapshot = self._look()
            due = [name for name, each in snapshot.domains.items() if each.staleness in levels]
            readings = self._read(due)
        if not due:
            return snapshot
        self._take_in(readings)
        return self._look()

    def _read(self, domains: Collection[str]) -> dict[str, Future[list[Fields]]]:
        with self._lock:
            return {d: self._begin(d) for d in domains if d not in self._overdue}

    def _take_in(self, readings: Mapping[str, Future[list[Fields]]]) -> None:
        wait(readings.values(), self._timeout)
        with self._lock:
            for domain, reading in readings.items():
                if reading.done():
                    self._finish(domain, reading)
                elif domain not in self._overdue:
                    log.warning("%s: the source of %s is slow to answer", self._agent, domain)
                    self._overdue.add(domain)
                    reading.add_done_callback(partial(self._finish, domain))
        self._flush()

    def _begin(self, domain: str) -> Future[list[Fields]]:
        def call(reading: Future[list[Fields]]) -> None:
            try:
                reading.set_result(read(domain, self._sources[domain], self._nominal))
            except BaseException as error:
                reading.set_exception(error)

        if domain not in self._reading:
            reading = self._reading[domain] = Future()
            # A pool's threads would keep the program alive for a source that hangs.
            threading.Thread(target=call, args=[reading], daemon=True).start()
        return self._reading[domain]

    def _finish(self, domain: str, reading: Future[list[Fields]]) -> None:
        with self._lock:
            if self._reading.get(domain) is not reading:  # another thread waited for it too
                return
            del self._reading[domain]
            self._overdue.discard(domain)
            error, now = reading.exception(), self._clock.now()
            if self._is_news(("source", domain), type(error).__name__ if error else None):
                log.warning("%s: the source of %s failed: %r", self._agent, domain, error)
            for fields in () if error else reading.result():
                try:
                    self._vitals.apply(vital := self._vital(fields, now))
                except InvalidEvent as refusal:
                    log.warning("%s: left out of %s: %s", self._agent, domain, refusal)
                else:
                    self._unsent += [vital] if self._send else []

    def _vital(self, fields: Fields, now: datetime) -> Vital:
        """As the flow would read it."""
        own = {"id": next(self._ids), "agent": self._agent, "time": now}
        (vital := _decoder.one(to_json(fields | own))).check()
        return vital

    def _flush(self) -> None:
        """In order. What `send` does not take is offered again after the next refresh."""
        with self._sending:
            try:
                while self._send and self._unsent:
                    self._send(self._unsent[0])
                    self._unsent.popleft()
            except Exception as error:
                dropped = [self._unsent.popleft() for _ in range(len(self._unsent) - _MOST_UNSENT)]
                log.warning(
                    "%s: vitals cannot be sent (%r); %d wait, and %d are dropped",
                    *(self._agent, error, len(self._unsent), len(dropped)),
                )

    def _look(self) -> Snapshot:
        with self._lock:
            snapshot = self._vitals.snapshot(self._thresholds, self._clock.now())
            for name, domain in snapshot.domains.items():
                is_hard = domain.staleness == "hard" and domain.age_seconds is not None
                if self._is_news(("domain", name), "hard" if is_hard else None):
                    self.alerts[name] += 1
                    log.warning("%s: %s is hard-stale", self._agent, name)
            for name, module in snapshot.health.items():
                status = module["status"]
                if self._is_news(("module", name), None if status == "OK" else status):
                    log.warning("%s: %s is %s, at %.2f", self._agent, name, status, module["score"])
            return snapshot

    def _is_news(self, subject: tuple[str, str], trouble: str | None) -> bool:
        """A trouble is told once, until it changes or ends."""
        was = self._troubles.pop(subject, None)
        if trouble is not None:
            self._troubles[subject] = trouble
        return trouble not in (None, was)

    def _known(self, domain: str) -> str:
        if domain.upper() not in self._sources:
            raise unknown("domain", domain, self._sources)
        return domain.upper()


class NullSelfModel(SelfModel):
    """For the tests of code that takes a `SelfModel`. Its domains are empty, and always fresh."""

    def __init__(self, agent: str | int = "agent") -> None:
        super().__init__(agent, {})

    def start(self) -> None:
        pass

    def refresh(self, *domains: str) -> None:
        pass

    def set_threshold(self, domain: str, seconds: float) -> None:
        pass

    def snapshot(self) -> Snapshot:
        empty = {
            d: Domain(frozen([] if d == "HISTORY" else {}), "fresh", 0.0) for d in DOMAINS.values()
        }
        return Snapshot(self._agent, self._clock.now(), frozen(empty), frozen({}), frozen({}))
