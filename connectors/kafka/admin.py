"""Questions to the cluster about topics and offsets. Every call has a timeout."""

import time
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES
from beliefwax.schemas.errors import BeliefwaxError

TIMEOUT = 5.0

NO_TOPIC_ID = "A" * 22
"""What a broker with no topic ids, such as Kafka before 2.8, gives for every topic."""
MAX_MESSAGE_BYTES = 2 * MAX_RECORD_BYTES + 1024  # the largest record, with a key as long

Partition = tuple[str, int]
"""A topic's name, and a partition's number."""
Offsets = dict[Partition, int]

_ABSENT = {
    KafkaError.UNKNOWN_TOPIC_OR_PART: "does not exist",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "is denied to this user by an ACL, or does not exist",
    KafkaError.TOPIC_EXCEPTION: "is not a valid topic name",
}
_REJECTED = (KafkaError._AUTHENTICATION, KafkaError._SSL)


class Unreachable(BeliefwaxError):
    """The cluster did not answer."""


class Topic(NamedTuple):
    id: str
    partitions: int


class Listing(NamedTuple):
    topics: dict[str, Topic]
    absent: dict[str, str]
    """Why each of the other topics asked about cannot be read."""


class Admin:
    def __init__(self, settings: KafkaSettings) -> None:
        self.errors = 0
        self._settings = settings
        self._cause: KafkaError | None = None
        self._client = settings.client(AdminClient, {"error_cb": self._on_error})

    def describe(self, names: Collection[str], timeout: float = TIMEOUT) -> Listing:
        listing = Listing({}, {})
        asked = self._client.describe_topics(TopicCollection(list(names)), request_timeout=timeout)
        for name, future in asked.items():
            try:
                found = self._wait(future, timeout)
            except KafkaException as error:
                code = error.args[0].code()
                if code in _ABSENT:
                    listing.absent[name] = _ABSENT[code]
                elif code == KafkaError._BAD_MSG and len(names) > 1:
                    # librdkafka 2.16 cannot parse Kafka 2.7's answer about several absent topics.
                    alone = self.describe([name], timeout)
                    listing.topics.update(alone.topics)
                    listing.absent.update(alone.absent)
                else:
                    raise self._unreachable(error) from None
            else:
                listing.topics[name] = Topic(str(found.topic_id), len(found.partitions))
        self._cause = None
        return listing

    def starts(self, topics: Mapping[str, Topic]) -> Offsets:
        return self._offsets(topics, OffsetSpec.earliest())

    def ends(self, topics: Mapping[str, Topic]) -> Offsets:
        """The last stable offsets: an open transaction keeps the high watermark out of reach."""
        return self._offsets(topics, OffsetSpec.latest())

    def maybe_compacted(self, names: Iterable[str]) -> list[str]:
        """Those that are compacted, or whose settings an ACL hides."""
        return [n for n in names if "compact" in self.config(n).get("cleanup.policy", "compact")]

    def config(self, name: str) -> dict[str, str]:
        """A topic's settings; none if an ACL hides them."""
        [future] = self._client.describe_configs(
            [ConfigResource(ConfigResource.Type.TOPIC, name)]
        ).values()
        try:
            return {key: entry.value for key, entry in self._wait(future).items()}
        except KafkaException:
            return {}

    def create_inputs(self, names: Iterable[str], partitions: int) -> None:
        """Create topics that take any record that the flow does."""
        self.create(names, partitions, **{"max.message.bytes": str(MAX_MESSAGE_BYTES)})

    def create(self, names: Iterable[str], partitions: int, **config: str) -> None:
        """Create the topics that do not exist, and wait until they do."""
        missing = list(self.describe(list(names)).absent)
        if not missing:
            return
        topics = [NewTopic(name, partitions, config=config) for name in missing]
        for name, future in self._client.create_topics(topics, request_timeout=30).items():
            try:
                self._wait(future, 30)
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise BeliefwaxError(
                        f"cannot create the topic {name}: {error.args[0].str()}; "
                        "have the cluster's owner create it"
                    ) from None
        deadline = time.monotonic() + TIMEOUT
        while self.describe(missing).absent and time.monotonic() < deadline:
            time.sleep(0.05)

    def _offsets(self, topics: Mapping[str, Topic], which: OffsetSpec) -> Offsets:
        wanted = {
            TopicPartition(name, partition): which
            for name, topic in topics.items()
            for partition in range(topic.partitions)
        }
        deadline = time.monotonic() + TIMEOUT
        while wanted:
            asked = self._client.list_offsets(
                wanted, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=TIMEOUT
            )
            try:
                return {(p.topic, p.partition): self._wait(f).offset for p, f in asked.items()}
            except KafkaException as error:  # a new partition has no leader for a moment
                if time.monotonic() > deadline:
                    raise self._unreachable(error) from None
                time.sleep(0.1)
        return {}

    def _wait(self, future: Future[Any], timeout: float = TIMEOUT) -> Any:
        """A bad password looks like a timeout; only `poll` hands over the true cause."""
        deadline = time.monotonic() + timeout + 1
        while True:
            try:
                return future.result(0.1)
            except TimeoutError:
                self._client.poll(0)
                rejected = self._cause is not None and self._cause.code() in _REJECTED
                if rejected or time.monotonic() > deadline:
                    raise self._unreachable(None) from None

    def _on_error(self, error: KafkaError) -> None:
        self.errors += 1
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = error

    def _unreachable(self, error: KafkaException | None) -> Unreachable:
        cause, self._cause = self._cause or (error.args[0] if error else None), None
        text = self._settings.redact(" ".join(cause.str().split())) if cause else "no answer"
        if cause is not None and cause.code() in _REJECTED:
            advice = "check the credentials and certificates in --kafka-config"
        else:
            advice = "check that a broker runs there, and give any SASL or TLS with --kafka-config"
        return Unreachable(f"cannot reach Kafka at {self._settings.address}: {text}; {advice}")
