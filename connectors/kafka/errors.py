"""What goes wrong with a topic, in the user's words."""

from confluent_kafka import KafkaError

from beliefwax.connectors.kafka.admin import Partition
from beliefwax.schemas.errors import BeliefwaxError

_START_OVER = "use another --store, or start over with --fresh, which moves this store aside"

_PASSING = {
    # The topic watch tells a deleted or recreated topic from a broker that is behind.
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.INCONSISTENT_TOPIC_ID,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.NETWORK_EXCEPTION,
}
_DAMAGED = "the log is damaged; have the partition restored from a sound replica or a backup"
_WAYS_OUT = {
    KafkaError._BAD_MSG: _DAMAGED,
    KafkaError._BAD_COMPRESSION: _DAMAGED,
    KafkaError.INVALID_MSG: _DAMAGED,
    KafkaError.MSG_SIZE_TOO_LARGE: "raise receive.message.max.bytes in --kafka-config",
}


class Diverged(BeliefwaxError):
    """The topic does not hold what the store has read."""

    @classmethod
    def at(cls, where: Partition, offset: int, end: int | None = None) -> "Diverged":
        found = "holds other records" if end is None else f"ends at offset {end:,}"
        return cls(
            f"{place(where)}: the log was truncated or replaced: this store has read to offset "
            f"{offset:,}, but the log {found}; {_START_OVER}"
        )

    @classmethod
    def recreated(cls, topic: str) -> "Diverged":
        return cls(
            f"the topic {topic} was recreated since this store read it, and the new records "
            f"would pile onto the old; {_START_OVER}"
        )


def place(where: Partition) -> str:
    return f"the topic {where[0]}, partition {where[1]}"


def absent_topic(name: str, why: str) -> BeliefwaxError:
    return BeliefwaxError(
        f"the topic {name} {why}; restore it or its ACL, or leave it out with --streams"
    )


def is_truncation(error: KafkaError) -> bool:
    """librdkafka gives a failed check of the leader epoch the code of an expired offset."""
    return KafkaError(KafkaError._LOG_TRUNCATION).str() in error.str()


def raise_if_lasting(error: KafkaError, where: Partition, offset: int | None) -> None:
    """librdkafka retries what it can in silence, so most errors that reach us would only recur."""
    if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        raise absent_topic(where[0], "may not be read by this user: an ACL denies it")
    if error.code() not in _PASSING:
        way_out = _WAYS_OUT.get(error.code(), "see the broker's log for the cause")
        at = "" if offset is None else f", at offset {offset:,}"
        raise BeliefwaxError(
            f"cannot read {place(where)}{at}: {error.str()} ({error.name()}); "
            f"{way_out}, then run again: nothing was skipped"
        )
