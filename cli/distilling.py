"""Runs `distill` for its command: progress while it lasts, and a summary at the end."""

import logging
import shlex
import signal
import sys
from collections import Counter
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from beliefwax.cli.progress import Progress
from beliefwax.connectors.kafka.admin import Admin
from beliefwax.connectors.partitions import PARTITIONS
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.distilling.destinations import Destination
from beliefwax.flows.distilling.distiller import Distiller
from beliefwax.flows.distilling.job import Job, Request
from beliefwax.flows.distilling.journal import Journal, lock_journal
from beliefwax.flows.distilling.store import make_store, to_store, to_topic
from beliefwax.flows.process import stopping
from beliefwax.flows.settings import RunSettings
from beliefwax.producer.delivery import Delivery
from beliefwax.producer.updater.endpoint import Endpoint
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.wording import counted

log = logging.getLogger(__name__)


def print_failures(folder: StoreFolder) -> None:
    folder.existing_manifest()
    journal = Journal(folder)
    for entry in journal.entries("failed") if journal.path.exists() else ():
        sys.stdout.buffer.write(entry.exchange + b"\n")


def run_distill(request: Request, settings: RunSettings, endpoint: Endpoint) -> None:
    _stop_at_once()
    folder, delivery = settings.folder, _delivery(request)
    if not (request.files or request.topic or Journal(folder).path.exists()):
        raise BeliefwaxError(f"no exchange waits in {folder.path}; give files of them, or --kafka")
    make_store(settings)
    with lock_journal(folder), _destination(settings, delivery) as destination:
        distiller = Distiller(folder, endpoint, destination, keep_going=request.keep_going)
        progress = Progress("Distilled")
        job = Job(request, distiller, progress.show)
        try:
            with suppress(KeyboardInterrupt), progress:
                job.to_the_end()
        finally:
            _summarise(counts := job.counts, distiller.journal, folder.path)
    if counts["bad"] and counts["bad"] == counts["read"]:
        raise BeliefwaxError(
            "no record is an exchange; each needs `agent`, `prompt` and `response`"
        )
    if counts["failed"] and not counts["distilled"]:
        raise BeliefwaxError(
            "every exchange failed; the model may be too small, or lack structured output"
        )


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
