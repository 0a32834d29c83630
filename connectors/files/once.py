"""Files and pipes read once through, with no store: for `send` and for a dry run."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from beliefwax.connectors.files.discovery import find_pipes
from beliefwax.connectors.files.feed import to_batch
from beliefwax.connectors.files.inbox import read_pipe
from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.reader import FileReader
from beliefwax.connectors.mapping.rows import Batch
from beliefwax.connectors.mapping.types import ColumnTypes
from beliefwax.schemas.messages import Counters

_BATCH_RECORDS = 8192


class Read(NamedTuple):
    batch: Batch
    bytes_read: int


def read_once(stream: str, inputs: FileInputs, paths: Sequence[Path]) -> Iterator[Read]:
    """A stream's batches, as a run would get them: these files, and then its pipes."""
    reader, counters = FileReader(stream, inputs, paths), Counters()
    while not reader.done:
        for batch in reader.poll(counters, {stream: _BATCH_RECORDS}):
            yield Read(batch, counters.bytes_read)
            counters = Counters()
    for path in find_pipes(inputs).get(stream, ()):
        origin, types = inputs.file(path, stream), ColumnTypes()
        for identity, chunk in read_pipe(origin, inputs):
            yield Read(to_batch(origin, chunk, inputs.map.get(stream), types, identity), 0)
