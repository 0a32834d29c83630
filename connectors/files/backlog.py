"""Which of a stream's files to read next, and whether the store knows its content."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from beliefwax.connectors.files.cursor import KEEP_BOTH, Cursor, identity_of
from beliefwax.connectors.files.formats import FileRecords, UnknownColumns
from beliefwax.connectors.files.formats.chunks import InputFile, mention
from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.positions import FilePositions, FileStat, stat_of
from beliefwax.connectors.files.rotated import RotatedFiles
from beliefwax.connectors.files.unknown_columns import (
    STARTER,
    advice_on_columns,
    check_keys,
    lacking,
)
from beliefwax.connectors.files.upgrade import upgrade
from beliefwax.connectors.mapping.spec import fingerprint, other_map
from beliefwax.schemas.errors import BeliefwaxError


class Backlog:
    """A survey is silent, and raises where a followed run passes over a file."""

    def __init__(
        self, stream: str, inputs: FileInputs, positions: FilePositions, *, is_survey: bool = False
    ) -> None:
        self._stream = stream
        self._inputs = inputs
        self._positions = positions
        self._say = _silently if is_survey else mention
        self._passes_over = inputs.follow and not is_survey
        self._waiting: deque[Path] = deque()
        self._identities: dict[Path, tuple[FileStat, int | None, bool]] = {}
        self._holders: defaultdict[int, set[Path]] = defaultdict(set)
        self._resting: dict[Path, Cursor] = {}
        self._rotated = RotatedFiles(positions, inputs.named, self._identity_of_stranger)

    def __bool__(self) -> bool:
        return bool(self._waiting)

    @property
    def next_path(self) -> Path:
        return self._waiting[0]

    def add(self, paths: Iterable[Path]) -> None:
        """Known content that has a new path goes first: it is the log from before a rotation."""
        paths = [*self._rotated.changed(), *paths]
        unread = [path for path in dict.fromkeys(paths) if not self._is_finished(path)]
        found = {
            path: identity
            for path in unread
            if (len(unread) > 1 or self._positions.format_1)
            and (identity := self._identity_if_readable(path)) is not None
        }
        if self._positions.format_1:
            upgrade(self._positions, [(self._file(path), each) for path, each in found.items()])
        contents = self._positions.contents
        moved = {
            p for p, each in found.items() if each in contents and contents[each]["path"] != str(p)
        }
        self._waiting += sorted(unread, key=lambda path: path not in moved)

    def open_next(self) -> Cursor | None:
        """None if the next file has nothing to read. A file that is gone is no error."""
        path = self._waiting.popleft()
        resting = self._resting.pop(path, None)
        if resting is not None and resting.resume():
            return resting
        with suppress(FileNotFoundError):
            return None if self._is_finished(path) else self._open(path)
        return None

    def rest(self, cursor: Cursor) -> None:
        """Keep a cursor that has reached its end, for what will be appended."""
        self._resting[cursor.origin.path] = cursor

    def retry(self, path: Path) -> None:
        self._identities.pop(path, None)
        self._waiting.appendleft(path)

    def is_shared(self, identity: int) -> bool:
        return len(self._holders[identity]) > 1

    def _open(self, path: Path) -> Cursor | None:
        stat, positions = stat_of(path), self._positions
        try:
            identity, is_whole = self._identify(path, stat) if stat else (None, False)
        except (BeliefwaxError, PermissionError) as error:
            if not self._passes_over:
                raise
            mention(f"{error}".removesuffix(STARTER) + "; it is passed over until it changes")
            return None
        before = positions.identity_at(path)
        if (identity is None or identity != before) and (older := self._rotated.search(path)):
            self._waiting.extendleft([path, *reversed(older)])
            return None
        if stat is None:
            return None
        if identity is None:
            positions.see(path, None, stat, finished=is_whole)
            return None
        self._check_map(path, identity)
        self._check_new_content(path, identity, before)
        positions.see(path, identity, stat, finished=False)
        alike = partial(self._alike, identity, path)
        return Cursor(
            self._file(path), identity, stat, positions, alike, follow=self._inputs.follow
        )

    def _file(self, path: Path) -> InputFile:
        return self._inputs.file(path, self._stream, self._say)

    def _is_finished(self, path: Path) -> bool:
        if not self._positions.is_finished(path, stat_of(path)):
            return False
        identity = self._positions.identity_at(path)
        if identity is None:  # it may have had no rows for the map of that run
            return not self._positions.paths[str(path)]["stat"][0]
        self._check_map(path, identity)
        return True

    def _check_map(self, path: Path, identity: int) -> None:
        position = self._positions.contents.get(identity)
        given = fingerprint(self._inputs.map.get(self._stream))
        if position is not None and position["map"] != given:
            raise other_map(str(path), bool(position["map"]), bool(given))

    def _check_new_content(self, path: Path, identity: int, before: int | None) -> None:
        contents = self._positions.contents
        if identity in contents:
            return
        if old := self._positions.format_1.get(str(path)):
            raise BeliefwaxError(
                f"{path}: the part that this store has read ({old['records']:,} records) has "
                "changed, and the new would pile onto the old; if it is a new log, give the old "
                f"one too or rename this one; else {KEEP_BOTH}"
            )
        if before in contents and contents[before]["path"] == str(path):
            self._say(
                f"{path}: it no longer begins with the record that it did, so all of it is read "
                "as a new file"
            )

    def _identify(self, path: Path, stat: FileStat) -> tuple[int | None, bool]:
        """None if it has no record yet, and then whether nothing in it waits to become one."""
        if path not in self._identities or self._identities[path][0] != stat:
            self._identities[path] = (stat, *self._first_record(self._file(path)))
        _, identity, is_whole = self._identities[path]
        if identity is not None:
            self._holders[identity].add(path)
        return identity, is_whole

    def _first_record(self, origin: InputFile) -> tuple[int | None, bool]:
        with advice_on_columns(origin), FileRecords(origin, follow=self._inputs.follow) as file:
            try:
                first = next((c for c in iter(file.next_chunk, None) if c.size), None)
            except UnknownColumns as error:
                if not any(set(m.columns) <= set(error.header) for m in self._inputs.map.values()):
                    raise
                origin.say(f"{origin}: not read as {self._stream}: {lacking(origin, error.header)}")
                return None, False  # it is for another of the map's tables
            if first is None:
                return None, not file.holds_back
        identity, known = identity_of(origin, first), self._positions
        # Among a folder's events, JSON of another kind costs only its own dead letters.
        is_alone = origin.path in self._inputs.named or not (known.contents or self._holders)
        if identity not in known.contents and not known.format_1 and (is_alone or origin.needs):
            check_keys(origin, first)
        return identity, True

    def _identity_of_stranger(self, path: Path) -> int | None:
        """Without a word, since nobody has asked for this file."""
        with suppress(BeliefwaxError, OSError):
            return self._first_record(self._inputs.file(path, self._stream, _silently))[0]
        return None

    def _identity_if_readable(self, path: Path) -> int | None:
        with suppress(BeliefwaxError, OSError):  # it is raised again when the file is opened
            return self._identify(path, stat)[0] if (stat := stat_of(path)) else None
        return None

    def _alike(self, identity: int, path: Path) -> Iterator[InputFile]:
        last_read = Path(self._positions.contents[identity]["path"])
        others = sorted(self._holders[identity], key=lambda p: stat_of(p) or (0,), reverse=True)
        return (self._file(other) for other in dict.fromkeys([last_read, *others]) if other != path)


def _silently(message: str) -> None:
    pass
