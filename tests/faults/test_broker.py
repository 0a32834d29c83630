"""A broker that is down, frozen, or unwilling."""

from contextlib import closing

from beliefwax.connectors.kafka.group import Group
from beliefwax.connectors.kafka.positions import Subscription
from beliefwax.connectors.kafka.settings import KafkaSettings
from deploy.local.broker import create_topic, free_ports, group_lag, total_offsets
from tests.faults.harness import (
    QUICK,
    Flow,
    assert_undisturbed,
    episodes,
    fingerprint,
    produce,
    read_count,
    refused,
)
from tests.support import beliefwax, wait_for

PASSWORD = "correct-horse-7"


def test_down_at_start(tmp_path):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    assert f"cannot reach Kafka at {address}" in refused(tmp_path / "store", "--kafka", address)


def test_killed_restarted_and_frozen_mid_stream(own_broker, tmp_path):
    broker, store = own_broker(), tmp_path / "store"
    create_topic(broker.address, "episodes", 3)
    with Flow("--kafka", broker.address, "--store", store, *QUICK) as flow:
        flow.answers("/readyz", 200)
        outages = [(broker.kill, broker.start), (broker.freeze, broker.thaw)]
        for turn, (fail, recover) in enumerate(outages):
            produce(broker.address, "episodes", episodes(turn * 20_000, (turn + 1) * 20_000))
            fail()
            flow.until(lambda: flow.get("/readyz") == (503, "Kafka is not answering\n"))
            assert flow.metric("beliefwax_broker_up") == 0
            assert flow.metric("beliefwax_broker_errors_total") > 0
            recover()
            flow.answers("/readyz", 200)
        produce(broker.address, "episodes", episodes(40_000, 40_100))
        flow.until(lambda: read_count(store) == 40_100)
        broker.freeze()
        assert flow.stop().count("Kafka is answering again") == 2
    broker.thaw()
    assert_undisturbed(store, "--kafka", broker.address, "--until-caught-up")


def test_a_commit_that_times_out_in_an_outage_is_made_after_it(own_broker, caplog):
    broker, where = own_broker(), ("episodes", 0)
    create_topic(broker.address, "episodes")
    produce(broker.address, "episodes", episodes(0, 10))
    with closing(Group(Subscription(KafkaSettings(broker.address), group="lag"))) as group:
        group.show({where: 3})
        wait_for(lambda: group_lag(broker.address, "lag") == {where: 7})
        caplog.clear()
        broker.kill()
        group.show({where: 8})
        wait_for(lambda: "Lag tools will not see the group lag move" in caplog.text)
        broker.start()
        total_offsets(broker.address, ["episodes"])
        wait_for(lambda: group_lag(broker.address, "lag") == {where: 2})
    assert len(caplog.records) == 1


def test_sasl_with_tls_and_acls(own_broker, tmp_path):
    broker, store = own_broker(users={"flow": PASSWORD}), tmp_path / "store"
    for topic in ("episodes", "vetoes", "merges"):
        create_topic(broker.address, topic)
    produce(broker.address, "episodes", episodes(0, 50))
    broker.allow("flow", "--operation=Read", "--topic=episodes")  # and no group
    broker.allow("flow", "--operation=Describe", "--topic=merges")
    config = tmp_path / "kafka.properties"
    source = ("--kafka", broker.secure_address, "--kafka-config", config)

    def configure(**changes):
        settings = broker.client_settings("flow") | changes
        config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    configure(**{"sasl.password": f"{PASSWORD}!"})
    said = [refused(store, *source)]
    assert "Invalid username or password" in said[-1]
    configure(**{"ssl.ca.location": "probe"})
    said.append(refused(store, *source))
    assert "certificate" in said[-1]
    configure(debug="all")
    said.append(refused(store, *source, "--streams", "episodes,vetoes"))
    assert "vetoes is denied" in said[-1]
    said.append(beliefwax("run", *source, "--store", store, status=1).stderr)
    assert "merges may not be read" in said[-1]
    allowed = ("--streams", "episodes", "--until-caught-up", "--processes", 2)
    said.append(beliefwax("run", *source, *allowed, "--store", store).stderr)
    assert "Lag tools will not see" in said[-1]

    assert PASSWORD not in "".join(said)
    assert not any(PASSWORD.encode() in content for content in fingerprint(store).values())
    assert_undisturbed(
        store, "--kafka", broker.address, "--until-caught-up", "--streams", "episodes"
    )
