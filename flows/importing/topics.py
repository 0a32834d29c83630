"""Kafka as the destination of an import."""

import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from beliefwax.connectors.kafka.admin import TIMEOUT, Admin
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.flows.importing.index import STREAMS, Index, Record
from beliefwax.producer.delivery import Delivery
from beliefwax.producer.importers.notes import digest

log = logging.getLogger(__name__)

_SENDING = "sending"

_Ends = dict[int, int]
"""By partition."""


class Topics:
    def __init__(self, settings: KafkaSettings, create_partitions: int | None) -> None:
        self._settings, self._admin = settings, Admin(settings)
        self._delivery = Delivery(settings, create_partitions)
        topics = self._delivery.topics(STREAMS)
        # Named after the topics' ids: any address finds it, and topics made anew get everything.
        ids = " ".join(topic.id for topic in self._admin.describe(topics.values()).topics.values())
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        self.index_file = state / "beliefwax" / f"import-{digest(ids) % 2**64:016x}.sqlite3"

    def empty(self) -> None:
        """A topic keeps what it has."""

    def take(self, stream: str, records: Sequence[Record], index: Index) -> None:
        """The index holds the topic's ends while records are in flight, to look for them there."""
        topic = self._settings.topic(stream)
        offsets = self._admin.ends(self._admin.describe([topic]).topics)
        ends = {partition: end for (_, partition), end in offsets.items()}
        (earlier,) = index.notes.get(_SENDING, _Ends) or [{}]
        if earlier:
            records = self._missing(topic, records, earlier, ends)
        else:
            index.notes.put(_SENDING, "", ends)
            index.commit()
        for key, value in records:
            self._delivery.send(topic, value, key)
        self._delivery.flush()
        index.notes.put(_SENDING, "", {})  # committed as the records leave the outbox

    def _missing(
        self, topic: str, records: Sequence[Record], starts: _Ends, ends: _Ends
    ) -> list[Record]:
        missing = {record.value: record for record in records}
        unread = {partition for partition, end in ends.items() if end > starts.get(partition, 0)}
        if not unread:
            return list(records)
        required = {"enable.auto.commit": False, "enable.partition.eof": True}
        preferred = {"group.id": "beliefwax", "auto.offset.reset": "earliest"}
        consumer = self._settings.client(Consumer, required, preferred)
        consumer.assign([TopicPartition(topic, p, starts.get(p, OFFSET_BEGINNING)) for p in unread])
        heard = time.monotonic()
        while unread and missing and time.monotonic() - heard < 2 * TIMEOUT:
            for message in consumer.consume(1000, 0.2):
                if (error := message.error()) is None:
                    missing.pop(message.value() or b"", None)
                    heard = time.monotonic()
                elif error.code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition() or 0)
        consumer.close()
        if unread and missing:
            log.warning(
                "Cannot read %s to see what an interrupted import had sent, so up to %s records "
                "go twice; the flow drops such repeats",
                topic,
                f"{len(missing):,}",
            )
        return list(missing.values())
