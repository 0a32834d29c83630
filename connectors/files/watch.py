"""Notices which followed files have changed."""

import time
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
        self._followed = [
            Folder(path, stream, inputs) if path.is_dir() else named_file(path, stream, inputs)
            for stream, path in inputs.paths
            if not is_pipe(path)
        ]
        self._changed: dict[str, dict[Path, None]] = {}
        self._stats: list[dict[Path, FileStat | None]] = [{} for _ in self._followed]
        self._due = 0.0

    def changed(self, stream: str) -> list[Path]:
        """The files that are new or have changed since the last call, in order."""
        if time.monotonic() >= self._due:
            began = time.thread_time()
            self._stats = list(map(self._look_at, self._followed, self._stats))
            pause = (time.thread_time() - began) / _TIME_LOOKING
            self._due = time.monotonic() + max(_LOOK_EVERY, pause)
        return list(self._changed.pop(stream, ()))

    def _look_at(
        self, followed: Folder | Found, before: dict[Path, FileStat | None]
    ) -> dict[Path, FileStat | None]:
        stats = {}
        for streams, path in followed.files() if isinstance(followed, Folder) else [followed]:
            stats[path] = stat = stat_of(path)
            if before.get(path, ()) != stat:
                for stream in streams:
                    self._changed.setdefault(stream, {})[path] = None
        return stats
