"""From the paths on a command line to each stream's files."""

import logging
import os
from collections.abc import Container, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from beliefwax.connectors.files import layout
from beliefwax.connectors.files.formats import SUFFIXES, is_readable
from beliefwax.connectors.files.formats.chunks import STDIN, InputFile, mention
from beliefwax.connectors.files.formats.content import is_pipe
from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.rotation import written_order
from beliefwax.connectors.files.unknown_columns import check_columns
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError

log = logging.getLogger(__name__)

_NAMES_SHOWN = 5
_mentioned: set[Path] = set()


class Found(NamedTuple):
    streams: Sequence[str]
    path: Path


def find_files(inputs: FileInputs, known: Container[str] = ()) -> dict[str, list[Path]]:
    """Each stream's files and pipes, in order. A path in `known` was read, and may be gone."""
    by_stream: dict[str, dict[Path, None]] = {}
    check_table = cache(layout.refuse_logged_table)
    for stream, path in inputs.paths:
        if path.is_dir():
            found = list(Folder(path, stream, inputs).files())
            if not found and not known and not inputs.follow:
                raise BeliefwaxError(
                    f"{path}: no event files in this folder; name each after its stream "
                    f"({', '.join(STREAMS)}), as in episodes.jsonl, give STREAM={path}, "
                    "or give --map FILE"
                )
        elif path == STDIN or path.exists() or str(path.resolve()) in known:
            found = [named_file(path, stream, inputs)]
            if path.suffix == ".parquet":
                check_table(found[0].path.parent)
        else:
            raise BeliefwaxError(
                f"{path}: no such file or folder; check the path, "
                "or make sample files with `beliefwax simulate DIR`"
            )
        for streams, file in found:
            for each in streams:
                by_stream.setdefault(each, {})[file] = None
    if sum(STDIN in files for files in by_stream.values()) > 1:
        raise BeliefwaxError("standard input can hold one stream only; give `-` once")
    return {stream: list(files) for stream, files in by_stream.items()}


def find_pipes(inputs: FileInputs) -> dict[str, list[Path]]:
    pipes: dict[str, list[Path]] = {}
    for stream, path in dict.fromkeys(inputs.paths):
        if is_pipe(path):
            pipes.setdefault(named_file(path, stream, inputs).streams[0], []).append(path)
    return pipes


def named_file(path: Path, stream: str | None, inputs: FileInputs) -> Found:
    streams = [stream] if stream else inputs.streams_of(path)
    if not is_pipe(path):
        if not streams:
            check_columns(InputFile(path, None, backslash_quotes=inputs.backslash_quotes))
            raise BeliefwaxError(
                f"{path}: its name does not say which stream it holds; give it as STREAM={path}, "
                f"where STREAM is one of {', '.join(STREAMS)}; or give --map FILE"
            )
        return Found(streams, path.resolve())
    if len(streams) > 1:
        raise BeliefwaxError(
            f"{InputFile(path, None)}: a pipe can feed one of the map's streams only; "
            "save it as a file, or choose one with STREAM=- or STREAM=PATH"
        )
    if not streams:
        mention("Reading the pipe as episodes; for another stream, give STREAM=- or STREAM=PATH")
    return Found(streams or ["episodes"], path)


class _Entry(NamedTuple):
    order: Any
    found: "Found | Folder | None"


class Folder:
    """The event files in and below a folder. It remembers its entries, to be listed often."""

    def __init__(self, path: Path, stream: str | None, inputs: FileInputs) -> None:
        self._path = path
        self._stream = stream
        self._inputs = inputs
        self._entries: dict[tuple[str, bool, str], _Entry] = {}

    def files(self) -> Iterator[Found]:
        """In order. Says, once, which others it passes over."""
        passed_over: dict[str, list[Path]] = {}
        yield from self._walk(passed_over)
        for why, paths in passed_over.items():
            names = ", ".join(map(str, sorted(paths)[:_NAMES_SHOWN]))
            more = f" and {len(paths) - _NAMES_SHOWN:,} more" if len(paths) > _NAMES_SHOWN else ""
            log.warning("Passed over %s%s: %s; to read one, give STREAM=PATH", names, more, why)

    def _walk(self, passed_over: dict[str, list[Path]]) -> Iterator[Found]:
        try:
            with os.scandir(self._path) as listing:
                keys = [
                    (each.name, each.is_dir(), os.path.realpath(each) if each.is_symlink() else "")
                    for each in listing
                ]
        except FileNotFoundError:
            return
        if self._entries.keys() != set(keys):
            layout.refuse_logged_table(self._path.resolve())
            entries = {
                key: self._entries.get(key) or self._entry(key[0], passed_over) for key in keys
            }
            self._entries = dict(sorted(entries.items(), key=lambda entry: entry[1].order))
        for _, found in self._entries.values():
            if isinstance(found, Folder):
                yield from () if _is_store(found._path) else found._walk(passed_over)
            elif found is not None:
                yield found

    def _entry(self, name: str, passed_over: dict[str, list[Path]]) -> _Entry:
        path = self._path / name
        found = self._classify(path)
        if isinstance(found, str) and path not in _mentioned:
            _mentioned.add(path)
            passed_over.setdefault(found, []).append(path)
        return _Entry(written_order(path), None if isinstance(found, str) else found)

    def _classify(self, path: Path) -> "Found | Folder | str | None":
        """What to read, why it is passed over, or None for what nobody would expect to be read."""
        # Rules and maps are often kept beside their events.
        if path.name.startswith(".") or path.suffix == ".toml" or layout.is_bookkeeping(path.name):
            return None
        if path.is_dir() and not path.is_symlink():
            if layout.is_uncommitted(path.name):
                return "its writer has not committed what is in it"
            return Folder(path, self._stream, self._inputs)
        if not path.is_file():
            return "not a plain file or folder"
        if not is_readable(path):
            return f"not named {', '.join(SUFFIXES)}"
        streams = [self._stream] if self._stream else self._inputs.streams_of(path)
        if not streams:
            return "the name does not say which stream it holds"
        return Found(streams, path.resolve())


def _is_store(folder: Path) -> bool:
    return (folder / "store.json").exists() or (folder / "locks" / "leader.lock").exists()
