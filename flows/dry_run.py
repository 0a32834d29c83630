"""The first records of a run, taken through the flow's steps in memory. Nothing is written."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.once import read_once
from beliefwax.connectors.files.survey import survey_files
from beliefwax.connectors.kafka.positions import Positions, Subscription
from beliefwax.connectors.kafka.reader import READERS, KafkaReader
from beliefwax.connectors.kafka.survey import survey
from beliefwax.connectors.kafka.watch import TopicWatch
from beliefwax.connectors.mapping.rows import Batch, InputRows, take
from beliefwax.connectors.mapping.spec import Map
from beliefwax.connectors.mapping.step import apply_map
from beliefwax.connectors.mapping.topics import MappedTopics
from beliefwax.operators.catalog import build_models
from beliefwax.operators.runtime.decode import DecodeStep
from beliefwax.operators.runtime.outflow import to_arrow
from beliefwax.operators.runtime.routing import route_step
from beliefwax.operators.runtime.shard import Shard
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.tables import TableRows
from beliefwax.schemas.ledgers import DEAD_LETTERS
from beliefwax.schemas.messages import OUTCOMES, Counters, Events, Records, Rows
from beliefwax.schemas.rules import Rules

SHOWN = 10
"""Records of each stream."""
_KAFKA_TIMEOUT = 20.0


class Trial(NamedTuple):
    """What one record would do."""

    source: str
    partition: int | None
    offset: int
    row: int | None
    original: bytes
    event: dict[str, Any] | None
    outcome: str
    reason: str | None
    rows: list[tuple[str, dict[str, Any]]]
    """Each with its ledger."""


class Preview(NamedTuple):
    stream: str
    trials: list[Trial]
    looked_at: int
    left_out: int
    """Of those looked at, by the map's `where`."""


def dry_run(inputs: FileInputs, subscription: Subscription | None, rules: Rules) -> list[Preview]:
    """As on an empty store, from the start of each input."""
    previews = []
    for stream, paths in survey_files(inputs).items():
        batches = (read.batch for read in read_once(stream, inputs, list(paths)))
        previews.append(_preview(stream, batches, rules))
    if subscription is not None:
        first = _first_of_topics(subscription, inputs.map)
        previews += (_preview(stream, batches, rules) for stream, batches in first.items())
    return previews


def _preview(stream: str, batches: Iterable[Batch], rules: Rules) -> Preview:
    decode, models = DecodeStep(), build_models(rules)
    shards = {name: Shard(model, 1, rules) for name, model in models.items()}

    def attempt(record: Records | TableRows) -> Trial:
        decoded, made = list(decode([record])), list[Any]()
        for model, _, item in route_step(models, 1, decoded):
            made += [item] if model is None else shards[model].take([item])
        return _trial(record, [*decoded, *to_arrow(made)])

    trials: list[Trial] = []
    looked_at = left_out = 0
    for read in batches:
        batch = apply_map(read) if isinstance(read, InputRows) else read
        looked_at, left_out = looked_at + len(read), left_out + len(read) - len(batch)
        trials += (attempt(_one(batch, at)) for at in range(min(len(batch), SHOWN - len(trials))))
        if len(trials) == SHOWN:
            break
    return Preview(stream, trials, looked_at, left_out)


def _one(batch: Records | TableRows, at: int) -> Records | TableRows:
    if isinstance(batch, TableRows):
        return take(batch, np.array([at]))
    one = slice(at, at + 1)
    return replace(
        batch,
        values=batch.values[one],
        offsets=batch.offsets[one],
        partitions=None if batch.partitions is None else batch.partitions[one],
        broker_times=None if batch.broker_times is None else batch.broker_times[one],
        refused={0: batch.refused[at]} if at in batch.refused else {},
        originals={0: batch.original(at)},
    )


def _trial(record: Records | TableRows, items: list[Any]) -> Trial:
    events = [item.batch.to_pylist()[0] for item in items if isinstance(item, Events)]
    counted = (key for item in items if isinstance(item, Counters) for key in item.counts)
    _, outcome, reason = next(key for key in counted if key[1] in OUTCOMES)
    unchanged = (DEAD_LETTERS.name, f"events_{record.stream}")
    rows = [
        (item.ledger, row)
        for item in items
        if isinstance(item, Rows) and item.ledger not in unchanged
        for row in item.batch.to_pylist()
    ]
    partition = None if record.partitions is None else int(record.partitions[0])
    event = events[0] if events else None
    in_frame = None if record.rows is None else int(record.rows[0])
    where = (record.source, partition, int(record.offsets[0]), in_frame)
    return Trial(*where, record.original(0), event, outcome, reason, rows)


def _first_of_topics(subscription: Subscription, maps: Map) -> dict[str, list[Batch]]:
    ends, topics = survey(subscription, Positions()), subscription.topics()
    first: dict[str, list[Batch]] = {s: [] for topic, _ in ends for s in topics[topic]}
    with closing(TopicWatch(subscription)) as watch:
        for index in sorted({partition % READERS for _, partition in ends}):
            for topic in sorted({topic for topic, _ in ends}):
                if all(sum(map(len, first[stream])) >= SHOWN for stream in topics[topic]):
                    continue
                own = {where: end for where, end in ends.items() if where[0] == topic}
                reader = MappedTopics(KafkaReader(index, watch, own, None), topics, maps, None)
                for batch in _first_poll(reader):
                    first[batch.stream].append(batch)
    return first


def _first_poll(reader: MappedTopics) -> Iterator[Batch]:
    """It never tells the reader of a commit, so the consumer group stays where it is."""
    deadline = time.monotonic() + _KAFKA_TIMEOUT
    with closing(reader):
        while not reader.done and time.monotonic() < deadline:
            if batches := reader.poll(Counters(), dict.fromkeys(STREAMS, 1000)):
                yield from (batch for batch in batches if not isinstance(batch, Events))
                return
            time.sleep(0.02)
