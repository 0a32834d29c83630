"""From a table's rows to events, by columns. A row in any doubt goes to the judge as JSON."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
from msgspec import inspect
from msgspec.structs import force_setattr

from beliefwax.schemas.arrays import Integers
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.arrow_values import Mask, mask
from beliefwax.schemas.decoding.columns import event_columns
from beliefwax.schemas.decoding.judge import decode_json
from beliefwax.schemas.decoding.layout import event_info
from beliefwax.schemas.decoding.matched import Matched
from beliefwax.schemas.decoding.normalise import bare
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.event_columns import to_events
from beliefwax.schemas.event_fields import fields_of
from beliefwax.schemas.events import Event, Instant
from beliefwax.schemas.messages import Polled, Records

_FEW_ROWS = 100  # they cost less one by one than the fixed cost of columns


@dataclass
class TableRows(Polled):
    """Undecoded rows of one stream, from one table or map, in log order."""

    stream: str
    source: str
    columns: pa.RecordBatch
    """Named after fields, such as `emotion.arousal`, and of any type. Text is read as in CSV."""
    offsets: Integers
    original: Callable[[int], bytes]
    """A row's bytes, for its dead letter."""
    partitions: Integers | None = None
    broker_times: Integers | None = None
    refused: dict[int, str] = field(default_factory=dict)
    """By index, the reason for each row that its source could not read. Its cells do not count."""
    decimal_mark: str | None = "."
    """None where `1.234` may be over a thousand."""
    exact: bool = False
    """The table is a store's own, or an Arrow message, so its text is taken as it is."""
    rows: Integers | None = None

    @property
    def nbytes(self) -> int:
        return int(self.columns.nbytes)

    def accepted(self, refused: Collection[int]) -> Sequence[bytes] | None:
        """Rows did not come as bytes."""
        return None

    def as_json(self) -> Records:
        """Row by row, and so many times as slow as `decode_table`."""
        table = Matched(self.stream, self.columns, self.decimal_mark, exact=self.exact)
        values, refused = [], dict(self.refused)
        for index, (value, reason) in enumerate(table.records(np.arange(len(self)))):
            values.append(self.original(index) if index in refused else value)
            if reason:
                refused.setdefault(index, reason)
        return Records(self.stream, self.source, values, self.offsets, refused=refused)


def decode_table(rows: TableRows) -> tuple[pa.RecordBatch, dict[int, str]]:
    """The events, in order, and by index the reason for each of the other rows."""
    if len(rows) < _FEW_ROWS:
        records = rows.as_json()
        return decode_json(rows.stream, records.values, records.refused)
    table = Matched(rows.stream, rows.columns, rows.decimal_mark, exact=rows.exact)
    events, is_doubtful = event_columns(table.layout, table.columns, len(rows))
    is_doubtful[list(rows.refused)] = True
    if is_doubtful.any():
        events = events.filter(~is_doubtful)
    if STREAMS[rows.stream].check is not Event.check:
        fails = _fail_check(rows.stream, events)
        if fails.any():
            events, is_doubtful[~is_doubtful] = events.filter(~fails), fails
    sure = np.flatnonzero(~is_doubtful)
    doubtful = np.setdiff1d(np.flatnonzero(is_doubtful), list(rows.refused), assume_unique=True)
    if not len(doubtful):
        return events, dict(rows.refused)
    values, reasons = zip(*table.records(doubtful), strict=True)
    ambiguous = {at: reason for at, reason in enumerate(reasons) if reason}
    judged, refused = decode_json(rows.stream, list(values), ambiguous)
    order = np.concatenate([sure, np.delete(doubtful, list(refused))]).argsort()
    events = pa.concat_batches([events, judged]).take(order)
    return events, {int(doubtful[at]): why for at, why in refused.items()} | rows.refused


class _LookedAt(Exception):
    pass


class _Present:
    """Stands for any value but None, and raises if it is asked for more than that."""

    def _refuse(self, *other: object) -> NoReturn:
        raise _LookedAt

    __bool__ = __eq__ = __hash__ = __getattr__ = _refuse


def _fail_check(stream: str, events: pa.RecordBatch) -> Mask:
    """`Event.check` mostly asks which fields a type needs, so one event can stand for many."""
    fields = event_info(stream).fields
    choices = [f for f in fields if isinstance(bare(f.type), inspect.LiteralType)]
    shapes = np.zeros(len(events), np.int64)
    for column in events.columns:
        if 0 < column.null_count < len(column):
            shapes = shapes * 2 + mask(column.is_valid())
    for choice in choices:
        encoded = events[choice.encode_name].dictionary_encode(null_encoding="encode")
        shapes = shapes * len(encoded.dictionary) + encoded.indices.to_numpy()
    _, firsts, shape_of = np.unique(shapes, return_index=True, return_inverse=True)
    examples = to_events(stream, events.take(firsts))
    shown = {choice.name for choice in choices}
    hidden = [  # the kernels have checked the range of times
        field.name
        for field in fields_of(STREAMS[stream])
        if field.name not in shown and field.column.type is not Instant
    ]
    for event in examples:
        for name in hidden:
            if getattr(event, name) is not None:
                force_setattr(event, name, _Present())
    fails, is_open = np.zeros((2, len(examples)), np.bool_)
    for at, event in enumerate(examples):
        try:
            fails[at] = _fails(event)
        except (_LookedAt, TypeError):
            is_open[at] = True
    fails, is_open = fails[shape_of], is_open[shape_of]
    if is_open.any():
        fails[is_open] = list(map(_fails, to_events(stream, events.filter(is_open))))
    return fails


def _fails(event: Any) -> bool:
    try:
        event.check()
    except InvalidEvent:
        return True
    return False
