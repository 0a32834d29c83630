"""JSON records as a batch of events. Every verdict on an event, in any format, is given here."""

from collections.abc import Iterator
from itertools import count, filterfalse

import pyarrow as pa

from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.records import Decoder, blanked
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.event_columns import to_columns
from beliefwax.schemas.events import Event

_DECODERS = {stream: Decoder(event) for stream, event in STREAMS.items()}


def decode_json(
    stream: str, values: list[bytes], already_refused: dict[int, str], *, check: bool = True
) -> tuple[pa.RecordBatch, dict[int, str]]:
    """The events, in order, and by index the reason for each of the other records.

    Without `check`, each field is judged by itself.
    """
    refused: dict[int, str] = {}
    # A record that its source refused keeps its place, as bytes that never decode.
    chunks = _DECODERS[stream].chunks(blanked(values, already_refused), refused)
    if check and STREAMS[stream].check is not Event.check:
        chunks = _checked(chunks, refused)
    batches = []
    for chunk in chunks:
        batches.append(to_columns(stream, chunk))
        chunk.clear()  # so that the next chunk takes the same memory
    return pa.concat_batches(batches or [to_columns(stream, [])]), refused | already_refused


def _checked(chunks: Iterator[list[Event]], refused: dict[int, str]) -> Iterator[list[Event]]:
    indices = filterfalse(refused.__contains__, count())
    for chunk in chunks:
        passed = []
        for event, index in zip(chunk, indices, strict=False):
            try:
                event.check()
                passed.append(event)
            except InvalidEvent as refusal:
                refused[index] = str(refusal)
        yield passed
