"""Pipes, made into something that can be read twice.

The leader copies each pipe's records into numbered segments beside the recovery state, and the
flow reads those. So a worker can be restarted, and a silent pipe holds up no checkpoint.
"""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from beliefwax.connectors.files.discovery import find_pipes
from beliefwax.connectors.files.formats import Chunk, read_chunks
from beliefwax.connectors.files.formats.chunks import InputFile
from beliefwax.connectors.store.durable import replacing

log = logging.getLogger(__name__)

# RUN-PIPE.open stands while a pipe may bring more. RUN-PIPE-LINE.new becomes .read once read.
_OPEN, _NEW, _READ = ".open", ".new", ".read"
_SEGMENTS_AHEAD = 32

_Segment = tuple[str, list[bytes], list[int], dict[int, str]]


class PipeReader:
    """The leader's task. Made before the flow starts, so that readers know what to wait for."""

    every = 2.0

    def __init__(self, inbox: Path, arguments: Sequence[str], run: int) -> None:
        self._inbox = inbox
        self._writing = threading.Lock()
        self._over = False
        self._failure: Exception | None = None
        self._told = False
        self._report_open("an earlier run ended")
        for stream, paths in find_pipes(arguments).items():
            marks = {inbox / stream / f"{run:08}-{n:03}{_OPEN}": p for n, p in enumerate(paths)}
            for mark, path in marks.items():
                with replacing(mark) as scratch:
                    scratch.write_bytes(os.fsencode(path))
            threading.Thread(target=self._copy, args=(stream, marks), daemon=True).start()

    def poll(self, gauges: object) -> None:
        if self._failure is not None and not self._told:  # other sources keep the run going
            self._told = True
            log.error("%s", self._failure)

    def finish(self) -> None:
        with self._writing:
            self._over = True
            self._report_open("the run stopped")
        for segment in self._inbox.glob(f"*/*{_READ}"):
            segment.unlink()
        if any(self._inbox.glob(f"*/*{_NEW}")):
            log.warning("Some piped records wait in %s; the next run applies them.", self._inbox)
        if self._failure is not None:
            raise self._failure

    def _copy(self, stream: str, marks: Mapping[Path, Path]) -> None:
        for mark, path in marks.items():
            try:
                for chunk in read_chunks(path, stream):
                    if chunk.values and not self._keep(mark, path, chunk):
                        return
            except Exception as error:
                self._failure = self._failure or error
            with self._writing:
                mark.unlink(missing_ok=True)

    def _keep(self, mark: Path, path: Path, chunk: Chunk) -> bool:
        source = str(path).encode(errors="backslashreplace").decode()
        segment: _Segment = (source, chunk.values, chunk.lines.tolist(), chunk.refused)
        with self._writing:
            if self._over:
                return False
            with replacing(mark.with_name(f"{mark.stem}-{chunk.lines[-1]:015}{_NEW}")) as scratch:
                scratch.write_bytes(msgspec.msgpack.encode(segment))
        while not self._over and len(list(mark.parent.glob(f"*{_NEW}"))) >= _SEGMENTS_AHEAD:
            time.sleep(0.02)
        return not self._over

    def _report_open(self, what: str) -> None:
        for mark in sorted(self._inbox.glob(f"*/*{_OPEN}")):
            lines = (int(s.stem.rpartition("-")[2]) for s in mark.parent.glob(f"{mark.stem}-*"))
            log.warning(
                "%s: %s before its end; the store has its %s up to line %s, and none after that",
                InputFile(Path(os.fsdecode(mark.read_bytes())), None),
                what,
                mark.parent.name,
                f"{max(lines, default=0):,}",
            )
            mark.unlink()


class InboxReader:
    """One stream's segments, after the one named `position`."""

    def __init__(self, folder: Path, position: str) -> None:
        self._folder = folder
        self._position = self._snapshotted = position
        self._waiting: deque[Path] = deque()
        self._is_open = True
        for segment in folder.glob(f"*{_READ}"):
            if segment.stem > position:  # read by a worker that died before its checkpoint
                segment.rename(segment.with_suffix(_NEW))
        self._look()

    @property
    def done(self) -> bool:
        return not self._is_open and not self._waiting

    @property
    def behind(self) -> bool:
        return bool(self._waiting)

    def next_segment(self) -> tuple[str, Chunk] | None:
        if not self._waiting:
            self._look()
        if not self._waiting:
            return None
        segment = self._waiting.popleft()
        source, values, lines, refused = msgspec.msgpack.decode(segment.read_bytes(), type=_Segment)
        segment.rename(segment.with_suffix(_READ))
        self._position = segment.stem
        if not self._waiting:
            self._look()
        return source, Chunk.of(values, lines, refused)

    def snapshot(self) -> str:
        self._snapshotted = self._position
        return self._position

    def committed(self) -> None:
        """The latest segment stays, since its name says how far the pipe was read."""
        for segment in self._folder.glob(f"*{_READ}") if self._snapshotted else ():
            if segment.stem < self._snapshotted:
                segment.unlink()

    def _look(self) -> None:
        if not self._is_open:
            return
        self._is_open = any(self._folder.glob(f"*{_OPEN}"))
        # A listing may show a segment made meanwhile and miss the one before it; a second cannot.
        newest = max(self._folder.glob(f"*{_NEW}"), default=None)
        for segment in sorted(self._folder.glob(f"*{_NEW}")):
            if segment.stem <= self._position:
                segment.rename(segment.with_suffix(_READ))
            elif newest is not None and segment <= newest:
                self._waiting.append(segment)
