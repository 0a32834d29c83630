"""The Kafka source with no dataflow around it."""

from collections import defaultdict

import pyarrow as pa

from beliefwax.connectors.kafka.positions import Positions, Subscription
from beliefwax.connectors.kafka.reader import KafkaReader
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.connectors.kafka.survey import survey
from beliefwax.connectors.kafka.watch import TopicWatch
from beliefwax.schemas.decoding.batches import decode
from beliefwax.schemas.messages import Counters
from tests.support import wait_for


def subscription(address, prefix="", properties=None, **options):
    return Subscription(KafkaSettings(address, prefix, properties or {}), **options)


class Reading:
    """Reader 0, which has partition 0 of every topic. `polls` holds what it has given."""

    def __init__(self, subscribed, saved=None):
        ends = survey(subscribed, Positions.of([saved])) if subscribed.until_caught_up else None
        self.watch = TopicWatch(subscribed)
        self.reader = KafkaReader(0, self.watch, ends, saved)
        self.counters = Counters()
        self.polls = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reader.close()
        self.watch.close()

    def until(self, condition):
        def polled():
            self.polls += self.reader.poll(self.counters, defaultdict(lambda: 1000))
            return condition()

        wait_for(polled, timeout=60)
        return self

    def take(self, count):
        return self.until(lambda: sum(map(len, self.polls)) >= count)

    def positions(self):
        return Positions.of([self.reader.snapshot()])

    def events(self):
        return pa.concat_batches([decode(poll).events for poll in self.polls]).to_pylist()

    def ticks(self):
        return [event["tick"] for event in self.events()]

    def dead_letters(self):
        """The reason and the kept bytes of each."""
        return [
            (reason, poll.original(index))
            for poll in self.polls
            for index, reason in sorted(decode(poll).refused.items())
        ]
