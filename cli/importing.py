"""Runs an import for its command: progress while it lasts, and a summary at the end."""

import logging
import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from beliefwax.cli.progress import Progress
from beliefwax.flows.importing.destinations import Destination, EventFolder
from beliefwax.flows.importing.importer import Importer, Totals
from beliefwax.flows.importing.index import STREAMS, open_index
from beliefwax.flows.importing.selection import SOURCES, Selection
from beliefwax.flows.process import stopping
from beliefwax.producer.importers.privacy import Privacy
from beliefwax.producer.importers.secrets import scrub
from beliefwax.schemas.rules import Rules, load_rules
from beliefwax.schemas.verdicts import AnswerReader
from beliefwax.schemas.wording import counted, first_few

if TYPE_CHECKING:
    from beliefwax.flows.settings import RunSettings

log = logging.getLogger(__name__)

_CHECKPOINT_EVERY = 1.0  # rows wait in memory until then
_FOLLOWING_CHECKPOINT = 2.0


class Request(NamedTuple):
    selection: Selection
    engineer: str | None
    keep_text: bool
    follow: bool
    fresh: bool
    rules_file: Path | None


def into_destination(request: Request, destination: Destination, name: str) -> None:
    with _caught_up(request, destination, load_rules(request.rules_file)) as importer:
        if request.follow:
            log.info("Following the logs; Ctrl-C stops.")
            importer.follow()
            _summarise(importer.totals)
    source = shlex.quote(name) if isinstance(destination, EventFolder) else f"--kafka {name}"
    log.info("To read them into a store: beliefwax run %s --rules coding-agents", source)


def into_store(request: Request, store: Path) -> None:
    from beliefwax.connectors.store.folder import StoreFolder
    from beliefwax.flows.importing.store import UnreadFiles, following, held_for_import
    from beliefwax.flows.settings import RunSettings

    folder = StoreFolder(store)
    opening = RunSettings(folder, rules_file=request.rules_file, fresh=request.fresh)
    reading = RunSettings(folder, (str(folder.imported),), checkpoint_every=_CHECKPOINT_EVERY)
    with ExitStack() as stack:
        with held_for_import(opening) as rules:
            importer = stack.enter_context(_caught_up(request, EventFolder(folder.imported), rules))
        stopping.listen()
        if request.follow:
            settings = replace(reading, follow=True, checkpoint_every=_FOLLOWING_CHECKPOINT)
            with following(importer, settings):
                _run(settings)
        elif unread := UnreadFiles(folder, importer.index):
            _run(reading)
            if not stopping.requested():
                unread.clear()
    if folder.existing_manifest().forgotten:
        from beliefwax.flows.upkeep.forget_imports import forget_again  # loads Bytewax

        forget_again(folder)
    if request.selection.sources == SOURCES and not (request.follow or stopping.requested()):
        _conclude(store, folder.imported)


def _run(settings: "RunSettings") -> None:
    from beliefwax.cli.running import run_and_summarise  # loads Bytewax

    run_and_summarise(settings)


def _conclude(store: Path, imported: Path) -> None:
    report = store / "report.html"
    newest = max((file.stat().st_mtime_ns for file in imported.glob("*.jsonl")), default=inf)
    if report.exists() and report.stat().st_mtime_ns > newest:
        print(f"The findings stand as the report has them: {report}")
        return
    # In place of this process, since the run's memory and the report's would add up.
    command = ["-P", "-m", "beliefwax.cli", "report", "--findings", f"--store={store}"]
    # Polars' allocator otherwise holds on to what it has freed.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):  # a run has diverted them
        stream.flush()
        os.dup2(stream.fileno(), descriptor)
    os.execv(sys.executable, [sys.executable, *command])


@contextmanager
def _caught_up(request: Request, destination: Destination, rules: Rules) -> Iterator[Importer]:
    privacy = Privacy(AnswerReader(rules.queen), request.keep_text)
    with open_index(destination.index_file, privacy) as index:
        engineer = request.engineer and scrub(request.engineer)
        importer = Importer(request.selection, destination, index, engineer)
        if request.fresh:
            importer.start_over()
        with Progress("Imported") as progress:
            importer.catch_up(progress.show)
        _summarise(importer.totals)
        if request.selection.sources == ("git",) and index.notes.first_day() is None:
            log.warning("No session's edits are known here; import the agents' logs first.")
        yield importer


def _summarise(totals: Totals) -> None:
    read = [
        counted(n, "repository", "repositories") if source == "git" else counted(n, f"{source} log")
        for source, n in (+totals.read).items()
    ]
    if totals.unchanged:
        read.append(counted(totals.unchanged, "unchanged log"))
    new = counted(totals.events.total(), "new event")
    log.info("Imported %s from %s", new, ", ".join(read) or "no logs")
    if streams := [f"{totals.events[name]:,} {name}" for name in STREAMS if totals.events[name]]:
        log.info("  %s", ", ".join(streams))
    if skipped := totals.skipped_lines:
        kinds = [f"{scrub(kind)[:40]} ({n:,})" for kind, n in skipped.most_common()]
        log.warning(
            "Skipped %s that could not be used: %s",
            counted(skipped.total(), "line"),
            first_few(kinds),
        )
    by_reason = defaultdict(list)
    for path, reason in totals.passed_over.items():
        by_reason[reason].append(str(path))
    for reason, paths in by_reason.items():
        log.warning("Passed over %s: %s", first_few(paths), scrub(reason))
