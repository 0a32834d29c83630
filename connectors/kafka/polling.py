"""A consumer's next messages, as columns."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import Consumer, Message

from beliefwax.schemas.arrays import ColumnBuilder

_FETCH_SIZE = 256  # messages at a time: few enough to be made, read and freed within the cache
_LONGEST_POLL = 0.1  # seconds, which bounds its memory when records are large


@dataclass
class Messages:
    """Those of one topic."""

    values: list[Any] = field(default_factory=list)
    """None for a tombstone."""
    partitions: ColumnBuilder = field(default_factory=ColumnBuilder)
    offsets: ColumnBuilder = field(default_factory=ColumnBuilder)
    times: ColumnBuilder = field(default_factory=ColumnBuilder)


@dataclass
class Poll:
    by_topic: dict[str, Messages] = field(default_factory=lambda: defaultdict(Messages))
    events: list[Message] = field(default_factory=list)
    """Errors, and the ends of partitions."""


def poll(consumer: Consumer, partitions: int, sizes: Mapping[str, int], wait: float) -> Poll:
    """Take what the assigned `partitions` have, until some topic has given its `sizes`."""
    polled, deadline = Poll(), time.monotonic() + _LONGEST_POLL
    while True:
        fetched = consumer.consume(_FETCH_SIZE, wait)
        _add(polled, fetched, is_mixed=partitions > 1)
        is_full = any(len(each.values) >= sizes[topic] for topic, each in polled.by_topic.items())
        if is_full or len(fetched) < _FETCH_SIZE or time.monotonic() > deadline:
            return polled


def _add(polled: Poll, fetched: list[Any], *, is_mixed: bool) -> None:
    if events := list(filter(Message.error, fetched)):
        polled.events += events
        fetched = [message for message in fetched if message.error() is None]
    topics: set[Any] = set(map(Message.topic, fetched if is_mixed else fetched[:1]))
    for topic in sorted(topics):
        messages = (
            fetched if len(topics) == 1 else [each for each in fetched if each.topic() == topic]
        )
        columns = polled.by_topic[topic]
        columns.values += map(Message.value, messages)
        columns.offsets.extend(list(map(Message.offset, messages)))
        columns.times.extend([message.timestamp()[1] for message in messages])
        if is_mixed:
            columns.partitions.extend(list(map(Message.partition, messages)))
        else:
            columns.partitions.extend([messages[0].partition()] * len(messages))
