"""One process's view of the cluster, kept fresh by a thread.

New partitions, a recreated topic and a frozen broker give a consumer no event, so we ask.
"""

import logging
import threading
from collections import Counter

from beliefwax.connectors.kafka.admin import Admin, Offsets, Topic, Unreachable
from beliefwax.connectors.kafka.group import Group
from beliefwax.connectors.kafka.positions import Subscription
from beliefwax.connectors.kafka.registry import Registry

log = logging.getLogger(__name__)

_PROBE_EVERY = 1.0
_PROBES_TO_BE_GONE = 3  # a broker that has just started may not know every topic yet


class TopicWatch:
    def __init__(self, subscription: Subscription) -> None:
        self.subscription = subscription
        self.admin = Admin(subscription.kafka)
        self.group = Group(subscription)
        self.registry = Registry(subscription.registry) if subscription.registry else None
        self.topics: dict[str, Topic] = {}
        self.starts: Offsets = {}
        """As they were when the count of partitions last changed."""
        self.ends: Offsets = {}
        self.gone: dict[str, str] = {}
        self.reachable = True
        self.probes = 0
        """Counts the answers, so that a reader can tell when there is news."""
        self._consumer_errors = 0
        self._failed_probes = 0
        self._absences: Counter[str] = Counter()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="topic-watch", daemon=True).start()

    @property
    def errors(self) -> int:
        return self.admin.errors + self._consumer_errors + self._failed_probes

    def count_error(self) -> None:
        self._consumer_errors += 1

    def close(self) -> None:
        self._closed.set()
        self.group.close()

    def _watch(self) -> None:
        while True:
            try:
                self._probe()
            except Unreachable as error:
                self._failed_probes += 1
                if self.reachable:
                    log.warning("%s. Still trying.", error)
                self.reachable = False
            else:
                if not self.reachable:
                    log.info("Kafka is answering again")
                self.reachable = True
            if self._closed.wait(_PROBE_EVERY):
                return

    def _probe(self) -> None:
        topics, absent = self.admin.describe(self.subscription.topics())
        self._absences = Counter({name: self._absences[name] + 1 for name in absent})
        self.gone = {n: why for n, why in absent.items() if self._absences[n] >= _PROBES_TO_BE_GONE}
        try:
            if len(self.starts) != sum(topic.partitions for topic in topics.values()):
                self.starts = self.admin.starts(topics)
            self.ends = self.admin.ends(topics)
        finally:  # one partition with no leader must not hide the others
            self.topics = topics
            self.probes += 1
