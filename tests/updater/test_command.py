"""`beliefwax distill`, as a real process against a stand-in that counts what it is shown."""

import json
import signal
import subprocess

import pytest

from beliefwax.analytics import Store
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.producer.delivery import Delivery
from tests.support import COMMAND, beliefwax, wait_for, write_lines
from tests.updater.stand_in import HANG, KEY, Status, exchange


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counts(store="out"):
    """By agent. Each reply adds one to what it was shown."""
    rows = Store(store).memories().select("agent", "attributes").rows()
    return {agent: json.loads(attributes)["count"] for agent, attributes in rows}


def records(store="out"):
    return Store(store).query("memory-history", kind="session")["record"].to_list()


def holding(folder, text):
    return [p for p in folder.rglob("*") if p.is_file() and text.encode() in p.read_bytes()]


def stopped_at_the_hang(model, number, *arguments):
    model.hanging.clear()
    with subprocess.Popen([*COMMAND, "distill", *arguments], stderr=subprocess.PIPE) as process:
        try:
            wait_for(lambda: model.hanging.is_set() or process.poll() is not None)
            process.send_signal(number)
            return process.communicate(timeout=90)[1].decode()
        finally:
            process.kill()


def test_through_kills_and_outages_each_exchange_is_applied_once_and_sees_the_last(model, tmp_path):
    write_lines(
        tmp_path / "x.jsonl", [exchange(n, "bo" if n % 4 == 3 else "ada") for n in range(8)]
    )
    model.script += [None, Status(429), None, HANG]
    stopped_at_the_hang(model, signal.SIGKILL, "x.jsonl")

    model.script += [None, HANG]
    assert "5 waiting exchanges" in stopped_at_the_hang(model, signal.SIGINT, "x.jsonl")
    assert counts() == {"ada": 3}

    model.script += [None, Status(429, f"slow down, {KEY}")]
    outage = beliefwax("distill", "--retries", 0, status=1).stderr
    assert "status 429 (slow down" in outage and KEY not in outage

    beliefwax("distill", "x.jsonl", "--concurrency", 2)
    assert counts() == {"ada": 6, "bo": 2} and len(records()) == 8
    assert len(model.requests) == 8 + 4

    beliefwax("replay", "--to", "again")
    assert "8 given before" in beliefwax("distill", "x.jsonl", "--store", "again").stderr
    assert counts("again") == counts() and len(model.requests) == 12
    assert not holding(tmp_path / "out" / "distilled", "boiler")


def test_a_failure_is_kept_with_its_exchange_and_upkeep_reaches_it(model, tmp_path):
    out, secret = tmp_path / "out", {"toolActions": [f"OPENAI_API_KEY={KEY}"]}
    exchanges = [
        exchange(1, prompt="Ask quentin-9 about it", **secret),
        exchange(2),
        b'{"agent": "ada"}',
        exchange(3, "quentin-9", prompt="A private matter"),
    ]
    write_lines(tmp_path / "x.jsonl", exchanges)
    model.script += ["no", f'{{"deltas": "{KEY}"}}', None, Status(400, f"too long for {KEY}")]
    said = beliefwax("distill", "x.jsonl").stderr
    assert "x.jsonl:3: not an exchange: prompt: missing" in said
    assert "Distilled 1 exchange; 2 failed; 1 unreadable" in said
    assert KEY not in said and not holding(out, KEY) and holding(out, "A private matter")

    beliefwax("forget", "--agent", "quentin-9")
    beliefwax("backup", "--to", "copy")
    beliefwax("distill", "x.jsonl")
    assert not holding(out, "quentin-9") and not holding(out, "A private matter")
    assert len(model.requests) == 4

    failures = beliefwax("distill", "--failures", "--store", "copy").stdout
    (failure,) = map(json.loads, failures.splitlines())
    assert failure["prompt"].startswith("Ask forgotten-") and "expected" in failure["failure"]
    beliefwax("distill", "-", "--store", "copy", input=failures)
    assert counts("copy") == {"ada": 2}

    beliefwax("run", "--fresh", write_lines(tmp_path / "deltas.jsonl", []))
    (aside,) = tmp_path.glob("out.old-*")
    assert holding(aside, "Ask forgotten-") and not holding(out, "Ask forgotten-")


def test_from_a_topic_to_a_topic_across_a_kill(model, broker, prefix):
    kafka = ("--kafka", broker.address, "--topic-prefix", prefix, "--until-caught-up")

    def send(numbers):
        with Delivery(KafkaSettings(broker.address, prefix), 2) as delivery:
            topic = delivery.topics(["exchanges"])["exchanges"]
            for number in numbers:
                agent = f"agent-{number % 2}"
                delivery.send(topic, json.dumps(exchange(number, agent)).encode(), agent)

    send(range(4))
    model.script += [None, None, None, HANG]
    stopped_at_the_hang(model, signal.SIGKILL, *kafka, "--create-topics")
    send([0, 4, 5])
    beliefwax("distill", *kafka)
    beliefwax("run", *kafka, "--streams", "deltas")
    assert counts() == {"agent-0": 3, "agent-1": 3} and len(model.requests) == 7
    assert Store("out").memories()["updated"].null_count() == 0
