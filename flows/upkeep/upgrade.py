"""Brings the ledgers of an earlier format up to this one."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from beliefwax.analytics.results.pulls import with_pulls
from beliefwax.connectors.store.durable import replacing
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.connectors.store.staging import parquet_writer
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.ledgers import Ledger
from beliefwax.schemas.rules import Rules
from beliefwax.schemas.tables import arrow_schema

_BATCH_ROWS = 128 * 1024
_BELIEF = ("agent", "place")


def upgrade_ledgers(folder: StoreFolder, rules: Rules) -> None:
    """Give every file its ledger's columns, so that a glob in any tool reads them all.

    `rules` are those that the files were written under. A file keeps its name and its rows, and
    is replaced in one step; so readers are not disturbed, and after a crash this goes on.
    """
    for ledger in ledgers(rules).values():
        pulls = _Pulls(rules)
        # Within a run, one writer has all the rows of a belief. Between runs it may change.
        for path in sorted(folder.ledger_files(ledger.name), key=lambda path: path.name[3:]):
            tables = _read(path)
            if ledger.name == "belief_updates":
                tables = pulls.added_to(tables, path)
            if pq.read_schema(path).names != arrow_schema(ledger).names:
                _rewrite(path, ledger, tables)
            elif ledger.name == "belief_updates":
                for _ in tables:  # rewritten before a crash, but later files need its scores
                    pass


def _read(path: Path) -> Iterator[pa.Table]:
    with pq.ParquetFile(path, pre_buffer=False) as file:
        yield from map(pa.table, file.iter_batches(_BATCH_ROWS, use_threads=False))


def _rewrite(path: Path, ledger: Ledger, tables: Iterable[pa.Table]) -> None:
    schema = arrow_schema(ledger)
    with replacing(path) as scratch, parquet_writer(scratch, ledger) as new:
        for table in tables:
            columns = [
                table[name] if name in table.column_names else pa.nulls(len(table), kind)
                for name, kind in zip(schema.names, schema.types, strict=True)
            ]
            new.write_table(pa.table(columns, schema=schema))


class _Pulls:
    """Works out pulls from scores. Like a run, it holds the latest scores of each belief."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._latest: pl.DataFrame | None = None

    def added_to(self, tables: Iterable[pa.Table], path: Path) -> Iterator[pa.Table]:
        waiting: list[pa.Table] = []  # a row may stand shortly before the one that it follows
        for table in tables:
            waiting.append(table)
            if (whole := self._with_pulls(pa.concat_tables(waiting))) is not None:
                waiting.clear()
                yield whole
        if waiting:
            raise BeliefwaxError(
                f"{path}: some beliefs lack their earlier rows, so the store cannot be upgraded; "
                "restore the files of belief_updates under their own names"
            )

    def _with_pulls(self, table: pa.Table) -> pa.Table | None:
        """None if an update's predecessor has not been seen yet."""
        dimensions = self._rules.places.dimensions
        state = [*_BELIEF, "episodes", *dimensions]
        steps = [f"{name}_steps" for name in dimensions]
        rows = pl.DataFrame(table.select([*state, "alpha", *steps])).with_row_index("_row")
        latest = rows.select(state).clear() if self._latest is None else self._latest
        chains = pl.concat([latest.join(rows, _BELIEF, "semi"), rows], how="diagonal")
        chains = chains.sort(*_BELIEF, "episodes")
        is_new, count = pl.col("_row").is_not_null(), pl.col("episodes")
        before = count.shift(fill_value=0).over(_BELIEF)
        if not chains.select((count == before + 1).filter(is_new).all()).item():
            return None
        ends = chains.select(state).unique(_BELIEF, keep="last")
        self._latest = pl.concat([latest.join(rows, _BELIEF, "anti"), ends])
        pulls = with_pulls(chains.lazy(), self._rules).filter(is_new).sort("_row").collect()
        columns = {f"pull.{name}": pulls[f"pull.{name}"].to_arrow() for name in dimensions}
        return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)
