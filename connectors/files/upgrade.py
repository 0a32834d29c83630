"""Positions of format 1, which knew a file by its path, become positions by content."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from xxhash import xxh3_64

from beliefwax.connectors.files.cursor import digest_of
from beliefwax.connectors.files.formats.chunks import InputFile
from beliefwax.connectors.files.formats.format_1 import released_records
from beliefwax.connectors.files.positions import FilePosition, FilePositions, stat_of
from beliefwax.schemas.errors import BeliefwaxError


def upgrade(positions: FilePositions, files: Iterable[tuple[InputFile, int]]) -> None:
    """Find the old positions' content among these files, each with its identity, at any path."""
    paths = defaultdict(list)
    for path, position in positions.format_1.items():
        paths[position["records"], position["digest"]].append(path)
    counts = sorted({records for records, _ in paths})
    found = set()
    for file, identity in [each for each in files if each[1] not in positions.contents]:
        origin = InputFile(file.path, file.stream, constants=file.constants, format_1=True)
        with suppress(BeliefwaxError, FileNotFoundError):
            old, stat = positions.format_1.get(str(file.path)), stat_of(file.path)
            if old and stat and old["finished"] == stat[:3]:
                matches = [(old["records"], old["digest"])]
            else:
                plain = replace(origin, constants={})
                matches = [each for each in _old_digests(plain, counts) if each in paths]
            if matches and _adopt(positions, origin, identity, records=matches[-1][0]):
                found.update(matches)
    for match in found:
        for path in paths[match]:
            del positions.format_1[path]


def _old_digests(origin: InputFile, counts: list[int]) -> Iterator[tuple[int, int]]:
    """Each of these counts that the file reaches, with format 1's digest of so many records."""
    digest, done, waiting = xxh3_64(), 0, deque(counts)
    for values in released_records(origin):
        while values and waiting:
            part, values = values[: waiting[0] - done], values[waiting[0] - done :]
            digest.update(b"\n".join([*part, b""]))
            done += len(part)
            if done == waiting[0]:
                yield waiting.popleft(), digest.intdigest()
        if not waiting:
            return


def _adopt(positions: FilePositions, origin: InputFile, identity: int, records: int) -> bool:
    digest, known = digest_of(origin, records), positions.contents.get(identity)
    if digest is not None and (known is None or known["records"] < records):
        positions.contents[identity] = FilePosition(
            path=str(origin.path),
            records=records,
            digest=digest,
            map="",
            types={},
            sorting=None,
            format_1=True,
        )
    return digest is not None
