"""An aggregate's file in `cache/`, which also says how far it has read its ledger."""

import io
from contextlib import suppress

import msgspec
import polars as pl

from beliefwax.connectors.store.durable import replacing
from beliefwax.connectors.store.folder import Manifest, Mark, StoreFolder

_GROUP_BYTES = 16 * 1024 * 1024  # the writer holds several copies of a group
_MARK = "beliefwax.read"
_UNREADABLE = (OSError, KeyError, msgspec.DecodeError, pl.exceptions.PolarsError)


class CacheFile:
    """One that is missing, damaged or of another generation has read nothing."""

    def __init__(self, folder: StoreFolder, manifest: Manifest, name: str) -> None:
        self._path = folder.cache / f"{name}.parquet"
        # It changes when rows are taken away, since a reader may save an aggregate meanwhile.
        self._generation = f"{manifest.id}-{manifest.pruned.generation}-{len(manifest.forgotten)}"

    def mark(self) -> Mark:
        with suppress(*_UNREADABLE), self._path.open("rb") as file:
            return self._mark_in(file)
        return {}

    def load(self) -> tuple[pl.DataFrame | None, Mark]:
        """From one open file, so that the rows and the mark agree even if it is replaced."""
        with suppress(*_UNREADABLE), self._path.open("rb") as file:
            if mark := self._mark_in(file):
                file.seek(0)
                return pl.read_parquet(file), mark
        return None, {}

    def save(self, frame: pl.DataFrame, mark: Mark) -> None:
        metadata = {_MARK: msgspec.json.encode((self._generation, mark)).decode()}
        group_rows = int(_GROUP_BYTES * frame.height // (frame.estimated_size() + 1)) + 1
        # A reader may have no right to write here; it only loses speed.
        with suppress(OSError, pl.exceptions.ComputeError), replacing(self._path) as scratch:
            frame.write_parquet(
                scratch, compression="lz4", row_group_size=group_rows, metadata=metadata
            )

    def _mark_in(self, file: io.BufferedReader) -> Mark:
        text = pl.read_parquet_metadata(file)[_MARK]
        generation, mark = msgspec.json.decode(text, type=tuple[str, Mark])
        return mark if generation == self._generation else {}
