"""A store's manifest and listings, read again only when the file system says that they changed."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from beliefwax.analytics.listing import File, Published
from beliefwax.connectors.store.folder import Manifest, Pruned, StoreFolder
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.service.errors import Refusal

_SECOND = 10**9
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND  # bounds on a file system's clock

Version = tuple[int, int, int]


def version_of(stat: os.stat_result) -> Version:
    """A store's files are replaced whole, and never written in place."""
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


def unavailable(reason: str) -> Refusal:
    return Refusal(503, reason, {"Retry-After": "1"})


@dataclass(frozen=True)
class LiveFolder(StoreFolder):
    _latest: dict[Version, Manifest] = field(default_factory=dict, compare=False)

    def manifest(self) -> Manifest | None:
        """The same object, for as long as it is the same file."""
        try:
            version = version_of(self.manifest_file.stat())
        except (FileNotFoundError, NotADirectoryError):
            return None
        if (known := self._latest.get(version)) is None and (known := super().manifest()):
            for earlier in self._latest.copy().keys() - {version}:
                self._latest.pop(earlier, None)
            known = self._latest.setdefault(version, known)
        return known

    def existing_manifest(self) -> Manifest:
        try:
            # A transaction may replace the manifest before its other files. So it is read on both
            # sides of the check for one, lest old rows be remembered under the new manifest.
            while self.manifest() is not (manifest := super().existing_manifest()):
                pass
        except BeliefwaxError as error:
            raise unavailable(str(error)) from None
        return manifest


class _Listed(NamedTuple):
    modified: int | None
    """The folder's time, if the listing is known to be later than every change of that time."""
    files: dict[str, File]
    published: Published


class LedgerFolder:
    """`StoreFolder.ledger_files` for a folder that is asked often, and may hold thousands."""

    def __init__(self, folder: StoreFolder, ledger: str, pruned: Pruned) -> None:
        self._path, self._ledger, self._pruned = folder.tables / ledger, ledger, pruned
        self._last = _Listed(None, {}, {})

    def published(self) -> Published:
        with suppress(FileNotFoundError):  # an earlier format lacks some ledgers
            modified, last = self._path.stat().st_mtime_ns, self._last
            if modified != last.modified:
                # Two changes within one tick of the clock leave the same time.
                tick = _FINE_TICK if modified % _SECOND else _COARSE_TICK
                is_settled = time.time_ns() - modified > tick
                self._last = last = self._list(last)._replace(
                    modified=modified if is_settled else None
                )
            return last.published
        return {}

    def _list(self, last: _Listed) -> _Listed:
        names = os.listdir(self._path)  # noqa: PTH208 - a Path for each would take ten times as long
        if last.files.keys() == set(names):
            return last
        files = {name: last.files.get(name) or File(name, self._path / name) for name in names}
        published: dict[str, list[File]] = {}
        for name in sorted(names):
            if name.endswith(".parquet") and not self._pruned.covers(self._ledger, name):
                published.setdefault(name[:2], []).append(files[name])
        return _Listed(None, files, published)
