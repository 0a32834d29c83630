"""Files and events as plain values that can be compared."""

import json

from beliefwax.connectors.files.formats import Chunk, read_chunks
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.batches import decode
from beliefwax.schemas.event_fields import event_columns
from beliefwax.schemas.ledgers import Json
from tests.support import encode


def as_values(stream, rows):
    """Just the fields, with JSON parsed."""
    kinds = {column.name: column.type for column in event_columns(STREAMS[stream])}
    return [
        {
            name: json.loads(row[name]) if kind is Json and row[name] else row[name]
            for name, kind in kinds.items()
        }
        for row in rows
    ]


def outcome(chunks, stream, by_rows=False):
    """The events, and by position the reason for each record that is refused."""
    events, reasons = [], {}
    for chunk in (chunk for chunk in chunks if chunk.size):
        batch = chunk.batch(stream, "test")
        good, refused = decode(batch.as_json() if by_rows else batch)
        events += as_values(stream, good.to_pylist())
        reasons |= {chunk.lines[at]: why for at, why in refused.items()}
    return events, reasons


def read_file(path, stream="episodes", **options):
    return outcome(read_chunks(path, stream, **options), stream)


def decoded(events, stream="episodes"):
    good, reasons = outcome([Chunk.of(list(map(encode, events)), range(len(events)))], stream)
    assert not reasons
    return good
