"""An unpacked frame's rows, as the decode step takes them."""

from functools import cached_property

import pyarrow as pa

from beliefwax.schemas.arrays import Integers
from beliefwax.schemas.decoding.layout import paths_of
from beliefwax.schemas.decoding.matched import Matched, OwnRows, leaves
from beliefwax.schemas.decoding.tables import TableRows


def frame_rows(
    stream: str,
    source: str,
    columns: pa.RecordBatch,
    offsets: Integers,
    partitions: Integers | None = None,
    broker_times: Integers | None = None,
    rows: Integers | None = None,
) -> TableRows:
    """Each array has an entry for each row. Text is taken as it is, as in JSON."""
    original = _Originals(stream, columns)
    return TableRows(
        stream, source, columns, offsets, original, partitions, broker_times, exact=True, rows=rows
    )


class _Originals:
    """A row as a JSON event, which can be fixed and sent again.

    It also has the columns that fill no field, since one of those may be a field misspelt.
    """

    def __init__(self, stream: str, columns: pa.RecordBatch) -> None:
        self._stream = stream
        self._columns = columns

    def __call__(self, index: int) -> bytes:
        objects = (table.record(index)[0][1:-1] for table in self._tables)
        return b"{%s}" % b",".join(filter(None, objects))

    @cached_property
    def _tables(self) -> list[OwnRows]:
        stream, columns = self._stream, self._columns
        read = {at for name, (at, *_) in leaves(stream, columns.schema) if paths_of(stream, name)}
        others = sorted(set(range(columns.num_columns)) - read)
        fields = [Matched(stream, columns.select(sorted(read)), ".", exact=True)] if read else []
        return [*fields, OwnRows(columns.select(others))] if others else [*fields]
