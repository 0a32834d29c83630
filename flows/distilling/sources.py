"""Where exchanges come from: files and pipes, or a topic."""

import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, cast

from confluent_kafka import Consumer, KafkaError, TopicPartition

from beliefwax.connectors.files.formats import is_readable, read_chunks
from beliefwax.connectors.files.formats.chunks import STDIN, InputFile
from beliefwax.connectors.files.formats.headers import UnknownColumns
from beliefwax.connectors.files.rotation import written_order
from beliefwax.connectors.kafka.admin import Admin, Topic, Unreachable
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.flows.distilling.journal import Offsets
from beliefwax.schemas.errors import BeliefwaxError

log = logging.getLogger(__name__)

_NEEDS = frozenset(("prompt", "response"))
_POLL_RECORDS = 200
_LIST_EVERY = 10.0
_CONSUMER = {
    "group.id": "beliefwax",
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",  # the journal knows what it has seen
    "isolation.level": "read_committed",
}


class Read(NamedTuple):
    place: str
    record: bytes
    refusal: str | None = None
    ms: int | None = None
    """Kafka's timestamp."""


def find_files(arguments: Sequence[str]) -> list[Path]:
    """A folder stands for the files in it, in the order in which they were written."""
    files = []
    for argument in arguments:
        path = STDIN if argument == "-" else Path(argument).expanduser()
        if not (argument and path.exists()):
            raise BeliefwaxError(f"`{argument}`: no such file or folder; check the path")
        if not path.is_dir():
            files.append(path)
        elif own := [f for f in path.glob("[!.]*") if f.is_file() and is_readable(f)]:
            files += sorted(own, key=written_order)
        else:
            raise BeliefwaxError(f"{path}: no JSON Lines or other data files in this folder")
    return files


def read_file(path: Path, needs: frozenset[str] = _NEEDS) -> Iterator[list[Read]]:
    name = InputFile(path, None)
    try:
        for chunk in read_chunks(path, needs=needs):
            yield [
                Read(f"{name}:{line}", chunk.original(index), chunk.refused.get(index))
                for index, line in enumerate(chunk.lines)
            ]
    except UnknownColumns as error:
        spelt = {each.strip().lower(): each.strip() for each in error.header}
        if needs != _NEEDS or not spelt.keys() >= _NEEDS or path == STDIN:
            columns = "`prompt` and `response`"
            raise name.error(f"exchanges need the columns {columns}; add or rename them") from None
        yield from read_file(path, frozenset(spelt[each] for each in _NEEDS))


def read_topic(
    kafka: KafkaSettings, name: str, offsets: Offsets, *, until_caught_up: bool
) -> Iterator[tuple[list[Read], Offsets]]:
    """Each poll's records, perhaps none, with the offsets that follow them."""
    admin, consumer = Admin(kafka), kafka.client(Consumer, _CONSUMER)
    assigned, offsets = Topic("", 0), dict(offsets)
    ends: dict[int, int] = {}
    list_at = 0.0
    try:
        while ends or not (until_caught_up and assigned.id):
            if time.monotonic() > list_at:
                try:
                    if (listed := _listed(admin, name)) != assigned:  # made anew, or grown
                        ends, assigned = _assign(admin, consumer, name, listed, offsets), listed
                except Unreachable as outage:
                    if until_caught_up or not assigned.id:
                        raise
                    log.warning("%s", outage)
                list_at = time.monotonic() + _LIST_EVERY
            reads, moved = [], {}
            for message in consumer.consume(_POLL_RECORDS, 0.2):
                partition, offset = cast(tuple[int, int], (message.partition(), message.offset()))
                error = message.error()
                if error is not None and error.code() != KafkaError._PARTITION_EOF:
                    raise BeliefwaxError(f"the topic {name}: {kafka.redact(error.str())}")
                moved[assigned.id, partition] = following = offset + (error is None)
                if following >= ends.get(partition, 0):
                    ends.pop(partition, None)
                if error is None and (value := message.value()) is not None:
                    place = f"{name}, partition {partition}, offset {offset}"
                    reads.append(Read(place, value, ms=message.timestamp()[1]))
            offsets |= moved
            yield reads, moved
    finally:
        consumer.close()


def _listed(admin: Admin, name: str) -> Topic:
    listing = admin.describe([name])
    for why in listing.absent.values():
        raise BeliefwaxError(
            f"the topic {name} {why}; name another with --topic, or give --create-topics"
        )
    return listing.topics[name]


def _assign(
    admin: Admin, consumer: Consumer, name: str, topic: Topic, offsets: Offsets
) -> dict[int, int]:
    """Gives each partition's end."""
    topics, partitions = {name: topic}, []
    for (_, partition), start in admin.starts(topics).items():
        offset = offsets.get((topic.id, partition), start)
        if offset < start:
            log.warning(
                "%s, partition %d: up to %s exchanges expired before they were read",
                *(name, partition, f"{start - offset:,}"),
            )
        partitions.append(TopicPartition(name, partition, max(offset, start)))
    consumer.assign(partitions)
    return {partition: end for (_, partition), end in admin.ends(topics).items()}
