"""Our Kafka source.

Bytewax's own jumps to the end when a saved offset has expired, misses added partitions, says
nothing in an outage, and builds an object per message.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, compress
from typing import Any

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from beliefwax.connectors.kafka.admin import Offsets, Topic, Unreachable
from beliefwax.connectors.kafka.framing import Registry
from beliefwax.connectors.kafka.polling import Messages, Poll, poll
from beliefwax.connectors.kafka.positions import Positions, ReaderState, absent_topic
from beliefwax.connectors.kafka.watch import TopicWatch
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.messages import Counters, Origin, Records

log = logging.getLogger(__name__)

READERS = 16
"""Bytewax lists partitions only at start, so reader r owns partition p when p % 16 == r."""

_REQUIRED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
}
_PREFERRED = {
    "queued.max.messages.kbytes": 4096,  # as fast as the default of 64 MB
    "fetch.max.bytes": 1024 * 1024,
    "fetch.queue.backoff.ms": 10,  # the default idles for a second when that queue is full
    "fetch.min.bytes": 64 * 1024,
    "fetch.wait.max.ms": 250,
    "session.timeout.ms": 6000,  # how long `close` may wait for a broker that is down
}
_FATAL = (KafkaError._BAD_COMPRESSION, KafkaError._BAD_MSG, KafkaError._NOT_IMPLEMENTED)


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
        self._consumer: Consumer | None = None
        self._assigned: set[tuple[str, int]] = set()
        self._behind: set[tuple[str, int]] = set()
        self._probes_seen = 0
        self._reported: dict[tuple[str, int], tuple[int, int]] = {}
        self._snapshotted: Offsets = dict(self._at.offsets)
        registry = watch.subscription.registry
        self._registry = Registry(registry) if registry else None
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

    def poll(self, counters: Counters, enough: Mapping[str, int]) -> list[Records]:
        if self._probes_seen != self._watch.probes:
            self._probes_seen = self._watch.probes
            self._follow_topics()
        if self._consumer is None:
            return []
        sizes = {topic: min(enough[s] for s in streams) for topic, streams in self._streams.items()}
        wait = 0.01 if self.behind else 0
        polled = self._held or poll(self._consumer, len(self._assigned), sizes, wait)
        if self._registry is not None:
            values = chain.from_iterable(each.values for each in polled.by_topic.values())
            self._held = None if self._registry.knows(values) else polled
            if self._held:
                return []
        is_mapped = bool(self._subscription.mapped)
        taken = [
            self._registry.decoded(records, is_mapped=is_mapped) if self._registry else records
            for topic, messages in polled.by_topic.items()
            for records in self._take(topic, messages, counters)
            if records.values
        ]
        for event in polled.events:
            self._on_event(event, counters)
        for where in self._assigned:
            self._report(where, 0, counters)
        return taken

    def snapshot(self) -> ReaderState:
        if self._at.offsets != self._snapshotted:
            # What was just read may have come from a namesake; that must never be committed.
            with suppress(Unreachable):
                self._check_identities()
        self._snapshotted = dict(self._at.offsets)
        return {"ids": dict(self._at.ids), "offsets": dict(self._at.offsets)}

    def committed(self) -> None:
        offsets = {w: offset for w, offset in self._snapshotted.items() if w in self._assigned}
        self._watch.group.show(offsets)

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
            self._consumer = None

    def _own(self, offsets: Offsets) -> Offsets:
        return {where: end for where, end in offsets.items() if where[1] % READERS == self._index}

    def _follow_topics(self) -> None:
        for name, why in self._watch.gone.items():
            if name in self._at.ids:
                raise absent_topic(name, why)
        for name, topic in self._watch.topics.items():
            self._at.check_identity(name, topic)
            for partition in range(self._index, topic.partitions, READERS):
                where = (name, partition)
                wanted = self._stop_at is None or where in self._stop_at
                if wanted and where not in self._assigned:
                    self._at.ids[name] = topic.id
                    self._assign(where)

    def _assign(self, where: tuple[str, int]) -> None:
        if self._consumer is None:
            required = _REQUIRED | {"group.id": self._subscription.group, "error_cb": self._count}
            self._consumer = self._subscription.kafka.client(Consumer, required, _PREFERRED)
        if where in self._assigned:
            self._consumer.incremental_unassign([TopicPartition(*where)])
        offset = self._at.offsets.get(where, OFFSET_BEGINNING)
        self._consumer.incremental_assign([TopicPartition(*where, offset)])
        self._assigned.add(where)
        self._behind.add(where)

    def _take(self, topic: str, messages: Messages, counters: Counters) -> list[Records]:
        values, times = messages.values, messages.times.array()
        offsets, partitions = messages.offsets.array(), messages.partitions.array()
        keep = np.ones(len(values), np.bool_)
        for partition in np.flatnonzero(np.bincount(partitions)).tolist():
            where, here = (topic, partition), partitions == partition
            if self._stop_at is not None:
                keep[here & (offsets >= self._stop_at[where])] = False
            reached = int(offsets[here][-1]) + 1
            # Past the end last seen, a trickle is all that can be left, and it can wait its beat.
            if reached < (self._stop_at or self._watch.ends).get(where, 0):
                self._behind.add(where)
            else:
                self._behind.discard(where)
            self._advance(where, reached)
            self._report(where, int(np.count_nonzero(keep & here)), counters)
        streams = self._streams[topic]
        if not all(values):
            tombstones = keep & [value is None for value in values]
            for stream in streams:
                counters.count(stream, "ignored", int(np.count_nonzero(tombstones)), "a tombstone")
            keep &= ~tombstones
        if not keep.all():
            values = list(compress(values, keep))
            offsets, partitions, times = offsets[keep], partitions[keep], times[keep]
        return [Records(stream, topic, values, offsets, partitions, times) for stream in streams]

    def _advance(self, where: tuple[str, int], offset: int) -> None:
        if self._stop_at is not None and offset >= self._stop_at[where]:
            offset = self._stop_at[where]
            self._behind.discard(where)
        self._at.offsets[where] = max(offset, self._at.offsets.get(where, 0))

    def _report(self, where: tuple[str, int], records: int, counters: Counters) -> None:
        """Only news is reported, so that an idle store does not grow."""
        offset = self._at.offsets.get(where)
        if offset is None:
            return
        now = (offset, max(0, self._watch.ends.get(where, 0) - offset))
        if records or self._reported.get(where) != now:
            self._reported[where] = now
            for stream in self._streams[where[0]]:
                counters.read(Origin(stream, *where), records, *now)

    def _on_event(self, event: Any, counters: Counters) -> None:
        error, where = event.error(), (event.topic(), event.partition())
        if error.code() == KafkaError._PARTITION_EOF:
            # Offsets have gaps, after transaction markers and compaction.
            self._advance(where, event.offset())
            if self._at.offsets[where] <= event.offset():
                self._behind.discard(where)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._on_out_of_range(where, counters)
        elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise absent_topic(where[0], "may not be read by this user: an ACL denies it")
        elif error.fatal() or error.code() in _FATAL:
            raise BeliefwaxError(f"cannot read the topic {where[0]}: {error.str()}")
        else:
            self._count(error)

    def _on_out_of_range(self, where: tuple[str, int], counters: Counters) -> None:
        """The consumer has stopped on this partition, and stays silent until assigned again."""
        admin = self._watch.admin
        with suppress(Unreachable):  # assigning again repeats the error, and so this check
            topics = self._check_identities()
            if where[0] in topics:
                start, end = admin.starts(topics)[where], admin.ends(topics)[where]
                if lost := self._at.check_range(where, start, end, self._subscription.skip_expired):
                    warning = f"offsets of partition {where[1]} expired unread, and were skipped"
                    log.warning("%s: %s %s", where[0], f"{lost:,}", warning)
                    for stream in self._streams[where[0]]:
                        counters.count(stream, "warning", lost, warning)
                    self._at.offsets[where] = start
        self._assign(where)

    def _check_identities(self) -> dict[str, Topic]:
        if not self._watch.reachable:
            return {}
        topics = self._watch.admin.describe({name for name, _ in self._assigned}, timeout=1).topics
        for name, topic in topics.items():
            self._at.check_identity(name, topic)
        return topics

    def _count(self, error: KafkaError) -> None:
        self._watch.consumer_errors += 1
