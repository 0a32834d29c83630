"""Passes over the logs and repositories, each reading what is new since the last."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from beliefwax.flows.importing.destinations import Destination
from beliefwax.flows.importing.index import STREAMS, Index
from beliefwax.flows.importing.selection import Selection
from beliefwax.flows.process import stopping
from beliefwax.producer.importers.git import Git
from beliefwax.producer.importers.lines import LogFile, repair
from beliefwax.producer.importers.reader import Context, LogReader
from beliefwax.producer.importers.repository import GitError
from beliefwax.producer.importers.sources import READERS, log_files, recognise
from beliefwax.schemas.events import Event

_COMMIT_EVERY = 2.0
_LOOK_EVERY = 1.0
_BUSY_FRACTION = 0.1  # of the time, while following
_GIT_EVERY = 15.0
_LOGS_KEPT_OPEN = 64
_EMPTYING = "emptying"
_DAMAGED = "not JSON, or not as expected"


@dataclass
class Totals:
    events: Counter[str] = field(default_factory=Counter)
    """Handed over, by stream."""
    read: Counter[str] = field(default_factory=Counter)
    """Logs by source, and repositories under `git`."""
    unchanged: int = 0
    passed_over: dict[Path, str] = field(default_factory=dict)
    """Each file with the reason."""
    skipped_lines: Counter[str] = field(default_factory=Counter)


class _Changed(NamedTuple):
    source: str
    began: str
    path: Path
    stat: tuple[int, int, int]


class Importer:
    def __init__(
        self, selection: Selection, destination: Destination, index: Index, engineer: str | None
    ) -> None:
        self.totals = Totals()
        self._selection, self._destination, self.index = selection, destination, index
        notes = index.notes
        self._context = Context(engineer, notes, notes.privacy.verdicts, self.totals.skipped_lines)
        self._looked_at: dict[Path, tuple[int, int, int]] = {}
        self._open: dict[Path, tuple[LogFile, LogReader]] = {}
        self._added = 0

    def start_over(self) -> None:
        """Forget what was imported. `catch_up` then empties the destination, also after a crash."""
        self.index.clear()
        self.index.notes.put(_EMPTYING, "", True)
        self.index.commit()

    def catch_up(self, progress: Callable[[int, float], None] = lambda *_: None) -> None:
        """`progress` hears the number of new events, and the fraction of the logs read."""
        if any(self.index.notes.get(_EMPTYING, bool)):
            self._destination.empty()
            self.index.notes.put(_EMPTYING, "", False)
        self._hand_over()  # before any new event, so a destination sees the same chunk again
        self._read_logs(progress)
        self._read_clones()
        self._hand_over()
        self.index.release_memory()  # a run may come next

    def follow(self, is_over: Callable[[], bool] = stopping.requested) -> None:
        git_due = time.monotonic() + _GIT_EVERY
        while not is_over():
            began = time.monotonic()
            self._read_logs(lambda *_: None)
            if began > git_due:
                self._read_clones()
                git_due = began + max(_GIT_EVERY, (time.monotonic() - began) / _BUSY_FRACTION)
            self._hand_over()
            pause = min(5 * _LOOK_EVERY, (time.monotonic() - began) / _BUSY_FRACTION)
            resume_at = time.monotonic() + max(_LOOK_EVERY, pause)
            while time.monotonic() < resume_at and not is_over():
                time.sleep(0.05)

    def _hand_over(self) -> None:
        self.index.commit()
        for stream in STREAMS:
            while records := self.index.waiting(stream):
                self._destination.take(stream, records, self.index)
                self.index.handed_over(stream)
                self.totals.events[stream] += len(records)

    def _read_logs(self, progress: Callable[[int, float], None]) -> None:
        # The first copy of a call stands. So transcripts go before `otel`, which says less, and
        # older logs before newer ones, since a fork repeats its parent's calls under new times.
        logs = sorted(self._changed_logs())
        done, total, committed = 0, sum(log.stat[0] for log in logs), time.monotonic()
        for changed in logs:
            try:
                if not self._read_log(changed):
                    return
            except OSError as error:
                self._pass_over(changed.path, error)
            done += changed.stat[0]
            progress(self._added, done / total)
            if time.monotonic() - committed > _COMMIT_EVERY:
                self.index.commit()
                committed = time.monotonic()

    def _changed_logs(self) -> Iterator[_Changed]:
        for named in log_files(self._selection.logs):
            path = named.absolute()
            try:
                status = path.stat()
                stat = status.st_size, status.st_mtime_ns, status.st_ctime_ns
                if self._looked_at.get(path) == stat:
                    continue
                self._looked_at[path] = stat
                if stat in self.index.notes.get(f"file {path}", tuple[int, int, int]):
                    self.totals.unchanged += 1
                elif (found := recognise(path)) and found.source in self._selection.sources:
                    self.totals.passed_over.pop(path, None)
                    yield _Changed(*found, path, stat)
                elif status.st_size and (path.suffix != ".json" or named in self._selection.logs):
                    why = f"a log of {found.source}" if found else "not a log of a known format"
                    self.totals.passed_over[path] = why
            except OSError as error:
                self._pass_over(path, error)

    def _read_log(self, changed: _Changed) -> bool:
        """False if a stop cut it short.

        A log that has changed since an earlier import is read from its start, so that no state of
        a reader, and no text that waits for its sequel, is ever stored.
        """
        file, reader = self._open.pop(changed.path, (None, None))
        if file is None or reader is None or not file.has_only_grown():
            file, reader = LogFile(changed.path), READERS[changed.source](self._context)
            self.totals.read[changed.source] += 1
        for lines in file.batches():
            self._added += self.index.add(self._events(reader, lines))
            if stopping.requested():
                return False
        if file.holds_back:
            self.totals.passed_over[changed.path] = "only the last line, which is not whole yet"
        self._added += self.index.add([*reader.unfinished()])
        self.index.notes.put(f"file {changed.path}", "", changed.stat)
        self._open[changed.path] = file, reader
        if len(self._open) > _LOGS_KEPT_OPEN:
            del self._open[next(iter(self._open))]
        return True

    def _events(
        self, reader: LogReader, lines: list[bytes], *, are_repaired: bool = False
    ) -> list[Event]:
        events: list[Event] = []
        for line in lines:
            try:
                events += [*reader.read(line)]  # all of a line's events, or none
            except (msgspec.DecodeError, UnicodeError, RecursionError, OverflowError):
                if are_repaired:
                    self.totals.skipped_lines[_DAMAGED] += 1
                else:
                    events += self._events(reader, repair(line), are_repaired=True)
        return events

    def _read_clones(self) -> None:
        given = self._selection.clones
        named = self.index.notes.clones() if self._selection.with_named_clones else []
        clones = dict.fromkeys(clone.resolve() for clone in (*given, *named))
        self.totals.read["git"] = len(clones)
        for clone in clones:
            try:
                for event in Git(self._context, clone).read():
                    self._added += self.index.add([event])
            except GitError as error:
                self.totals.passed_over[clone] = str(error)
            if stopping.requested():
                return

    def _pass_over(self, path: Path, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):  # tools delete their old logs
            self.totals.passed_over[path] = error.strerror or f"cut short or damaged ({error})"
