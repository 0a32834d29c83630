"""Brings the ledgers of an earlier format up to this one."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from beliefwax.connectors.store.durable import replacing
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.connectors.store.staging import parquet_writer
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.ledgers import Ledger
from beliefwax.schemas.rules import Rules
from beliefwax.schemas.tables import arrow_schema


def upgrade_ledgers(folder: StoreFolder, rules: Rules) -> None:
    """Give every file its ledger's columns, so that a glob in any tool reads them all.

    `rules` are those that the files were written under. A file keeps its name and its rows, and
    is replaced in one step; so readers are not disturbed, and after a crash this goes on.
    """
    for ledger in ledgers(rules).values():
        for path in folder.ledger_files(ledger.name):
            if pq.read_schema(path).names != arrow_schema(ledger).names:
                _rewrite(path, ledger)


def _rewrite(path: Path, ledger: Ledger) -> None:
    schema = arrow_schema(ledger)
    with (
        pq.ParquetFile(path) as old,
        replacing(path) as scratch,
        parquet_writer(scratch, ledger) as new,
    ):
        for group in map(old.read_row_group, range(old.num_row_groups)):
            columns = [
                group[name] if name in group.column_names else pa.nulls(len(group), kind)
                for name, kind in zip(schema.names, schema.types, strict=True)
            ]
            new.write_table(pa.table(columns, schema=schema))
