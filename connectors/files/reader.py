"""Reads one stream's files in order, continues each where it stopped, and then reads its pipes."""

import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from beliefwax.connectors.files.cursor import Cursor, FileStat, check_readable, stat_of
from beliefwax.connectors.files.discovery import files_in, split, stream_of
from beliefwax.connectors.files.formats.chunks import STDIN, Chunk, Incomplete, InputFile, mention
from beliefwax.connectors.files.formats.content import is_pipe
from beliefwax.connectors.files.inbox import InboxReader
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.messages import Counters, Origin, Records

FilePositions = dict[str, Any]
"""A `FilePosition` by path, and under `-` the last segment read from the inbox."""

_PIPES = "-"
_LOOK_EVERY = 0.25
_LOOKING_SHARE = 0.02


class FileWatch:
    """Looks at the followed paths for every stream at once, and less often where that is slow."""

    def __init__(self, arguments: Iterable[str]) -> None:
        self._followed = [split(argument) for argument in arguments]
        self._changed: dict[str, dict[Path, None]] = {}
        self._stamps: dict[tuple[str, Path], FileStat] = {}
        self._due = 0.0

    def changed(self, stream: str) -> list[Path]:
        """The files that are new or have changed since the last call, in order."""
        if (began := time.monotonic()) >= self._due:
            for followed in self._followed:
                with suppress(FileNotFoundError):
                    self._look_at(*followed)
            self._due = began + max(_LOOK_EVERY, (time.monotonic() - began) / _LOOKING_SHARE)
        return list(self._changed.pop(stream, ()))

    def _look_at(self, given: str | None, path: Path) -> None:
        if path != STDIN and path.is_dir():
            files = files_in(path, given)
        else:
            files = [] if is_pipe(path) else [(given or stream_of(path), path.resolve())]
        for stream, file in files:
            stamp = stat_of(file)
            if self._stamps.get((stream, file)) != stamp:
                self._stamps[stream, file] = stamp
                self._changed.setdefault(stream, {})[file] = None


class FileReader:
    """A `watch` names the files in place of `paths`, and then the reader is never done."""

    def __init__(
        self,
        stream: str,
        paths: Sequence[Path],
        saved: FilePositions | None,
        inbox: Path,
        watch: FileWatch | None = None,
    ) -> None:
        self._stream = stream
        self._positions = dict(saved or {})
        self._watch = watch
        self._waiting = deque(() if watch else paths)
        self._open: Cursor | None = None
        self._resting: dict[Path, Cursor] = {}
        self._inbox = InboxReader(inbox / stream, self._positions.get(_PIPES, ""))

    @property
    def done(self) -> bool:
        return self._watch is None and not self.behind and self._inbox.done

    @property
    def behind(self) -> bool:
        return bool(self._open or self._waiting) or self._inbox.behind

    def poll(self, counters: Counters, enough: Mapping[str, int]) -> list[Records]:
        if self._open is None:
            if not self._waiting and (segment := self._inbox.next_segment()):
                pipe, chunk = segment
                return self._records(pipe, chunk, int(chunk.lines[-1]), counters)
            if not self._waiting and self._watch is not None:
                self._waiting.extend(self._watch.changed(self._stream))
            if self._waiting:
                with suppress(FileNotFoundError):  # a file that is gone is no error
                    self._open = self._cursor(self._waiting.popleft())
        return [] if self._open is None else self._read(self._open, enough[self._stream], counters)

    def snapshot(self) -> FilePositions:
        segment = self._inbox.snapshot()
        return self._positions | ({_PIPES: segment} if segment else {})

    def committed(self) -> None:
        self._inbox.committed()

    def close(self) -> None:
        if self._open is not None:
            self._open.close()

    def _cursor(self, path: Path) -> Cursor | None:
        resting = self._resting.pop(path, None)
        if resting is not None and resting.resume():
            return resting
        if _is_finished(path, self._positions):
            return None
        saved = self._positions.get(str(path))
        if self._watch is not None and not (saved and saved["records"]):
            try:
                check_readable(path, self._stream, stat_of(path))
            except (BeliefwaxError, PermissionError) as error:
                _pass_over(error)
                return None
        return Cursor(InputFile(path, self._stream, mention), saved, follow=self._watch is not None)

    def _read(self, cursor: Cursor, at_most: int, counters: Counters) -> list[Records]:
        path = cursor.origin.path
        try:
            chunk = cursor.next_chunk(at_most)
        except Incomplete as error:
            if self._watch is None:
                raise
            _pass_over(error)
            cursor.close()
            self._open = None
            return []
        self._positions[str(path)] = cursor.position()
        if chunk is None:
            self._open = None
            if self._watch is not None:
                self._resting[path] = cursor
            return []
        counters.bytes_read += max(0, cursor.bytes_left - chunk.bytes_left)
        cursor.bytes_left = chunk.bytes_left
        return [] if cursor.is_checking else self._records(str(path), chunk, cursor.line, counters)

    def _records(self, name: str, chunk: Chunk, line: int, counters: Counters) -> list[Records]:
        source = name.encode(errors="backslashreplace").decode()
        counters.read(Origin(self._stream, source), len(chunk.values), line, chunk.bytes_left)
        if not chunk.values:
            return []
        return [Records(self._stream, source, chunk.values, chunk.lines, refused=chunk.refused)]


def unread_bytes(
    stream: str, paths: Sequence[Path], saved: Mapping[str, Any], *, follow: bool = False
) -> dict[Path, int]:
    """The size of each file that has more to read. Refuses one that is unreadable or rewritten."""
    unread = [path for path in paths if not is_pipe(path) and not _is_finished(path, saved)]
    for path in unread:
        try:
            check_readable(path, stream, stat_of(path))
            with closing(Cursor(InputFile(path, stream), saved.get(str(path)))) as cursor:
                while cursor.is_checking:
                    cursor.next_chunk(at_most=1)
        except Incomplete:
            if not follow:
                raise
    return {path: path.stat().st_size for path in unread}


def _pass_over(error: Exception) -> None:
    mention(f"{error}; it is passed over until it changes")


def _is_finished(path: Path, positions: Mapping[str, Any]) -> bool:
    saved = positions.get(str(path))
    return saved is not None and saved["finished"] == stat_of(path)
