"""What a run reads, and where a store stands in it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from beliefwax.connectors.kafka.admin import NO_TOPIC_ID, Offsets, Partition, Topic
from beliefwax.connectors.kafka.errors import Diverged, place
from beliefwax.connectors.kafka.fetching import LastRecord
from beliefwax.connectors.kafka.registry_client import RegistrySettings
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError


@dataclass(frozen=True)
class Subscription:
    kafka: KafkaSettings
    streams: tuple[str, ...] = ()
    """Empty for every stream whose topic can be seen."""
    group: str = "beliefwax"
    until_caught_up: bool = False
    skip_expired: bool = False
    registry: RegistrySettings | None = None
    mapped: Mapping[str, str] = field(default_factory=dict)
    """Under a map, the topic that feeds each of its streams. No other topic is read."""

    @property
    def is_named(self) -> bool:
        """Whether the user chose the topics, so that each must exist."""
        return bool(self.streams or self.mapped)

    def topics(self) -> dict[str, list[str]]:
        """The streams that each topic feeds."""
        topics: dict[str, list[str]] = {}
        for stream, topic in (self.mapped or {s: self.kafka.topic(s) for s in STREAMS}).items():
            if not self.streams or stream in self.streams:
                topics.setdefault(topic, []).append(stream)
        return topics


class ReaderState(TypedDict):
    ids: dict[str, str]
    offsets: Offsets
    last: NotRequired[dict[Partition, tuple[int, int, int]]]
    """Format 1 has none."""


@dataclass
class Positions:
    ids: dict[str, str] = field(default_factory=dict)
    offsets: Offsets = field(default_factory=dict)
    last: dict[Partition, LastRecord] = field(default_factory=dict)

    @classmethod
    def of(cls, states: Iterable[ReaderState | None]) -> "Positions":
        merged = cls()
        for state in filter(None, states):
            merged.ids |= state["ids"]
            merged.offsets |= state["offsets"]
            merged.last |= {at: LastRecord(*last) for at, last in state.get("last", {}).items()}
        return merged

    def state(self) -> ReaderState:
        last = {where: (at.offset, at.leader_epoch, at.digest) for where, at in self.last.items()}
        return {"ids": dict(self.ids), "offsets": dict(self.offsets), "last": last}

    def check_identity(self, name: str, topic: Topic) -> None:
        """A consumer of a recreated topic would skip or stall in silence."""
        if len({self.ids.get(name, NO_TOPIC_ID), topic.id} - {NO_TOPIC_ID}) > 1:
            raise Diverged.recreated(name)

    def check_range(self, where: Partition, start: int, end: int, skip: bool) -> int:
        """How many offsets retention has removed unread. Refuses that, unless told to `skip`."""
        offset = self.offsets.get(where, start)
        if offset > end:
            raise Diverged.at(where, offset, end)
        if offset < start and not skip:
            raise BeliefwaxError(
                f"{place(where)}: up to {start - offset:,} records expired before they were read "
                f"(offsets {offset:,} to {start - 1:,}); go on without them with --skip-expired"
            )
        return max(0, start - offset)

    def last_record(self, where: Partition, start: int) -> LastRecord | None:
        """The last record read, unless the log begins after it."""
        last = self.last.get(where)
        return last if last is not None and last.offset >= start else None
