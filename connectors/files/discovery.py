"""From the paths on a command line to each stream's files."""

import logging
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from beliefwax.connectors.files.formats import SUFFIXES, is_readable
from beliefwax.connectors.files.formats.chunks import STDIN, mention
from beliefwax.connectors.files.formats.content import is_pipe
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError

log = logging.getLogger(__name__)

_NAMES_SHOWN = 5
_mentioned: set[Path] = set()


def find_files(
    arguments: Iterable[str], known: Container[str] = (), *, follow: bool = False
) -> dict[str, list[Path]]:
    """Resolve `PATH` and `STREAM=PATH`, where `-` is standard input.

    A path in `known` was read before, and may be gone. With `follow`, a folder may be empty.
    """
    found: dict[str, dict[Path, None]] = {}
    for argument in arguments:
        stream, path = split(argument)
        if path.is_dir():
            files = files_in(path, stream)
            if not files and not known and not follow:
                raise BeliefwaxError(
                    f"{path}: no event files in this folder; name each after its stream "
                    f"({', '.join(STREAMS)}), as in episodes.jsonl, or give STREAM={path}"
                )
        elif path == STDIN or path.exists():
            files = [(stream or stream_of(path), path if is_pipe(path) else path.resolve())]
        elif str(path.resolve()) in known:
            files = []
        else:
            raise BeliefwaxError(
                f"{path}: no such file or folder; check the path, "
                "or make sample files with `beliefwax simulate DIR`"
            )
        for of_stream, file in files:
            found.setdefault(of_stream, {})[file] = None
    if sum(STDIN in files for files in found.values()) > 1:
        raise BeliefwaxError("standard input can hold one stream only; give `-` once")
    return {stream: list(files) for stream, files in found.items()}


def find_pipes(arguments: Iterable[str]) -> dict[str, list[Path]]:
    pipes = []
    for argument in arguments:
        _, path = split(argument)
        if path == STDIN or (path.exists() and not path.is_dir() and is_pipe(path)):
            pipes.append(argument)
    return find_files(pipes)


def split(argument: str) -> tuple[str | None, Path]:
    name, equals, rest = argument.partition("=")
    if not argument or (equals and not rest and name.lower() in STREAMS):
        # As from an unset shell variable. `Path` would take it for the current folder.
        raise BeliefwaxError(f"`{argument}`: the path is empty; for the current folder, give `.`")
    if equals and name.lower() in STREAMS:
        return name.lower(), STDIN if rest == "-" else Path(rest).expanduser()
    if equals and name.isalpha() and not Path(argument).exists():
        raise BeliefwaxError(f"{argument}: `{name}` is not a stream; use {', '.join(STREAMS)}")
    return None, STDIN if argument == "-" else Path(argument)


def files_in(folder: Path, stream: str | None) -> list[tuple[str, Path]]:
    """The event files in and below a folder. Says, once, which others it passes over."""
    files = []
    passed_over: dict[str, list[Path]] = {}
    for path in _walk(folder):
        named = [stream] if stream else _streams_named(path)
        if path.suffix == ".toml":  # rules are often kept beside their events
            continue
        if not path.is_file():
            why = "not a plain file or folder"
        elif not is_readable(path):
            why = f"not named {', '.join(SUFFIXES)}"
        elif len(named) != 1:
            why = "the name does not say which stream it holds"
        else:
            files.append((named[0], path.resolve()))
            continue
        if path not in _mentioned:
            _mentioned.add(path)
            passed_over.setdefault(why, []).append(path)
    for why, paths in passed_over.items():
        names = ", ".join(map(str, paths[:_NAMES_SHOWN]))
        more = f" and {len(paths) - _NAMES_SHOWN:,} more" if len(paths) > _NAMES_SHOWN else ""
        log.warning("Passed over %s%s: %s; to read one, give STREAM=PATH", names, more, why)
    return files


def stream_of(path: Path) -> str:
    named = [] if path == STDIN else _streams_named(path)
    if not named and is_pipe(path):
        mention("Reading the pipe as episodes; for another stream, give STREAM=- or STREAM=PATH")
        return "episodes"
    if len(named) != 1:
        raise BeliefwaxError(
            f"{path}: its name does not say which stream it holds; give it as STREAM={path}, "
            f"where STREAM is one of {', '.join(named or STREAMS)}"
        )
    return named[0]


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.name.startswith("."):
            continue
        if not path.is_dir() or path.is_symlink():
            yield path
        elif not (path / "store.json").exists() and not (path / "locks" / "leader.lock").exists():
            yield from _walk(path)


def _natural_order(path: Path) -> list[str]:
    """So that day-2 is read before day-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _streams_named(path: Path) -> list[str]:
    for name in (path.name, path.absolute().parent.name):
        if named := [stream for stream in STREAMS if stream in name.lower()]:
            return named
    return []
