import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beliefwax.schemas.decoding import tables
from tests.connectors.files.formats.reading import read_file


@pytest.fixture(autouse=True)
def by_columns(monkeypatch):
    """However few the rows are."""
    monkeypatch.setattr(tables, "_FEW_ROWS", 0)


@pytest.fixture
def save(tmp_path):
    """Writes text, bytes or an Arrow table to a file."""

    def save(name, data, **parquet_options):
        if isinstance(data, pa.Table):
            pq.write_table(data, file := io.BytesIO(), **parquet_options)
            data = file.getvalue()
        (path := tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    return save


@pytest.fixture
def read(save):
    """A file's events, and by line the reason for each record that is refused."""
    return lambda name, data, *stream, **options: read_file(save(name, data), *stream, **options)
