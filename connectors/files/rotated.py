"""Where a named file went when it was rotated. A named folder's listing has them all anyway."""

from collections.abc import Callable, Container
from pathlib import Path

from beliefwax.connectors.files.positions import FilePositions, FileStat, stat_of
from beliefwax.connectors.files.rotation import unrotated, written_order


class RotatedFiles:
    """Gives each such file once for each time that it has changed."""

    def __init__(
        self,
        positions: FilePositions,
        named: Container[Path],
        identify: Callable[[Path], int | None],
    ) -> None:
        self._positions = positions
        self._named = named
        self._identify = identify
        self._given: dict[Path, FileStat] = {}

    def search(self, path: Path) -> list[Path]:
        """In the folder of a file that has other content: the old, and all that came between.

        Files that were last written before the store saw it are older logs, and are left alone.
        """
        seen = self._positions.paths.get(str(path))
        if seen is None or path not in self._named or not path.parent.is_dir():
            return []
        identity, (_, written, *_) = seen["identity"], seen["stat"]
        found = []
        for other in sorted(path.parent.iterdir(), key=written_order):
            stat = stat_of(other) if other != path and other.is_file() else None
            if stat is None or stat[1] < written or self._given.get(other) == stat:
                continue
            is_rotation = unrotated(other.name) == path.name and stat[1] > written
            if is_rotation or (identity is not None and self._identify(other) == identity):
                self._positions.rotated[str(other)] = str(path)
                self._given[other] = stat
                found.append(other)
        return found

    def changed(self) -> list[Path]:
        """Of those found before: a writer goes on in a renamed file until it is told."""
        changed = []
        for other, name in list(self._positions.rotated.items()):
            stat = stat_of(path := Path(other))
            if stat is None:
                del self._positions.rotated[other]
            elif Path(name) in self._named and self._given.get(path) != stat:
                self._given[path] = stat
                changed.append(path)
        return sorted(changed, key=written_order)
