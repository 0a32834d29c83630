"""From what a source has read to a typed batch of events, whatever the rules."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.judge import decode_json
from beliefwax.schemas.decoding.tables import TableRows, decode_table
from beliefwax.schemas.event_fields import DATED_BY_KAFKA
from beliefwax.schemas.events import EARLIEST_MS, LATEST_MS, TIME_MISSING
from beliefwax.schemas.messages import Records


class Decoded(NamedTuple):
    events: pa.RecordBatch
    """Those not refused, in order: their fields, `dated_by_kafka`, and their positions."""
    refused: dict[int, str]
    """By index among the records, the reason for each of the others."""


def decode(records: Records | TableRows) -> Decoded:
    if isinstance(records, TableRows):
        events, refused = decode_table(records)
    else:
        events, refused = decode_json(records.stream, records.values, records.refused)
    indices = np.delete(np.arange(len(records)), list(refused))
    events = _with_times(events, records, indices)
    if STREAMS[records.stream].needs_time and events["time"].null_count:
        is_dated = events["time"].is_valid().to_numpy(zero_copy_only=False)
        refused = refused | dict.fromkeys(indices[~is_dated].tolist(), TIME_MISSING)
        events, indices = events.filter(is_dated), indices[is_dated]
    for name, column in records.positions(indices).items():
        events = events.append_column(name, column)
    return Decoded(events, refused)


def _with_times(
    events: pa.RecordBatch, records: Records | TableRows, indices: np.ndarray
) -> pa.RecordBatch:
    """An event with no time of its own takes its Kafka timestamp."""
    own = events["time"]
    if records.broker_times is None or not own.null_count:
        return events.append_column(DATED_BY_KAFKA.name, pa.repeat(False, len(own)))
    ms = records.broker_times[indices]
    kafka = pa.array(ms * 1000, own.type, mask=(ms < EARLIEST_MS) | (ms > LATEST_MS))
    events = events.set_column(
        events.schema.get_field_index("time"), "time", pc.coalesce(own, kafka)
    )
    return events.append_column(DATED_BY_KAFKA.name, pc.and_(own.is_null(), kafka.is_valid()))
