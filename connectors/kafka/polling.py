"""A consumer's next messages, as columns."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from confluent_kafka import Message

from beliefwax.connectors.kafka.admin import Offsets, Partition
from beliefwax.connectors.kafka.fetching import Fetcher
from beliefwax.connectors.kafka.frames import Frames, has_frames
from beliefwax.connectors.kafka.wire import framed_values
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
    frames: Frames
    by_topic: dict[str, Messages] = field(default_factory=lambda: defaultdict(Messages))
    last: dict[Partition, Message] = field(default_factory=dict)
    """The last record of each partition."""
    stopped: Offsets = field(default_factory=dict)
    """The entries of `stop_at` that their partitions have passed."""
    events: list[Message] = field(default_factory=list)
    """Errors, and the ends of partitions."""


def poll(
    fetcher: Fetcher,
    sizes: Mapping[str, int],
    stop_at: Offsets | None,
    wait: float,
    *,
    frames: Frames,
    has_registry: bool,
) -> Poll:
    """Take what the fetcher has before `stop_at`, until some topic has given its `sizes`."""
    polled, deadline = Poll(frames), time.monotonic() + _LONGEST_POLL
    while True:
        fetched = fetcher.fetch(_FETCH_SIZE, wait)
        if fetched:
            fetcher.has_large_messages = has_frames(fetched)
        if fetcher.has_large_messages:
            taken = frames.unpack(fetched, sizes, deadline)
            fetcher.put_back(fetched[taken:])
            fetched = fetched[:taken]
        records = fetched
        if events := list(filter(Message.error, fetched)):
            polled.events += events
            records = [message for message in fetched if message.error() is None]
        for where, run in _runs(records, is_mixed=len(fetcher.assigned) > 1):
            if stop_at is not None and run[-1].offset() >= stop_at[where]:
                polled.stopped[where] = stop_at[where]
                run = run[: bisect_left(run, stop_at[where], key=lambda record: record.offset())]
            if run:
                _add(polled, where, run, framed_values(run, has_registry=has_registry))
        is_full = any(len(each.values) >= sizes[topic] for topic, each in polled.by_topic.items())
        is_dry = len(fetched) < (1 if fetcher.has_large_messages else _FETCH_SIZE)
        if is_full or frames.is_full or is_dry or time.monotonic() > deadline:
            return polled


def _runs(records: list[Any], *, is_mixed: bool) -> Iterator[tuple[Any, list[Any]]]:
    """Consecutive records of one partition. A fetch brings them in long runs."""
    if is_mixed:
        for topic, of_topic in groupby(records, Message.topic):
            for partition, run in groupby(of_topic, Message.partition):
                yield (topic, partition), list(run)
    elif records:
        yield (records[0].topic(), records[0].partition()), records


def _add(polled: Poll, where: Partition, run: list[Any], values: Iterable[bytes | None]) -> None:
    columns = polled.by_topic[where[0]]
    columns.values += values
    columns.offsets.extend(list(map(Message.offset, run)))
    columns.times.extend([message.timestamp()[1] for message in run])
    columns.partitions.extend([where[1]] * len(run))
    polled.last[where] = run[-1]
