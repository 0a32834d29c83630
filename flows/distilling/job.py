"""One `distill`: its files or its topic go into the journal, and the journal is worked off."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.flows.distilling.distiller import Distiller
from beliefwax.flows.distilling.journal import Offsets
from beliefwax.flows.distilling.sources import Read, read_file, read_topic
from beliefwax.producer.updater.endpoint import EndpointError
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import EARLIEST_MS, LATEST_MS

log = logging.getLogger(__name__)

_SHOWN = 50
_OUTAGE_PAUSE = 30.0


class Request(NamedTuple):
    files: list[Path]
    kafka: KafkaSettings | None
    topic: str | None
    until_caught_up: bool
    create_topics: bool
    agent: str | None
    retry_failed: bool
    keep_going: bool
    concurrency: int


class Job:
    def __init__(
        self, request: Request, distiller: Distiller, report: Callable[[int, float], None]
    ) -> None:
        """`report` is given how many are distilled, and the fraction of what was due."""
        self.counts = Counter[str]()
        """By outcome, and those that were `read`, `bad` or `repeated`."""
        self._request, self._distiller, self._journal = request, distiller, distiller.journal
        self._report = report

    def to_the_end(self) -> None:
        request = self._request
        for path in request.files:  # all of them first, since a pipe cannot be read again
            for reads in read_file(path):
                self._add(reads)
        if request.retry_failed:
            self._journal.retry_failed()
        self._work_off()
        if request.kafka and request.topic:
            log.info("Reading the topic %s", request.topic)
            for reads, offsets in read_topic(
                request.kafka,
                request.topic,
                self._journal.offsets(),
                until_caught_up=request.until_caught_up,
            ):
                if offsets:
                    self._add(reads, offsets)
                    self._work_off()

    def _add(self, reads: Iterable[Read], offsets: Offsets | None = None) -> None:
        exchanges = []
        for place, record, refusal, ms in reads:
            self.counts["read"] += 1
            try:
                if refusal is not None:
                    raise InvalidEvent(refusal)
                exchanges.append(exchange := self._distiller.read(record, self._request.agent))
            except InvalidEvent as reason:
                self._warn("bad", f"{place}: not an exchange: {reason}")
                continue
            if exchange.instant() is None and ms and EARLIEST_MS <= ms <= LATEST_MS:
                exchange.ms = ms
        new = self._journal.add(exchanges, offsets, again=self._request.retry_failed)
        self.counts["repeated"] += len(exchanges) - new

    def _work_off(self) -> None:
        """One that follows a topic outlasts an outage."""
        request, counts = self._request, self.counts
        while True:
            due = self._journal.count("waiting", "answered")
            try:
                for done, each in enumerate(self._distiller.work_off(request.concurrency), 1):
                    if each.outcome == "failed":
                        self._warn("failed", f"{each.id} of {each.agent} failed: {each.reason}")
                    else:
                        counts[each.outcome] += 1
                    self._report(counts["distilled"], done / max(due, done))
                return
            except EndpointError as error:
                if request.until_caught_up or not (request.topic and error.is_transient):
                    raise
                log.warning("%s; trying again in %d s", error, _OUTAGE_PAUSE)
                time.sleep(_OUTAGE_PAUSE)

    def _warn(self, kind: str, message: str) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= _SHOWN or self._request.topic:
            log.warning("%s", message)
