import json
import re
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from urllib.request import urlopen

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client import REGISTRY

from beliefwax.connectors.folder import StoreFolder
from beliefwax.flows.alerts import Alerts
from beliefwax.flows.gauges import Gauges
from beliefwax.schemas.messages import Origin
from tests.model_cases import at, run, vital
from tests.support import COMMAND, encode, wait_for

EVENTS = [
    vital("resources", budgets={}, nominal={}),
    vital("heartbeat", module="planner"),
    vital("trust", agent="b", peer="a", trust=1),
]


class Flow:
    """Plays a flow's clock and gauges, and the topic."""

    def __init__(self, path, *, publishes=True, from_files=False):
        self.now, self.sent, self.is_down = at(0).timestamp(), [], False
        send = self.send if publishes else None
        self.alerts = Alerts(StoreFolder(path), send, from_files=from_files, clock=lambda: self.now)
        self.poll(0)

    def send(self, messages):
        self.sent += [{"key": key, **json.loads(value)} for key, value in messages]
        if self.is_down:
            raise OSError("no acknowledgement")

    def poll(self, seconds, *, published=None, lag=0, read=0, **changes):
        self.now, before = at(seconds).timestamp(), len(self.sent)
        gauges = Gauges(
            records=Counter({("vitals", "read"): read}),
            lag={Origin("vitals", "vitals", 0): lag},
            keys={("vitals", 0): 2},
            started=True,
            checkpoint_at=at(published or seconds).timestamp(),
            **changes,
        )
        self.alerts.poll(gauges)
        return [(alert["key"], alert["name"], alert["state"]) for alert in self.sent[before:]]


@pytest.fixture
def path(tmp_path):
    run(tmp_path, "vitals", EVENTS)
    return tmp_path


def counted():
    return REGISTRY.get_sample_value("beliefwax_alerts_total", {"state": "hard"})


def test_each_turn_for_the_worse_is_told_once(path, caplog):
    flow, before = Flow(path), counted()
    assert flow.poll(10) == []
    assert flow.poll(11) == [("a", "RESOURCE", "hard")]
    assert flow.poll(12) == []
    assert flow.poll(91) == [("a", "planner", "ALERT")]
    assert flow.poll(121) == [("a", "ARCHITECTURE", "hard"), ("a", "planner", "DEGRADED")]
    assert counted() - before == 2
    assert len(caplog.records) == 3
    assert Flow(path).poll(122) == []


def test_a_relapse_is_a_new_alert(path):
    flow = Flow(path)
    flow.poll(11)
    run(path, "vitals", [*EVENTS, vital("resources", 20, budgets={}, nominal={})])
    assert flow.poll(21) == []
    assert flow.poll(31) == [("a", "RESOURCE", "hard")]
    assert flow.sent[0]["id"] != flow.sent[1]["id"]


def test_rows_that_are_unread_or_unpublished_raise_no_false_alarm(path):
    flow = Flow(path)
    assert flow.poll(14, published=9) == []
    assert flow.poll(15, broker_reachable=False) == []
    assert flow.poll(16, lag=500, read=100) == []
    assert flow.poll(18, published=17, lag=10, read=600) == []
    assert flow.poll(19, lag=10, read=700) == [("a", "RESOURCE", "hard")]


def test_half_a_line_in_a_followed_file_holds_nothing_back(path):
    flow = Flow(path, from_files=True)
    assert flow.poll(11, lag=80) == [("a", "RESOURCE", "hard")]
    assert flow.poll(91, lag=50_000_000) == []


def test_an_alert_is_sent_until_it_is_acknowledged_even_across_a_restart(path):
    flow = Flow(path)
    flow.is_down = True
    with pytest.raises(OSError, match="no acknowledgement"):
        flow.poll(11)
    assert Flow(path).sent == flow.sent
    assert Flow(path).sent == []


def test_a_run_that_publishes_sends_what_still_stands(path):
    quiet = Flow(path, publishes=False)
    quiet.poll(91)
    quiet.poll(110)
    assert [alert["state"] for alert in Flow(path).sent] == ["hard", "DEGRADED"]


def test_a_store_with_no_vitals_does_not_load_polars(tmp_path):
    script = """
import pathlib, sys
from beliefwax.connectors.folder import StoreFolder
from beliefwax.flows.alerts import Alerts
from beliefwax.flows.gauges import Gauges
from beliefwax.schemas.messages import Origin
alerts = Alerts(StoreFolder(pathlib.Path()), clock=lambda: 1)
keys = {("places", 0): 5, ("vitals", 0): 0}
alerts.poll(Gauges(started=True, keys=keys, lag={Origin("vitals", "vitals", 0): 0}))
print("polars" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"False\n"


def test_a_live_flow_notices_silence(broker, prefix, tmp_path):
    config, topic = {"bootstrap.servers": broker.address}, f"{prefix}vitals"
    admin, producer = AdminClient(config), Producer(config)
    admin.create_topics([NewTopic(topic, 2)])[topic].result(30)
    event = EVENTS[0] | {"ms": (time.time() - 8) * 1000}
    producer.produce(topic, encode(event), "a")
    assert producer.flush(30) == 0
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def alerts_counted():
        with suppress(OSError), urlopen(f"http://{address}/metrics", timeout=10) as page:
            return re.search(rb'beliefwax_alerts_total\{state="hard"\} 1', page.read())

    flags = f"--topic-prefix {prefix} --checkpoint-every 0.5 --metrics-address {address}"
    command = [*COMMAND, "run", "--kafka", broker.address, "--store", tmp_path / "out"]
    with subprocess.Popen([*command, *flags.split()], stderr=subprocess.PIPE, text=True) as flow:
        try:
            wait_for(alerts_counted)
        finally:
            flow.terminate()
        assert flow.communicate()[1].count("New alerts: hard-stale domains 1") == 1
