"""The stateless half of the operator: prepare each poll, then split among shards."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from beliefwax.operators.runtime.batch import Batch, sorted_by, whole
from beliefwax.operators.runtime.model import Model
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES, blanked
from beliefwax.schemas.ledgers import DEAD_LETTERS, MAX_KEPT_BYTES, POSITION
from beliefwax.schemas.messages import Counters, Records, Rows
from beliefwax.schemas.tables import arrow_schema

_MAX_REASON = 400


def intake(model: Model[Any], records: Records, counters: Counters) -> Iterator[Batch | Rows]:
    """The poll's good records as one batch, and dead letters for the rest."""
    count = len(records.values)
    positions = pa.record_batch(
        {
            "source": pa.repeat(records.source, count),
            "partition": pa.nulls(count, pa.int64())
            if records.partitions is None
            else records.partitions,
            "offset": records.offsets,
        }
    )
    # A record that its source refused keeps its place in the poll, as bytes that never decode.
    prepared = model.prepare(replace(records, values=blanked(records.values, records.refused)))
    if refused := prepared.refused | records.refused:
        yield dead_letters(records.stream, refused, records.values, positions, counters)
        positions = positions.take(np.delete(np.arange(count), list(refused)))
    if positions.num_rows:
        labels = dict(zip(positions.column_names, positions.columns, strict=True))
        if records.partitions is None:
            partitions = np.full(positions.num_rows, -1)
        else:
            partitions = labels["partition"].to_numpy()
        arrays = prepared.arrays | {"partition": partitions}
        yield whole(records.stream, arrays, pa.record_batch(labels | prepared.labels))


def dead_letters(
    stream: str,
    reasons: Mapping[int, str],
    values: Sequence[bytes],
    positions: pa.RecordBatch,
    counters: Counters,
) -> Rows:
    for reason in reasons.values():
        counters.count(stream, "dead_letters", 1, reason[:_MAX_REASON].partition(" (byte ")[0])
    indices = sorted(reasons)
    originals = (values[index] for index in indices)
    columns = [
        [stream] * len(indices),
        [reasons[index][:_MAX_REASON] for index in indices],
        [v[:MAX_KEPT_BYTES] if len(v) > MAX_RECORD_BYTES else v for v in originals],
        *(positions[column.name].take(indices) for column in POSITION),
    ]
    return Rows(DEAD_LETTERS.name, pa.record_batch(columns, schema=arrow_schema(DEAD_LETTERS)))


def split(batches: Sequence[Batch], shards: int) -> Iterator[tuple[int, Batch]]:
    """Each shard's share of the batches, still in log order.

    A share costs much the same whatever its size, so the polls of one turn are joined first.
    """
    for stream in dict.fromkeys(batch.stream for batch in batches):
        polls = [batch for batch in batches if batch.stream == stream]
        shard_of = (np.concatenate([poll["key"] for poll in polls]) % shards).astype(np.uint8)
        joined = sorted_by(shard_of, polls)
        ends = np.bincount(shard_of, minlength=shards).cumsum().tolist()
        for shard, (start, end) in enumerate(pairwise([0, *ends])):
            if end > start:
                yield shard, joined.part(start, end)
