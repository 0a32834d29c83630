"""From the paths on a command line to each stream's files."""

import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from beliefwax.connectors.formats import is_readable
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError


def find_files(arguments: Iterable[str], known: Container[str] = ()) -> dict[str, list[Path]]:
    """Resolve `PATH` and `STREAM=PATH`. A path in `known` was read before, and may be gone."""
    found: dict[str, dict[Path, None]] = {}
    for argument in arguments:
        stream, path = _split(argument)
        if path.is_dir():
            files = list(_in_folder(path, stream))
            if not files and not known:
                raise BeliefwaxError(
                    f"{path}: no event files in this folder; name each after its stream "
                    f"({', '.join(STREAMS)}), as in episodes.jsonl, or give STREAM={path}"
                )
        elif path.exists():
            files = [(stream or _stream_of(path), path)]
        elif str(path.resolve()) in known:
            files = []
        else:
            raise BeliefwaxError(
                f"{path}: no such file or folder; check the path, "
                "or make sample files with `beliefwax simulate DIR`"
            )
        for of_stream, file in files:
            found.setdefault(of_stream, {})[file.resolve()] = None
    return {stream: list(files) for stream, files in found.items()}


def _split(argument: str) -> tuple[str | None, Path]:
    name, equals, rest = argument.partition("=")
    if equals and name.lower() in STREAMS:
        return name.lower(), Path(rest).expanduser()
    if equals and name.isalpha() and not Path(argument).exists():
        raise BeliefwaxError(f"{argument}: `{name}` is not a stream; use {', '.join(STREAMS)}")
    return None, Path(argument)


def _in_folder(folder: Path, stream: str | None) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.name.startswith(".") or (path / "store.json").exists():
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _in_folder(path, stream)
        elif path.is_file() and is_readable(path) and (stream or _streams_named(path)):
            yield stream or _stream_of(path), path


def _natural_order(path: Path) -> list[str]:
    """So that day-2 is read before day-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _streams_named(path: Path) -> list[str]:
    for name in (path.name, path.absolute().parent.name):
        if named := [stream for stream in STREAMS if stream in name.lower()]:
            return named
    return []


def _stream_of(path: Path) -> str:
    named = _streams_named(path)
    if len(named) != 1:
        raise BeliefwaxError(
            f"{path}: its name does not say which stream it holds; give it as STREAM={path}, "
            f"where STREAM is one of {', '.join(named or STREAMS)}"
        )
    return named[0]
