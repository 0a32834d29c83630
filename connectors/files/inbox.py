"""Pipes, made into something that can be read twice.

The leader copies each pipe's records into numbered segments beside the recovery state, and the
flow reads those. So a worker can be restarted, and a silent pipe holds up no checkpoint.
"""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from beliefwax.connectors.files.discovery import find_pipes
from beliefwax.connectors.files.feed import source_name, to_batch
from beliefwax.connectors.files.formats import AnyChunk, Chunk, FileRecords, pack, unpack
from beliefwax.connectors.files.formats.chunks import InputFile
from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.positions import FilePositions
from beliefwax.connectors.files.unknown_columns import advice_on_columns, check_keys
from beliefwax.connectors.mapping.rows import Batch
from beliefwax.connectors.mapping.spec import StreamMap, stream_map
from beliefwax.connectors.store.durable import replacing
from beliefwax.schemas.messages import Counters, Origin

log = logging.getLogger(__name__)

# RUN-PIPE.open stands while a pipe may bring more. RUN-PIPE-LINE.new becomes .read once read.
_OPEN, _NEW, _READ = ".open", ".new", ".read"
_SEGMENTS_AHEAD = 32

_Format1Segment = tuple[str, list[bytes], list[int], dict[int, str]]


class _Segment(msgspec.Struct):
    source: str
    chunk: bytes
    identity: int
    map: dict[str, Any] | None
    """It goes with the rows, since a later run with another map may have to apply them."""


def read_pipe(origin: InputFile, inputs: FileInputs) -> Iterator[tuple[int, AnyChunk]]:
    """Each chunk that has records, with the pipe's identity."""
    if any(mapped.order_by for stream, mapped in inputs.map.items() if stream == origin.stream):
        origin.say(f"{origin}: `order_by` sorts only files, so a pipe is read in its own order")
    identity = None
    with advice_on_columns(origin), FileRecords(origin) as pipe:
        for chunk in iter(pipe.next_chunk, None):
            if not chunk.size:
                continue
            if identity is None:
                identity = chunk.identity()
                if origin.needs:
                    check_keys(origin, chunk)
            yield identity, chunk


class PipeReader:
    """The leader's task. Made before the flow starts, so that readers know what to wait for."""

    every = 2.0

    def __init__(self, inbox: Path, inputs: FileInputs, run: int) -> None:
        self._inbox = inbox
        self._inputs = inputs
        self._writing = threading.Lock()
        self._over = False
        self._failure: Exception | None = None
        self._told = False
        self._report_open("an earlier run ended")
        for stream, paths in find_pipes(inputs).items():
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
        mapped = self._inputs.map.get(stream)
        table = dict(mapped.table) if mapped else None
        for mark, path in marks.items():
            try:
                origin = self._inputs.file(path, stream)
                for identity, chunk in read_pipe(origin, self._inputs):
                    segment = _Segment(source_name(origin), pack(chunk), identity, table)
                    if not self._keep(mark, segment, line=chunk.lines[-1]):
                        return
            except Exception as error:
                self._failure = self._failure or error
            with self._writing:
                mark.unlink(missing_ok=True)

    def _keep(self, mark: Path, segment: _Segment, line: int) -> bool:
        with self._writing:
            if self._over:
                return False
            with replacing(mark.with_name(f"{mark.stem}-{line:015}{_NEW}")) as scratch:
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
    """One stream's segments, after the one that its positions name."""

    def __init__(self, inbox: Path, stream: str, positions: FilePositions) -> None:
        self._folder = folder = inbox / stream
        self._stream = stream
        self._positions = positions
        self._snapshotted = position = positions.segment
        self._map: StreamMap | None = None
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

    def next_batch(self, counters: Counters) -> Batch | None:
        if not self._waiting:
            self._look()
        if not self._waiting:
            return None
        path = self._waiting.popleft()
        segment = _decoded(path.read_bytes())
        path.rename(path.with_suffix(_READ))
        self._positions.segment = path.stem
        if not self._waiting:
            self._look()
        chunk = unpack(segment.chunk)
        counters.read(Origin(self._stream, segment.source), chunk.size, int(chunk.lines[-1]), 0)
        pipe = path.stem.rpartition("-")[0]
        types = dict(self._positions.pipe_types.get(pipe, {}))
        self._positions.pipe_types = {pipe: types}
        origin = InputFile(Path(segment.source), self._stream)
        return to_batch(origin, chunk, self._map_of(segment), types, segment.identity)

    def snapshot(self) -> None:
        self._snapshotted = self._positions.segment

    def committed(self) -> None:
        """The latest segment stays, since its name says how far the pipe was read."""
        for segment in self._folder.glob(f"*{_READ}") if self._snapshotted else ():
            if segment.stem < self._snapshotted:
                segment.unlink()

    def _map_of(self, segment: _Segment) -> StreamMap | None:
        if segment.map != (self._map and self._map.table):
            self._map = stream_map(self._stream, segment.map, "--map") if segment.map else None
        return self._map

    def _look(self) -> None:
        if not self._is_open:
            return
        self._is_open = any(self._folder.glob(f"*{_OPEN}"))
        # A listing may show a segment made meanwhile and miss the one before it; a second cannot.
        newest = max(self._folder.glob(f"*{_NEW}"), default=None)
        for segment in sorted(self._folder.glob(f"*{_NEW}")):
            if segment.stem <= self._positions.segment:
                segment.rename(segment.with_suffix(_READ))
            elif newest is not None and segment <= newest:
                self._waiting.append(segment)


def _decoded(content: bytes) -> _Segment:
    segment: _Segment | _Format1Segment
    segment = msgspec.msgpack.decode(content, type=_Segment | _Format1Segment)
    if isinstance(segment, _Segment):
        return segment
    source, values, lines, refused = segment
    return _Segment(source, pack(Chunk.of(values, lines, refused)), 0, None)
