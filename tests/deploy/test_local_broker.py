import socket
import subprocess
import sys
from contextlib import suppress

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from deploy.local.broker import BrokerError, create_topic, free_ports, group_lag


def send(address, topic, values, settings=None):
    """Returns the errors of the deliveries that failed."""
    errors = []
    producer = Producer({"bootstrap.servers": address, **(settings or {})})
    for value in values:
        producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(60) == 0
    return [error.code() for error in errors if error]


def test_the_lag_tool_sees_what_a_group_has_left(broker, prefix):
    topic, group = f"{prefix}events", f"{prefix}group"
    create_topic(broker.address, topic)
    assert send(broker.address, topic, [b"a", b"b", b"c"]) == []
    with Consumer({"bootstrap.servers": broker.address, "group.id": group}) as consumer:
        consumer.commit(offsets=[TopicPartition(topic, 0, 1)], asynchronous=False)
    assert group_lag(broker.address, group) == {(topic, 0): 2}


def test_records_outlive_a_freeze_and_a_kill(own_broker):
    broker = own_broker()
    create_topic(broker.address, "events")
    assert send(broker.address, "events", [b"kept"]) == []
    broker.freeze()
    with pytest.raises(KafkaException):
        AdminClient({"bootstrap.servers": broker.address}).list_topics(timeout=0.5)
    broker.thaw()
    assert send(broker.address, "events", [b"also kept"]) == []
    broker.kill()
    broker.start()
    with Consumer({"bootstrap.servers": broker.address, "group.id": "g"}) as consumer:
        consumer.assign([TopicPartition("events", 0, 0)])
        assert [each.value() for each in consumer.consume(2, 60)] == [b"kept", b"also kept"]


def test_a_user_may_do_only_what_was_allowed(own_broker):
    broker = own_broker(users={"writer": "secret"})
    for topic in ("open", "closed"):
        create_topic(broker.address, topic)
    broker.allow("writer", "--producer", "--topic=open")
    login = broker.client_settings("writer")
    assert send(broker.secure_address, "open", [b"a"], login) == []
    assert send(broker.secure_address, "closed", [b"a"], login) == [
        KafkaError.TOPIC_AUTHORIZATION_FAILED
    ]


def test_a_port_in_use_is_named_as_the_cause(own_broker):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(BrokerError, match="in use"),
    ):
        own_broker(port=taken.getsockname()[1])


@pytest.mark.usefixtures("own_broker")
def test_the_broker_dies_with_its_parent(tmp_path, pytestconfig):
    [port] = free_ports(1)
    command = [sys.executable, "-m", "deploy.local.broker", f"--port={port}", f"--data={tmp_path}"]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stderr=subprocess.PIPE) as parent:
        assert any(b"is listening" in line for line in parent.stderr)
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            parent.kill()
            with suppress(ConnectionResetError):
                assert connection.recv(1) == b""
