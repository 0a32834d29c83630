"""Durable offsets, shown to lag tools. Nothing reads them back, so a failure is only a warning.

A consumer commits them. The admin client's `alter_consumer_group_offsets` aborts the process if
a broker comes back after the request has timed out (seen in librdkafka 2.16).
"""

import logging
import threading
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, TopicPartition

from beliefwax.connectors.kafka.admin import TIMEOUT, Offsets
from beliefwax.connectors.kafka.positions import Subscription

log = logging.getLogger(__name__)

_COMMIT_EVERY = 1.0


class Group:
    """Commits on a thread of its own, since a frozen broker holds a commit for minutes."""

    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription
        self._durable: Offsets = {}
        self._outcomes: list[KafkaError | None] = []
        self._is_failing = False
        self._closed = threading.Event()
        self._over = threading.Event()

    def show(self, offsets: Offsets) -> None:
        """Never waits. What cannot be committed now is tried again."""
        is_first, self._durable = not self._durable, self._durable | offsets
        if is_first and offsets:
            threading.Thread(target=self._keep_up, name="group", daemon=True).start()

    def close(self) -> None:
        """Let a commit that is under way land, so that it cannot undo a later one."""
        self._closed.set()
        if self._durable and not self._is_failing:
            self._over.wait(TIMEOUT + 1)

    def _keep_up(self) -> None:
        group = self._subscription.group
        required = {"group.id": group, "enable.auto.commit": False, "on_commit": self._on_commit}
        timeout = {"session.timeout.ms": int(TIMEOUT * 1000)}  # of a commit, for a dead broker
        shown: Offsets = {}
        with closing(self._subscription.kafka.client(Consumer, required, timeout)) as consumer:
            while not self._over.is_set():
                if (offsets := self._durable) != shown:
                    self._report(self._commit(consumer, offsets))
                    shown = {} if self._is_failing else offsets
                consumer.poll(0)  # or its log would pile up in a quiet outage
                if self._closed.wait(_COMMIT_EVERY):
                    self._over.set()

    def _commit(self, consumer: Consumer, offsets: Offsets) -> KafkaError | None:
        """An ACL's refusal comes as an event. The commit itself would only time out."""
        self._outcomes.clear()
        partitions = [TopicPartition(*where, offset) for where, offset in offsets.items()]
        consumer.commit(offsets=partitions, asynchronous=True)
        while not self._outcomes:
            if (event := consumer.poll(0.05)) is not None:
                return event.error()
        return self._outcomes[0]

    def _on_commit(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        self._outcomes.append(error or next(filter(None, (p.error for p in partitions)), None))

    def _report(self, failure: KafkaError | None) -> None:
        if failure is not None and not self._is_failing:
            group, why = self._subscription.group, self._subscription.kafka.redact(failure.str())
            log.warning("Lag tools will not see the group %s move: %s", group, why)
        self._is_failing = failure is not None
