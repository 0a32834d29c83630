"""A ledger's small file grows by one row group at each checkpoint."""

import random

import duckdb
import polars as pl
import pyarrow.parquet as pq

from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.connectors.store.staging import GrowingFile, declare, publish
from beliefwax.schemas.ledgers import PROGRESS, ProgressRow
from beliefwax.schemas.tables import arrow_rows


def test_old_row_groups_keep_their_bytes_until_they_are_merged_and_every_reader_sees_every_row(
    tmp_path,
):
    folder = StoreFolder(tmp_path)
    folder.staging.mkdir()
    declare(folder, PROGRESS)
    file, before = GrowingFile(folder, PROGRESS, run=1, writer=0), b""
    for number in range(40):
        file.write(
            arrow_rows(PROGRESS, [ProgressRow(1, 0, f"stream {number}", "read", number)] * 2)
        )
        publish(folder, [file.stage()])
        newest = folder.ledger_files(PROGRESS.name)[-1]
        content = newest.read_bytes()
        assert file.end == (newest.name, 2 * (number + 1))
        assert content.startswith(before) == (number not in (16, 31))
        before = content[: -8 - pq.read_metadata(newest).serialized_size]
    assert file.stage() is None
    expected, paths = sorted([*range(40)] * 2), folder.ledger_files(PROGRESS.name)
    assert [pq.read_metadata(path).num_row_groups for path in paths] == [0, 10]
    assert pl.read_parquet(paths)["records"].to_list() == expected
    assert pq.read_table(paths, page_checksum_verification=True)["records"].to_pylist() == expected
    found = duckdb.execute("SELECT records FROM read_parquet(?)", [list(map(str, paths))])
    assert [records for (records,) in found.fetchall()] == expected


def test_a_file_ends_after_many_versions_once_it_is_no_longer_tiny(tmp_path):
    folder, rng = StoreFolder(tmp_path), random.Random(1)
    folder.staging.mkdir()
    declare(folder, PROGRESS)
    file, streams = GrowingFile(folder, PROGRESS, run=1, writer=0), []
    for _ in range(135):
        streams.append(rng.randbytes(1500).hex())
        file.write(arrow_rows(PROGRESS, [ProgressRow(1, 0, streams[-1], "read", 1)]))
        publish(folder, [file.stage()])
    paths = folder.ledger_files(PROGRESS.name)
    assert [pq.read_metadata(path).num_rows for path in paths] == [0, 129, 6]
    assert pq.read_metadata(paths[1]).num_row_groups == 1
    assert pl.read_parquet(paths)["stream"].to_list() == streams
