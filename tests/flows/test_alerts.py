import json
import shutil
import subprocess
import sys
import time
from collections import Counter

import pytest

from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.background.alerts import RAISED, Alerts, rescue_alerts
from beliefwax.flows.process.gauges import Gauges
from beliefwax.schemas.messages import Origin
from deploy.local.broker import create_topic
from tests.faults.harness import QUICK, Flow, producer
from tests.model_cases import at, run, vital
from tests.support import encode

EVENTS = [
    vital("resources", budgets={}, nominal={}),
    vital("heartbeat", module="planner"),
    vital("trust", agent="b", peer="a", trust=1),
]


class PlayedFlow:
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


def test_each_turn_for_the_worse_is_told_once(path, caplog):
    flow, before = PlayedFlow(path), RAISED["hard"]
    assert flow.poll(10) == []
    assert flow.poll(11) == [("a", "RESOURCE", "hard")]
    assert flow.poll(12) == []
    assert flow.poll(91) == [("a", "planner", "ALERT")]
    assert flow.poll(121) == [("a", "ARCHITECTURE", "hard"), ("a", "planner", "DEGRADED")]
    assert RAISED["hard"] - before == 2
    assert len(caplog.records) == 3
    assert PlayedFlow(path).poll(122) == []


def test_a_relapse_is_a_new_alert(path):
    flow = PlayedFlow(path)
    flow.poll(11)
    run(path, "vitals", [*EVENTS, vital("resources", 20, budgets={}, nominal={})])
    assert flow.poll(21) == []
    assert flow.poll(31) == [("a", "RESOURCE", "hard")]
    assert flow.sent[0]["id"] != flow.sent[1]["id"]


def test_rows_that_are_unread_or_unpublished_raise_no_false_alarm(path):
    flow = PlayedFlow(path)
    assert flow.poll(14, published=9) == []
    assert flow.poll(15, broker_reachable=False) == []
    assert flow.poll(16, lag=500, read=100) == []
    assert flow.poll(18, published=17, lag=10, read=600) == []
    assert flow.poll(19, lag=10, read=700) == [("a", "RESOURCE", "hard")]


def test_half_a_line_in_a_followed_file_holds_nothing_back(path):
    flow = PlayedFlow(path, from_files=True)
    assert flow.poll(11, lag=80) == [("a", "RESOURCE", "hard")]
    assert flow.poll(91, lag=50_000_000) == []


def test_an_alert_is_sent_until_it_is_acknowledged_even_across_a_restart(path):
    flow = PlayedFlow(path)
    flow.is_down = True
    with pytest.raises(OSError, match="no acknowledgement"):
        flow.poll(11)
    assert PlayedFlow(path).sent == flow.sent
    assert PlayedFlow(path).sent == []


@pytest.mark.parametrize("is_format_1", [False, True])
def test_unsent_alerts_outlive_the_cache(path, is_format_1):
    PlayedFlow(path, publishes=False).poll(11)
    (path / "cache").mkdir()
    if is_format_1:
        (path / "alerts.json").rename(path / "cache" / "alerts.json")
    rescue_alerts(StoreFolder(path))
    shutil.rmtree(path / "cache")
    assert [alert["name"] for alert in PlayedFlow(path).sent] == ["RESOURCE"]


def test_a_clock_in_the_future_is_told_and_hides_no_silence(tmp_path):
    run(tmp_path, "vitals", [vital("heartbeat", seconds, module="m") for seconds in (0, 1e9)])
    flow = PlayedFlow(tmp_path)
    assert flow.poll(1) == [("a", "time", "ahead")]
    assert flow.poll(91) == [("a", "m", "ALERT")]


def test_a_run_that_publishes_sends_what_still_stands(path):
    quiet = PlayedFlow(path, publishes=False)
    quiet.poll(91)
    quiet.poll(110)
    assert [alert["state"] for alert in PlayedFlow(path).sent] == ["hard", "DEGRADED"]


def test_a_store_with_no_vitals_does_not_load_polars(tmp_path):
    script = """
import pathlib, sys
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.background.alerts import Alerts
from beliefwax.flows.process.gauges import Gauges
from beliefwax.schemas.messages import Origin
alerts = Alerts(StoreFolder(pathlib.Path()), clock=lambda: 1)
keys = {("places", 0): 5, ("vitals", 0): 0}
alerts.poll(Gauges(started=True, keys=keys, lag={Origin("vitals", "vitals", 0): 0}))
print("polars" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"False\n"


def test_a_live_flow_notices_silence(broker, prefix, tmp_path):
    create_topic(broker.address, topic := f"{prefix}vitals", 2)
    client = producer(broker.address)
    client.produce(topic, encode(EVENTS[0] | {"ms": (time.time() - 8) * 1000}), "a")
    assert client.flush(30) == 0
    kafka = ("--kafka", broker.address, "--topic-prefix", prefix)
    with Flow(*kafka, "--store", tmp_path / "out", *QUICK) as flow:
        flow.until(lambda: flow.metric("beliefwax_alerts_total", state="hard") == 1)
        assert flow.stop().count("New alerts: hard-stale domains 1") == 1
