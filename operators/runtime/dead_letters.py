"""Refused records as rows of their ledger."""

from collections.abc import Mapping, Sequence

import msgspec
import pyarrow as pa

from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES
from beliefwax.schemas.event_columns import to_events
from beliefwax.schemas.ledgers import DEAD_LETTERS, MAX_KEPT_BYTES
from beliefwax.schemas.messages import Counters, Rows
from beliefwax.schemas.tables import arrow_schema

_MAX_REASON = 400


def dead_letters(
    stream: str,
    letters: Sequence[tuple[str, bytes]],
    positions: Mapping[str, pa.Array],
    counters: Counters,
    *,
    decoded: bool = False,
) -> Rows:
    """From each one's reason and record."""
    reasons = [reason[:_MAX_REASON] for reason, _ in letters]
    for reason in reasons:
        counters.count(stream, "dead_letters", 1, reason.partition(" (byte ")[0])
    records = [v[:MAX_KEPT_BYTES] if len(v) > MAX_RECORD_BYTES else v for _, v in letters]
    own: dict[str, Sequence[object]] = {"reason": reasons, "record": records}
    own |= {"stream": [stream] * len(letters), "decoded": [decoded] * len(letters)}
    schema = arrow_schema(DEAD_LETTERS)
    columns = [own[name] if name in own else positions[name] for name in schema.names]
    return Rows(DEAD_LETTERS.name, pa.record_batch(columns, schema=schema))


def refused_events(
    stream: str,
    events: pa.RecordBatch,
    reasons: Sequence[str],
    originals: Sequence[bytes | None],
    counters: Counters,
) -> Rows:
    """Events that a model refuses. One that did not come as bytes is kept as JSON."""
    rendered = map(msgspec.json.encode, to_events(stream, events))
    records = (original or text for original, text in zip(originals, rendered, strict=True))
    letters = list(zip(reasons, records, strict=True))
    return dead_letters(stream, letters, events, counters, decoded=True)
