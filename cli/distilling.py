"""Runs `distill` for its command: progress while it lasts, and a summary at the end."""

import logging
import shlex
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from beliefwax.cli.progress import Progress
from beliefwax.connectors.kafka.admin import Admin
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.connectors.partitions import PARTITIONS
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.distilling.destinations import Destination
from beliefwax.flows.distilling.distiller import Distiller
from beliefwax.flows.distilling.journal import Journal, Offsets, lock_journal
from beliefwax.flows.distilling.sources import Read, read_file, read_topic
from beliefwax.flows.distilling.store import make_store, to_store, to_topic
from beliefwax.flows.process import stopping
from beliefwax.flows.settings import RunSettings
from beliefwax.producer.delivery import Delivery
from beliefwax.producer.updater.endpoint import Endpoint, EndpointError
from beliefwax.schemas.errors import BeliefwaxError, InvalidEvent
from beliefwax.schemas.events import EARLIEST_MS, LATEST_MS
from beliefwax.schemas.wording import counted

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


def print_failures(folder: StoreFolder) -> None:
    folder.existing_manifest()
    journal = Journal(folder)
    for entry in journal.entries("failed") if journal.path.exists() else ():
        sys.stdout.buffer.write(entry.exchange + b"\n")


def run_distill(request: Request, settings: RunSettings, endpoint: Endpoint) -> None:
    _stop_at_once()
    folder, delivery, counts = settings.folder, _delivery(request), Counter[str]()
    if not (request.files or request.topic or Journal(folder).path.exists()):
        raise BeliefwaxError(f"no exchange waits in {folder.path}; give files of them, or --kafka")
    make_store(settings)
    with lock_journal(folder), _destination(settings, delivery) as destination:
        distiller = Distiller(folder, endpoint, destination, keep_going=request.keep_going)
        try:
            with suppress(KeyboardInterrupt), Progress("Distilled") as progress:
                _Work(request, distiller, counts, progress).to_the_end()
        finally:
            _summarise(counts, distiller.journal, folder.path)
    if counts["bad"] and counts["bad"] == counts["read"]:
        raise BeliefwaxError(
            "no record is an exchange; each needs `agent`, `prompt` and `response`"
        )
    if counts["failed"] and not counts["distilled"]:
        raise BeliefwaxError("every exchange failed; check that the model has structured output")


def _stop_at_once() -> None:
    """With the journal, any moment is safe to stop at."""
    for number in stopping.SIGNALS:
        signal.signal(number, signal.default_int_handler)


def _delivery(request: Request) -> Delivery | None:
    if request.kafka is None:
        return None
    if request.topic and request.create_topics:
        Admin(request.kafka).create_inputs([request.topic], PARTITIONS)
    return Delivery(request.kafka, PARTITIONS if request.create_topics else None)


def _destination(
    settings: RunSettings, delivery: Delivery | None
) -> AbstractContextManager[Destination]:
    def run() -> None:
        from beliefwax.cli.running import run_and_summarise  # loads Bytewax

        run_and_summarise(settings)
        _stop_at_once()  # the flow took the signals for itself
        if stopping.requested():
            raise KeyboardInterrupt

    return nullcontext(to_topic(settings, delivery)) if delivery else to_store(settings, run)


class _Work:
    def __init__(
        self, request: Request, distiller: Distiller, counts: Counter[str], progress: Progress
    ) -> None:
        self._request, self._distiller, self._journal = request, distiller, distiller.journal
        self._counts, self._progress = counts, progress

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
            self._counts["read"] += 1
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
        self._counts["repeated"] += len(exchanges) - new

    def _work_off(self) -> None:
        """One that follows a topic outlasts an outage."""
        request, counts = self._request, self._counts
        while True:
            due = self._journal.count("waiting", "answered")
            try:
                for done, each in enumerate(self._distiller.work_off(request.concurrency), 1):
                    if each.outcome == "failed":
                        self._warn("failed", f"{each.id} of {each.agent} failed: {each.reason}")
                    else:
                        counts[each.outcome] += 1
                    self._progress.show(counts["distilled"], done / max(due, done))
                return
            except EndpointError as error:
                if request.until_caught_up or not (request.topic and error.is_transient):
                    raise
                log.warning("%s; trying again in %d s", error, _OUTAGE_PAUSE)
                time.sleep(_OUTAGE_PAUSE)

    def _warn(self, kind: str, message: str) -> None:
        self._counts[kind] += 1
        if self._counts[kind] <= _SHOWN or self._request.topic:
            log.warning("%s", message)


def _summarise(counts: Counter[str], journal: Journal, store: Path) -> None:
    others = {
        "failed": "failed",
        "repeated": "given before",
        "forgotten": "about a forgotten subject",
        "bad": "unreadable",
    }
    parts = [f"{counts[kind]:,} {words}" for kind, words in others.items() if counts[kind]]
    log.info("Distilled %s", "; ".join([counted(counts["distilled"], "exchange"), *parts]))
    if failed := journal.count("failed"):
        log.info(
            "The store keeps %s: `beliefwax distill --failures --store %s` prints each with its "
            "reason, and --retry-failed asks again.",
            *(counted(failed, "failed exchange"), shlex.quote(str(store))),
        )
    if waiting := journal.count("waiting", "answered"):
        log.warning(
            "The store keeps %s for the next `distill`, which needs no file. If one never gets a "
            "reply, --keep-going goes past it.",
            counted(waiting, "waiting exchange"),
        )
