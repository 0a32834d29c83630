"""A look at a run's files before the store changes: what is unread, and what must be refused."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from beliefwax.connectors.files.backlog import Backlog
from beliefwax.connectors.files.cursor import Cursor, digest_of
from beliefwax.connectors.files.discovery import find_files
from beliefwax.connectors.files.feed import to_batch
from beliefwax.connectors.files.formats.chunks import Incomplete, InputFile, mention
from beliefwax.connectors.files.formats.content import BLOCK_BYTES, Content, is_pipe
from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.positions import FilePositions, stat_of
from beliefwax.connectors.mapping.rows import InputRows
from beliefwax.connectors.mapping.spec import StreamMap, fingerprint
from beliefwax.connectors.mapping.step import apply_map
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.wording import counted

Saved = Callable[[str], Mapping[str, Any]]
"""Gives the committed state of a stream's file source."""

_CHECKED_BYTES = 512 * 1024 * 1024


def survey_files(
    inputs: FileInputs, saved: Saved = lambda stream: {}
) -> dict[str, dict[Path, int]]:
    """By stream, in order, the size of each file that may have more to read."""
    positions = {stream: FilePositions(saved(stream)) for stream in STREAMS}
    known = {path for each in positions.values() for path in each.known_paths()}
    return {
        stream: _survey(stream, inputs, [p for p in paths if not is_pipe(p)], positions[stream])
        for stream, paths in find_files(inputs, known).items()
    }


def why_not_rereadable(stream: str, saved: Mapping[str, Any], inputs: FileInputs) -> str | None:
    """None if all that the store has read of a stream's files is still there, unchanged."""
    positions = FilePositions(saved)
    if positions.segment:
        return "it has read from a pipe"
    for name, old in positions.format_1.items():
        if (stat_of(Path(name)) or (0,))[:3] != old["finished"]:
            return f"it has read {name}, which is gone or has changed"
    for identity, position in positions.contents.items():
        path = Path(position["path"])
        if positions.is_finished(path, stat_of(path)) and positions.identity_at(path) == identity:
            continue
        origin = replace(inputs.file(path, stream), format_1=position["format_1"])
        with suppress(BeliefwaxError, OSError):
            if not is_pipe(path) and digest_of(origin, position["records"]) == position["digest"]:
                continue
        return f"it has read {path}, which is gone or has changed"
    return None


def _survey(
    stream: str, inputs: FileInputs, paths: Sequence[Path], positions: FilePositions
) -> dict[Path, int]:
    """Goes through the files as their reader will, on positions that are then thrown away."""
    mapped = inputs.map.get(stream)
    backlog = Backlog(stream, inputs, positions, is_survey=True)
    backlog.add(paths)
    sizes: dict[Path, int] = {}
    repeats: list[tuple[Path, str]] = []
    while backlog:
        path = backlog.next_path
        try:
            if (cursor := backlog.open_next()) is not None:
                if cursor.saved and cursor.position["path"] != str(path):
                    repeats.append((path, cursor.position["path"]))
                with closing(cursor):
                    _check(cursor, mapped, not sizes, to_the_end=backlog.is_shared(cursor.identity))
        except Incomplete:
            if not inputs.follow:
                raise
        sizes.pop(path, None)  # a named file comes again, after those that were rotated from it
        sizes[path] = (stat_of(path) or (0,))[0]
    if repeats:
        path, earlier = repeats[0]
        more = f" (and so for {counted(len(repeats) - 1, 'more file')})" if repeats[1:] else ""
        mention(f"{path} has the records of {earlier}, so only what is new in it is read{more}")
    return sizes


def _check(cursor: Cursor, mapped: StreamMap | None, is_first: bool, *, to_the_end: bool) -> None:
    """Compare what the store has. A file is read to its end only to compare another with it."""
    _check_archive(cursor.origin)
    if not (cursor.saved or to_the_end or (mapped and is_first)):
        return  # its start was read to identify it
    while (chunk := cursor.next_chunk(sys.maxsize)) is not None:
        if not (cursor.is_new and chunk.size):
            continue
        if mapped and is_first:  # whether the expressions suit the columns
            rows = to_batch(cursor.origin, chunk.first(1, 0), mapped, {}, cursor.identity)
            assert isinstance(rows, InputRows)
            apply_map(rows)
        if not to_the_end:
            return
        cursor.save(map=fingerprint(mapped))


def _check_archive(origin: InputFile) -> None:
    with closing(Content(origin)) as content:
        for _ in range(_CHECKED_BYTES // BLOCK_BYTES if content.is_compressed else 0):
            if not content.read():
                break
