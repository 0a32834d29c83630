"""A properties file that other clients share."""

import pytest

from beliefwax.connectors.kafka.group import Group
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.producer.delivery import Delivery
from beliefwax.schemas.errors import BeliefwaxError
from tests.connectors.kafka.reading import Reading, subscription
from tests.support import encode, episode


@pytest.mark.parametrize(
    "text",
    [
        "message.max.bytes=2000000 reconnect.backoff.ms=5000 linger.ms=40000",
        "group.protocol=consumer group.remote.assignor=range group.instance.id=a group.id=theirs",
        "max.poll.interval.ms=3000 session.timeout.ms=2000 heartbeat.interval.ms=500",
        "acks=1 retries=0 max.in.flight.requests.per.connection=9 enable.idempotence=false",
        "request.required.acks=0 message.send.max.retries=0 transactional.id=theirs",
        "auto.offset.reset=latest enable.auto.commit=true isolation.level=read_uncommitted",
    ],
)
def test_valid_properties_never_clash_with_ours(broker, prefix, text, caplog):
    properties = dict(pair.split("=") for pair in text.split())
    subscribed = subscription(broker.address, prefix, properties, group=prefix)
    with Delivery(subscribed.kafka, create_partitions=1) as delivery:
        delivery.send(topic := delivery.topics(["episodes"])["episodes"], encode(episode()), "a")
    with Reading(subscribed) as reading:
        assert len(reading.take(1).events()) == 1
    group = Group(subscribed)
    group.show({(topic, 0): 1})
    group.close()
    assert not caplog.records


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        ({"sasl.jaas.config": "secret"}, "JAAS configuration is not supported"),
        ({"reconnect.backoff.ms": "9", "reconnect.backoff.max.ms": "1"}, "must be >="),
    ],
)
def test_invalid_ones_are_named(broker, properties, cause):
    with pytest.raises(BeliefwaxError, match=f"--kafka-config: .*{cause}"):
        Delivery(KafkaSettings(broker.address, "", properties))
