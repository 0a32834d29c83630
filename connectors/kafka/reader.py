"""Our Kafka source.

Bytewax's own jumps to the end when a saved offset has expired, misses added partitions, says
nothing in an outage, and builds an object per message.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, compress
from typing import TYPE_CHECKING, Any

import numpy as np
from confluent_kafka import KafkaError

from beliefwax.connectors.kafka.admin import NO_TOPIC_ID, Offsets, Partition, Topic, Unreachable
from beliefwax.connectors.kafka.errors import (
    Diverged,
    absent_topic,
    is_truncation,
    raise_if_lasting,
)
from beliefwax.connectors.kafka.fetching import Fetcher, LastRecord
from beliefwax.connectors.kafka.frames import Frames
from beliefwax.connectors.kafka.polling import Messages, Poll, poll
from beliefwax.connectors.kafka.positions import Positions, ReaderState
from beliefwax.connectors.kafka.watch import TopicWatch
from beliefwax.schemas.messages import Counters, Origin, Records

if TYPE_CHECKING:
    from beliefwax.schemas.decoding.tables import TableRows

log = logging.getLogger(__name__)

READERS = 16
"""Bytewax lists partitions only at start, so reader r owns partition p when p % 16 == r."""


class KafkaReader:
    def __init__(
        self, index: int, watch: TopicWatch, stop_at: Offsets | None, saved: ReaderState | None
    ) -> None:
        self._index = index
        self._watch = watch
        self._subscription = watch.subscription
        self._streams = watch.subscription.topics()
        self._at = Positions.of([saved])
        self._stop_at = None if stop_at is None else self._own(stop_at)
        self._fetcher: Fetcher | None = None
        self._partitions: set[Partition] = set()
        self._behind: set[Partition] = set()
        self._probes_seen = 0
        self._reported: dict[Partition, tuple[int, int]] = {}
        self._snapshotted: Offsets = dict(self._at.offsets)
        self._held: Poll | None = None
        """A poll that waits for its schemas. No position has moved for it."""

    @property
    def done(self) -> bool:
        return self._stop_at is not None and all(
            self._at.offsets.get(where, 0) >= end for where, end in self._stop_at.items()
        )

    @property
    def behind(self) -> bool:
        return bool(self._behind) and self._watch.reachable and not (self.done or self._held)

    def poll(self, counters: Counters, enough: Mapping[str, int]) -> "list[Records | TableRows]":
        if self._probes_seen != self._watch.probes:
            self._probes_seen = self._watch.probes
            self._follow_topics(counters)
        taken = [] if self._fetcher is None else self._read(self._fetcher, counters, enough)
        for where in self._partitions:
            self._report(where, 0, counters)
        return taken

    def snapshot(self) -> ReaderState:
        if self._at.offsets != self._snapshotted:
            # What was just read may have come from a namesake; that must never be committed.
            with suppress(Unreachable):
                self._check_identities()
        self._snapshotted = dict(self._at.offsets)
        return self._at.state()

    def committed(self) -> None:
        offsets = {w: offset for w, offset in self._snapshotted.items() if w in self._partitions}
        self._watch.group.show(offsets)

    def close(self) -> None:
        if self._fetcher is not None:
            self._fetcher.close()
            self._fetcher = None

    def _own(self, offsets: Offsets) -> Offsets:
        return {where: end for where, end in offsets.items() if where[1] % READERS == self._index}

    def _follow_topics(self, counters: Counters) -> None:
        for name, why in self._watch.gone.items():
            if name in self._at.ids:
                raise absent_topic(name, why)
        if self._fetcher is not None and self._fetcher.is_cut_off and self._held is None:
            self.close()
        for name, topic in self._watch.topics.items():
            self._at.check_identity(name, topic)
            for where in ((name, p) for p in range(self._index, topic.partitions, READERS)):
                if self._stop_at is not None and where not in self._stop_at:
                    continue
                if self._at.ids.get(name, NO_TOPIC_ID) == NO_TOPIC_ID:
                    self._at.ids[name] = topic.id
                if where not in self._partitions and where not in self._at.offsets:
                    warning = "offsets had expired before the store first read the topic"
                    self._count(
                        name, "warning", self._watch.starts.get(where, 0), warning, counters
                    )
                if self._fetcher is None or where not in self._fetcher.assigned:
                    self._assign(where, self._watch.starts.get(where, 0))

    def _assign(self, where: Partition, start: int) -> None:
        if self._fetcher is None:
            kafka, group = self._subscription.kafka, self._subscription.group
            self._fetcher = Fetcher(kafka, group, self._watch.count_error)
        self._fetcher.assign(where, self._at.offsets.get(where), self._at.last_record(where, start))
        self._partitions.add(where)
        self._behind.add(where)

    def _read(
        self, fetcher: Fetcher, counters: Counters, enough: Mapping[str, int]
    ) -> "list[Records | TableRows]":
        registry, is_mapped = self._watch.registry, bool(self._subscription.mapped)
        sizes = {topic: min(enough[s] for s in streams) for topic, streams in self._streams.items()}
        polled = self._held or poll(
            fetcher,
            sizes,
            self._stop_at,
            0.01 if self.behind else 0,
            frames=Frames({} if is_mapped else self._streams),
            has_registry=bool(registry),
        )
        if registry is not None:
            values = chain.from_iterable(each.values for each in polled.by_topic.values())
            self._held = None if registry.knows(values) else polled
            if self._held:
                return []
        for where, message in polled.last.items():
            self._at.last[where] = LastRecord.of(message)
            self._advance(where, self._at.last[where].offset + 1)
        for where, offset in polled.stopped.items():
            self._advance(where, offset)
        taken = [
            records
            for topic, messages in polled.by_topic.items()
            for records in self._take(topic, messages, polled.frames, counters)
            if len(records)
        ]
        for event in polled.events:
            self._on_event(event, counters)
        if registry is None:
            return taken
        return [
            registry.decoded(each, is_mapped=is_mapped) if isinstance(each, Records) else each
            for each in taken
        ]

    def _take(
        self, topic: str, messages: Messages, frames: Frames, counters: Counters
    ) -> "Iterator[Records | TableRows]":
        values, times = messages.values, messages.times.array()
        offsets, partitions = messages.offsets.array(), messages.partitions.array()
        counts = np.bincount(partitions)
        read = {p: int(counts[p]) for p in np.flatnonzero(counts).tolist()}
        if not all(values):
            keep = np.array([value is not None for value in values])
            self._count(topic, "ignored", int(np.count_nonzero(~keep)), "a tombstone", counters)
            values = list(compress(values, keep))
            offsets, partitions, times = offsets[keep], partitions[keep], times[keep]
        for stream in self._streams[topic]:
            yield from frames.among(Records(stream, topic, values, offsets, partitions, times))
        for partition, count in read.items():
            where = (topic, partition)
            self._report(
                where, count + frames.further_rows(where, self._at.offsets[where]), counters
            )

    def _advance(self, where: Partition, offset: int) -> None:
        if self._stop_at is not None:
            offset = min(offset, self._stop_at[where])
        self._at.offsets[where] = max(offset, self._at.offsets.get(where, 0))
        # Past the end last seen, only a trickle can be left, and it can wait for the next poll.
        if offset < (self._stop_at or self._watch.ends).get(where, 0):
            self._behind.add(where)
        else:
            self._behind.discard(where)

    def _report(self, where: Partition, records: int, counters: Counters) -> None:
        """Only news is reported, so that an idle store does not grow."""
        offset = self._at.offsets.get(where, self._watch.starts.get(where, 0))
        now = (offset, max(0, self._watch.ends.get(where, 0) - offset))
        if records or self._reported.get(where) != now:
            self._reported[where] = now
            for stream in self._streams[where[0]]:
                counters.read(Origin(stream, *where), records, *now)

    def _count(self, topic: str, outcome: str, records: int, why: str, counters: Counters) -> None:
        for stream in self._streams[topic]:
            counters.count(stream, outcome, records, why)

    def _on_event(self, event: Any, counters: Counters) -> None:
        error, where = event.error(), (event.topic(), event.partition())
        if error.code() == KafkaError._PARTITION_EOF:
            # Offsets have gaps, after transaction markers and compaction.
            self._advance(where, event.offset())
            if self._at.offsets[where] <= event.offset():
                self._behind.discard(where)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._on_out_of_range(where, error, counters)
        else:
            self._watch.count_error()
            if where in self._partitions or error.fatal():  # else it is about the group
                raise_if_lasting(error, where, event.offset())

    def _on_out_of_range(self, where: Partition, error: KafkaError, counters: Counters) -> None:
        """The consumer has stopped on this partition, and stays silent until assigned again."""
        admin, start = self._watch.admin, 0
        with suppress(Unreachable):  # assigning again repeats the error, and so this check
            topics = self._check_identities()
            if where[0] in topics:
                start, end = admin.starts(topics)[where], admin.ends(topics)[where]
                if lost := self._at.check_range(where, start, end, self._subscription.skip_expired):
                    warning = f"offsets of partition {where[1]} expired unread, and were skipped"
                    log.warning("%s: %s %s", where[0], f"{lost:,}", warning)
                    self._count(where[0], "warning", lost, warning, counters)
                    self._at.offsets[where] = start
        if is_truncation(error):
            raise Diverged.at(where, self._at.offsets.get(where, 0))
        self._assign(where, start)

    def _check_identities(self) -> dict[str, Topic]:
        if not self._watch.reachable:
            return {}
        names = {name for name, _ in self._partitions}
        topics = self._watch.admin.describe(names, timeout=1).topics
        for name, topic in topics.items():
            self._at.check_identity(name, topic)
        return topics
