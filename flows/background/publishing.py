"""Changed beliefs, sent to a compacted topic.

A Bytewax sink to Kafka would be outside the commit, and could lose or invent rows. So this reads
published rows, and moves its cursor only after Kafka's acknowledgement: at least once.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
import polars as pl

from beliefwax.analytics.results.places import latest_beliefs
from beliefwax.analytics.store import Store, open_ledgers
from beliefwax.connectors.kafka.admin import Admin
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.connectors.partitions import PARTITIONS
from beliefwax.connectors.store.durable import replacing
from beliefwax.connectors.store.folder import Mark, StoreFolder
from beliefwax.flows.process.gauges import Gauges
from beliefwax.producer.delivery import Delivery
from beliefwax.schemas.errors import BeliefwaxError


class _Cursor(msgspec.Struct):
    store_id: str
    topic_id: str
    mark: Mark


class _Outbox:
    def __init__(self, kafka: KafkaSettings, topic: str) -> None:
        self._kafka = kafka
        self._topic = topic
        self._delivery: Delivery | None = None

    def send(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Return once Kafka has every message. A delivery that fails is not used again."""
        # Agents read these topics, in any language. KafkaJS has no codec but gzip built in.
        delivery = self._delivery or Delivery(self._kafka, compression="gzip")
        self._delivery = None
        for key, value in messages:
            delivery.send(self._topic, value, key)
        delivery.flush()
        self._delivery = delivery


class BeliefPublisher:
    every = 0.25

    def __init__(self, folder: StoreFolder, kafka: KafkaSettings, *, create: bool) -> None:
        """Refuses a topic that is missing, unless told to `create` it."""
        self._folder = folder
        self._cursor_file = folder.cache / "published.json"
        self._topic = kafka.topic("beliefs")
        self._admin = Admin(kafka)
        self._outbox = _Outbox(kafka, self._topic)
        self.send_alerts = _Outbox(kafka, kafka.topic("alerts")).send
        self._sent_at_checkpoint = 0.0
        if create:
            self._admin.create([self._topic], PARTITIONS, **{"cleanup.policy": "compact"})
            self._admin.create([kafka.topic("alerts")], PARTITIONS)
        self._topic_id()

    def poll(self, gauges: Gauges) -> None:
        if gauges.started and gauges.checkpoint_at != self._sent_at_checkpoint:
            self.finish()
            self._sent_at_checkpoint = gauges.checkpoint_at

    def finish(self) -> None:
        with open_ledgers(Store(self._folder.path)) as ledgers:
            aggregate = latest_beliefs(ledgers)
            now = _Cursor(ledgers.manifest.id, self._topic_id(), ledgers.mark(aggregate.ledger))
            sent = self._sent_mark(now)
            if sent == now.mark:
                return
            changed = ledgers.changed(aggregate, sent)
            # A belief gains well under a million episodes a second, so this grows past --fresh too.
            version = pl.col("episodes") + ledgers.manifest.created_ms * 1000
            beliefs = changed.drop("seq").with_columns(version=version).collect(engine="streaming")
        self._outbox.send(_messages(beliefs))
        with replacing(self._cursor_file) as scratch:
            scratch.write_bytes(msgspec.json.encode(now))

    def _sent_mark(self, now: _Cursor) -> Mark:
        """With a new topic, or no cursor, everything is sent again."""
        with suppress(FileNotFoundError, msgspec.DecodeError):
            saved = msgspec.json.decode(self._cursor_file.read_bytes(), type=_Cursor)
            if (saved.store_id, saved.topic_id) == (now.store_id, now.topic_id):
                return saved.mark
        return {}

    def _topic_id(self) -> str:
        listing = self._admin.describe([self._topic])
        if listing.absent:
            raise BeliefwaxError(
                f"cannot publish: the topic {self._topic} {listing.absent[self._topic]}; "
                "make it, compacted, or add --create-topics"
            )
        return listing.topics[self._topic].id


def _messages(beliefs: pl.DataFrame) -> Iterator[tuple[str, bytes]]:
    for part in beliefs.iter_slices():
        yield from part.select(
            key=pl.struct("agent", "place").struct.json_encode(),
            value=pl.struct(pl.all()).struct.json_encode().cast(pl.Binary),
        ).iter_rows()
