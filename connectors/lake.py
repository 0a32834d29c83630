"""Ledgers as Delta tables, in a folder or on S3. It needs the extra `lake`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa

from beliefwax.schemas.errors import BeliefwaxError, needs_extra

with needs_extra("lake", "Exporting to Delta"):
    from deltalake import CommitProperties, DeltaTable, Transaction, write_deltalake
    from deltalake.exceptions import DeltaError, TableNotFoundError

Batches = Iterable[pa.RecordBatch]

# Statistics would put names into the log, where no vacuum reaches.
_NO_STATISTICS = {"delta.dataSkippingNumIndexedCols": "0"}
_FILE_BYTES = 64 * 1024 * 1024
_BATCH_ROWS = 65_536


def lake_url(given: str) -> str:
    """As a store remembers it. Credentials come from the environment, and never from here."""
    parts = urlsplit(given)
    if "://" not in given or parts.scheme == "file":
        return str(Path(parts.path if parts.scheme == "file" else given).absolute())
    if parts.scheme not in ("s3", "s3a") or "@" in parts.netloc or parts.query:
        raise BeliefwaxError(
            "an export goes to a folder or to s3://BUCKET/PREFIX, with no credentials in the URL; "
            "give those as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    return given.rstrip("/")


class LakeTable:
    """One ledger's table, at the version that it had when it was opened or last written.

    Its counters are saved in the same commit as its rows. delta-rs does not refuse a counter that
    is repeated, so a caller reads them first.
    """

    def __init__(self, url: str, ledger: str, schema: pa.Schema, store_id: str) -> None:
        self._url, self._schema = f"{url}/{ledger}", schema
        owner = f"A ledger of the beliefwax store {store_id}"
        with self._errors():
            try:
                self._table = DeltaTable(self._url)
            except TableNotFoundError:
                self._table = DeltaTable.create(
                    self._url, schema, name=ledger, description=owner, configuration=_NO_STATISTICS
                )
        if self._table.metadata().description != owner:
            raise BeliefwaxError(
                f"{self._url} is a table of something else, or of another store; export elsewhere"
            )

    def __str__(self) -> str:
        return self._url

    def counter(self, name: str) -> int:
        with self._errors():
            return self._table.transaction_version(f"beliefwax/{name}") or 0

    def append(self, rows: Batches, counters: Mapping[str, int]) -> None:
        self._write(rows, counters, "append")

    def replace(self, rows: Batches, counters: Mapping[str, int]) -> None:
        """With no predicate, which would put a name into the log."""
        self._write(rows, counters, "overwrite")

    def rows(self) -> Iterator[pa.RecordBatch]:
        with self._errors():
            for file in self._table.to_pyarrow_dataset(schema=self._schema).get_fragments():
                yield from file.to_batches(self._schema, batch_size=_BATCH_ROWS, batch_readahead=1)

    def vacuum(self) -> None:
        """Delete every file that the present version does not have, those of failed writes too."""
        with self._errors():
            self._table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)

    def _write(self, rows: Batches, counters: Mapping[str, int], mode: Any) -> None:
        saved = [Transaction(f"beliefwax/{name}", value) for name, value in counters.items()]
        with self._errors():
            write_deltalake(
                self._table,
                pa.RecordBatchReader.from_batches(self._schema, rows),
                mode=mode,
                schema_mode="merge",
                target_file_size=_FILE_BYTES,
                # A commit that lost a race must not be tried again on top of the winner's.
                commit_properties=CommitProperties(app_transactions=saved, max_commit_retries=0),
            )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (DeltaError, OSError) as error:
            cause = " ".join(str(error).split())[:300]
            raise BeliefwaxError(f"{self._url}: {cause}; the next export loses nothing") from None
