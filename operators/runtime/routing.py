"""From events to each shard's batch: all the work of a model that needs no state."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from beliefwax.operators.runtime.batch import Batch, whole
from beliefwax.operators.runtime.dead_letters import refused_events
from beliefwax.operators.runtime.model import Model
from beliefwax.schemas.catalog import MODEL_OF
from beliefwax.schemas.forgetting.eraser import Eraser
from beliefwax.schemas.messages import Counters, Events, Rows, Signal

Routed = tuple[str | None, str, Any]
"""A model, one of its shards, and that shard's number and batch; or an item bound for no model."""


def route_step(
    models: Mapping[str, Model[Any]], shards: int, items: list[Any], eraser: Eraser | None = None
) -> Iterator[Routed]:
    return split_step(models, shards, list(prepare_step(models, eraser, items)))


def prepare_step(
    models: Mapping[str, Model[Any]], eraser: Eraser | None, items: list[Any]
) -> Iterator[Any]:
    """Events become a `Batch`. Whatever else is among the items passes through."""
    counters = Counters()
    for item in items:
        if isinstance(item, Events):
            batch, item = prepare(models[MODEL_OF[item.stream]], item, counters)
            if eraser is not None:
                batch.table = eraser.mentions.rows(batch.table)
            yield batch
        if item is not None:
            yield item
    if counters:
        yield counters


def split_step(models: Iterable[str], shards: int, items: list[Any]) -> Iterator[Routed]:
    if Signal.TOUCH in items:
        yield from ((name, str(n), (n, None)) for name in models for n in range(shards))
    for item in items:
        if isinstance(item, Batch):
            model = MODEL_OF[item.stream]
            yield from ((model, str(n), (n, part)) for n, part in _split(item, shards))
        else:
            yield None, "", item


def prepare(model: Model[Any], events: Events, counters: Counters) -> tuple[Batch, Rows | None]:
    """The events as one batch, and dead letters for those that the model's rules refuse.

    Those stay in the batch, marked `refused`, so that their shard keeps them in their order.
    """
    stream, table = events.stream, events.batch
    originals = events.originals or [None] * len(table)
    prepared = model.prepare(stream, table)
    is_refused, letters = np.zeros(len(table), np.bool_), None
    if indices := sorted(prepared.refused):
        is_refused[indices] = True
        reasons, records = (
            [prepared.refused[at] for at in indices],
            [originals[at] for at in indices],
        )
        letters = refused_events(stream, table.take(indices), reasons, records, counters)
    added = prepared.columns
    if model.apply_may_refuse:
        added = added | {"record": pa.array(list(originals), pa.large_binary())}
    table = pa.record_batch([*table.columns, *added.values()], [*table.column_names, *added])
    return whole(stream, prepared.arrays | {"refused": is_refused}, table), letters


def _split(batch: Batch, shards: int) -> Iterator[tuple[int, Batch]]:
    """Each shard's part, still in log order."""
    shard_of = (batch["key"] % shards).astype(np.uint8)
    order = shard_of.argsort(kind="stable")
    arrays = {name: array.take(order, axis=0) for name, array in batch.arrays.items()}
    by_shard = Batch(batch.stream, arrays, batch.table, order)
    ends = np.bincount(shard_of, minlength=shards).cumsum().tolist()
    for shard, (start, end) in enumerate(pairwise([0, *ends])):
        if end > start:
            yield shard, by_shard.part(slice(start, end))
