"""The topics, held against a store's positions before a run changes anything."""

import logging
import time
from collections.abc import Mapping
from contextlib import closing

from beliefwax.connectors.kafka.admin import TIMEOUT, Admin, Offsets, Topic
from beliefwax.connectors.kafka.errors import Diverged, absent_topic
from beliefwax.connectors.kafka.fetching import Fetcher
from beliefwax.connectors.kafka.positions import Positions, Subscription
from beliefwax.connectors.partitions import PARTITIONS
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.wording import counted

log = logging.getLogger(__name__)


def survey(subscription: Subscription, saved: Positions, *, create: bool = False) -> Offsets:
    """The end of each partition to read. Refuses whatever would make the run wrong.

    With `create`, it makes the topics without which the run could not start.
    """
    if not subscription.topics():
        raise BeliefwaxError("--streams names none of the map's streams")
    admin = Admin(subscription.kafka)
    topics = _topics(admin, subscription, saved, create=create)
    for name, topic in topics.items():
        saved.check_identity(name, topic)
    starts, ends = admin.starts(topics), admin.ends(topics)
    for where, end in ends.items():
        saved.check_range(where, starts[where], end, subscription.skip_expired)
    _check_last_records(subscription, saved, starts)
    for name in topics:
        new = (start for at, start in starts.items() if at[0] == name and at not in saved.offsets)
        if gone := sum(new):
            log.warning(
                "The topic %s no longer starts at offset 0: up to %s expired before this store "
                "first read it, and its results lack them.",
                name,
                counted(gone, "record"),
            )
    return ends


def why_not_replayable(subscription: Subscription | None, saved: Positions) -> str | None:
    """What may keep a new run from reading again all that a store has read, if anything."""
    offsets = {where: offset for where, offset in saved.offsets.items() if offset}
    if not offsets:
        return None
    names = sorted({name for name, _ in offsets})
    if subscription is None:
        return f"it has read the topic {names[0]}, which this run does not"
    admin = Admin(subscription.kafka)
    topics, absent = admin.describe(names)
    for name, why in absent.items():
        return f"the topic {name} {why}"
    starts, ends = admin.starts(topics), admin.ends(topics)
    for where in offsets:
        if starts.get(where):
            return f"the topic {where[0]} no longer starts at offset 0"
    for name in admin.maybe_compacted(names):
        return f"compaction may have removed records from the topic {name}"
    try:
        for where in offsets:
            saved.check_identity(where[0], topics[where[0]])
            saved.check_range(where, 0, ends.get(where, 0), skip=False)
        if offsets.keys() <= saved.last.keys() and _check_last_records(subscription, saved, starts):
            return None
    except Diverged:
        return "a topic that it has read was recreated or truncated"
    return "its topics may no longer hold what it has read"


def _topics(
    admin: Admin, subscription: Subscription, saved: Positions, *, create: bool
) -> Mapping[str, Topic]:
    topics, absent = admin.describe(subscription.topics())
    for name in sorted(absent.keys() & saved.ids):
        raise absent_topic(name, absent[name])
    if not absent or (topics and not subscription.is_named):
        return topics
    if create:
        admin.create_inputs(absent, PARTITIONS)
        return _topics(admin, subscription, saved, create=False)
    name, why = next(iter(absent.items()))
    if subscription.is_named:
        raise BeliefwaxError(
            f"the topic {name} {why}; check its name, make it with --create-topics, "
            "or leave it out with --streams"
        )
    raise BeliefwaxError(
        f"none of the topics {', '.join(absent)} can be seen at {subscription.kafka.address}: "
        f"each {why}; check --topic-prefix, or make them with --create-topics"
    )


def _check_last_records(subscription: Subscription, saved: Positions, starts: Offsets) -> bool:
    """Raises `Diverged`. False if the check was cut short; a reader makes it again in any case."""
    last = {where: saved.last_record(where, start) for where, start in starts.items()}
    if not any(last.values()):
        return True
    with closing(Fetcher(subscription.kafka, subscription.group, wait_ms=10)) as fetcher:
        for where in filter(last.get, last):
            fetcher.assign(where, saved.offsets[where], last[where])
        deadline = time.monotonic() + TIMEOUT
        while fetcher.is_checking and time.monotonic() < deadline:
            fetcher.fetch(1000, 0.01)
        return not fetcher.is_checking
