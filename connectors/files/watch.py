"""Notices which followed files have changed."""

import time
from collections.abc import Callable
from pathlib import Path

from beliefwax.connectors.files.discovery import Folder, Found, named_file
from beliefwax.connectors.files.formats.content import is_pipe
from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.positions import FileStat, stat_of

_LOOK_EVERY = 0.25
_TIME_LOOKING = 0.1
"""The fraction of its time that a run spends on looking, at most."""


class FileWatch:
    """Looks for every stream at once, and less often where that is slow."""

    def __init__(self, inputs: FileInputs) -> None:
        self._inputs = inputs
        given = [(stream, path) for stream, path in inputs.paths if not is_pipe(path)]
        self._links = [(s, path) for s, path in given if path.resolve() != path.absolute()]
        self._followed: dict[tuple[str | None, Path], Folder | Found] = {}
        self._follow(given)
        self._changed: dict[str, dict[Path, None]] = {}
        self._stats: dict[tuple[str, Path], FileStat | None] = {}
        self._due = 0.0

    def changed(self, stream: str) -> list[Path]:
        """The files that are new or have changed since the last call, in order."""
        if time.monotonic() >= self._due:
            began = time.thread_time()
            self._follow(self._links)  # a link such as `current.jsonl` may lead to a new file
            self._look()
            pause = (time.thread_time() - began) / _TIME_LOOKING
            self._due = time.monotonic() + max(_LOOK_EVERY, pause)
        return list(self._changed.pop(stream, ()))

    def _follow(self, paths: list[tuple[str | None, Path]]) -> None:
        for stream, path in paths:
            if (stream, target := path.resolve()) not in self._followed:
                kind: Callable[..., Folder | Found] = Folder if path.is_dir() else named_file
                self._followed[stream, target] = kind(path, stream, self._inputs)

    def _look(self) -> None:
        before, self._stats = self._stats, {}
        for followed in self._followed.values():
            for streams, path in followed.files() if isinstance(followed, Folder) else [followed]:
                stat = stat_of(path)
                for stream in streams:
                    self._stats[stream, path] = stat
                    if before.get((stream, path), ()) != stat:
                        self._changed.setdefault(stream, {})[path] = None
