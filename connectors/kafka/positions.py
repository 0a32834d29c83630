"""Where a store stands in each topic, and when it must not go on from there."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypedDict

from beliefwax.connectors.kafka.admin import Admin, Offsets, Topic
from beliefwax.connectors.kafka.framing import RegistrySettings
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError

_START_OVER = "start over with --fresh, or use another --store"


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


@dataclass
class Positions:
    ids: dict[str, str] = field(default_factory=dict)
    offsets: Offsets = field(default_factory=dict)

    @classmethod
    def of(cls, states: Iterable[ReaderState | None]) -> "Positions":
        merged = cls()
        for state in filter(None, states):
            merged.ids |= state["ids"]
            merged.offsets |= state["offsets"]
        return merged

    def check_identity(self, name: str, topic: Topic) -> None:
        """A consumer of a recreated topic would skip or stall in silence."""
        if self.ids.get(name, topic.id) != topic.id:
            raise BeliefwaxError(
                f"the topic {name} was recreated since this store read it, and the new records "
                f"would pile onto the old; {_START_OVER}"
            )

    def check_range(self, where: tuple[str, int], start: int, end: int, skip: bool) -> int:
        """How many offsets retention has removed unread. Refuses that, unless told to `skip`."""
        offset = self.offsets.get(where, start)
        place = f"the topic {where[0]}, partition {where[1]}"
        if offset > end:
            raise BeliefwaxError(
                f"{place} ends at offset {end:,}, but this store has read to {offset:,}: "
                f"the log was truncated; {_START_OVER}"
            )
        if offset < start and not skip:
            raise BeliefwaxError(
                f"{place}: up to {start - offset:,} records expired before they were read "
                f"(offsets {offset:,} to {start - 1:,}); go on without them with --skip-expired"
            )
        return max(0, start - offset)


def survey(subscription: Subscription, saved: Positions) -> Offsets:
    """The end of each partition to read. Refuses whatever would make the run wrong."""
    if not subscription.topics():
        raise BeliefwaxError("--streams names none of the map's streams")
    admin = Admin(subscription.kafka)
    listing = admin.describe(subscription.topics())
    needed: Collection[str] = subscription.topics() if subscription.is_named else saved.ids
    for name, why in listing.absent.items():
        if name in needed:
            raise absent_topic(name, why)
    if not listing.topics:
        raise BeliefwaxError(
            f"none of the topics {', '.join(listing.absent)} can be seen at "
            f"{subscription.kafka.address}: each {next(iter(listing.absent.values()))}; check "
            "--topic-prefix, or make them with `beliefwax send --create-topics`"
        )
    for name, topic in listing.topics.items():
        saved.check_identity(name, topic)
    starts, ends = admin.starts(listing.topics), admin.ends(listing.topics)
    for where, end in ends.items():
        saved.check_range(where, starts[where], end, subscription.skip_expired)
    return ends


def absent_topic(name: str, why: str) -> BeliefwaxError:
    return BeliefwaxError(
        f"the topic {name} {why}; restore it or its ACL, or leave it out with --streams"
    )
