"""A consumer that goes on from a position only if the log before it is the one that was read.

A log can lose its tail and grow back, so an offset alone proves nothing. librdkafka compares
leader epochs when a leader changes, but not reliably on an assignment, and a cluster that is
restored from a backup uses its epochs again. So the last record read is fetched once more.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from xxhash import xxh3_64_intdigest

from beliefwax.connectors.kafka.admin import Partition
from beliefwax.connectors.kafka.errors import Diverged, is_truncation
from beliefwax.connectors.kafka.settings import KafkaSettings

_REQUIRED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
}
_PREFERRED = {
    "check.crcs": True,
    "queued.max.messages.kbytes": 4096,  # as fast as the default of 64 MB
    "fetch.max.bytes": 1024 * 1024,
    "fetch.queue.backoff.ms": 10,  # the default idles for a second when that queue is full
    "fetch.min.bytes": 64 * 1024,
    "session.timeout.ms": 6000,  # how long `close` may wait for a broker that is down
}
_NO_EPOCH = -1


class LastRecord(NamedTuple):
    offset: int
    leader_epoch: int
    digest: int
    """Of its timestamp and value."""

    @classmethod
    def of(cls, message: Any) -> "LastRecord":
        epoch = message.leader_epoch()
        digest = xxh3_64_intdigest(message.value() or b"", seed=message.timestamp()[1] % 2**64)
        return cls(message.offset(), _NO_EPOCH if epoch is None else epoch, digest)


class Fetcher:
    def __init__(
        self,
        kafka: KafkaSettings,
        group: str,
        on_error: Callable[[], None] = lambda: None,
        wait_ms: int = 250,
    ) -> None:
        """A broker may hold a fetch for `wait_ms`, to fill it."""
        self.assigned: set[Partition] = set()
        self.is_cut_off = False
        """It lost the whole cluster, which may come back with other logs. It gives no more."""
        self.has_large_messages = False
        self._count_error = on_error
        self._has_fetched = False
        self._to_compare: dict[Partition, LastRecord] = {}
        self._resuming_at: dict[Partition, int] = {}
        self._damaged: set[Partition] = set()
        self._put_back: list[Any] = []
        required = _REQUIRED | {"group.id": group, "error_cb": self._on_error}
        self._consumer = kafka.client(
            Consumer, required, _PREFERRED | {"fetch.wait.max.ms": wait_ms}
        )

    @property
    def is_checking(self) -> bool:
        """Whether some partition has yet to show that its log still holds what was read."""
        return bool(self._resuming_at)

    def assign(self, where: Partition, offset: int | None, last: LastRecord | None) -> None:
        """Start, or start again, at `offset`. With no `last` record, nothing can be checked."""
        if where in self.assigned:
            self._consumer.incremental_unassign([TopicPartition(*where)])
        self._put_back = [m for m in self._put_back if (m.topic(), m.partition()) != where]
        self._to_compare.pop(where, None)
        self._resuming_at.pop(where, None)
        if offset is None:
            offset = OFFSET_BEGINNING
        elif last is not None and where not in self._damaged:
            self._to_compare[where], self._resuming_at[where], offset = last, offset, last.offset
        self._consumer.incremental_assign([TopicPartition(*where, offset)])
        self.assigned.add(where)

    def fetch(self, count: int, wait: float) -> list[Message]:
        """New records, ends of partitions, and errors. Raises `Diverged`."""
        if self._put_back:
            fetched, self._put_back = self._put_back, []
            return fetched
        if self.has_large_messages:  # `count` of them would never come, so waiting would be idling
            fetched = self._consumer.consume(count, 0) or self._consumer.consume(1, wait)
        else:
            fetched = self._consumer.consume(count, wait)
        self._has_fetched = self._has_fetched or bool(fetched)
        if self.is_checking and not self.is_cut_off:
            outdated: set[Partition] = set()
            fetched = [message for message in fetched if self._is_news(message, outdated)]
        return [] if self.is_cut_off else fetched

    def put_back(self, messages: list[Message]) -> None:
        """The last ones of a fetch, for the next to give again."""
        self._put_back = messages

    def close(self) -> None:
        self._consumer.close()

    def _is_news(self, message: Any, outdated: set[Partition]) -> bool:
        where, error = (message.topic(), message.partition()), message.error()
        if where in outdated:
            return False
        if where not in self._resuming_at:
            return True
        if error and error.code() == KafkaError._BAD_MSG and where in self._to_compare:
            self._damaged.add(where)  # since it was read, which need not stop us
            self.assign(where, self._resuming_at[where], None)
            outdated.add(where)
            return False
        if error and error.code() != KafkaError._PARTITION_EOF:
            if is_truncation(error):
                raise Diverged.at(where, self._resuming_at[where])
            return True
        last = self._to_compare.pop(where, None)
        if last is None:
            offset = self._resuming_at.pop(where)
            if not error and message.offset() < offset:  # there was no record here before
                raise Diverged.at(where, offset)
            return True
        if error or message.offset() > last.offset:
            self._check_epoch(where, last)
            outdated.add(where)
        elif LastRecord.of(message) != last:
            raise Diverged.at(where, self._resuming_at[where])
        return False

    def _check_epoch(self, where: Partition, last: LastRecord) -> None:
        """For a record that compaction may have taken. A seek asks where its epoch ended."""
        after = TopicPartition(*where, last.offset + 1, leader_epoch=last.leader_epoch)
        try:
            self._consumer.seek(after)
        except KafkaException:  # an error has stopped the partition meanwhile
            self.is_cut_off = True

    def _on_error(self, error: KafkaError) -> None:
        self._count_error()
        # Before the first fetch this is usual: `localhost` may be tried on IPv6 first.
        if error.code() == KafkaError._ALL_BROKERS_DOWN and self._has_fetched:
            self.is_cut_off = True
