"""Real runs to watch and to kill, and what it means for two stores to be equal."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import polars as pl
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from polars.testing import assert_frame_equal
from prometheus_client.parser import text_string_to_metric_families

from beliefwax.analytics import BeliefwaxError, Store
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.messages import OUTCOMES
from beliefwax.schemas.rules import load_rules
from deploy.local.broker import free_ports
from tests.support import COMMAND, beliefwax, encode, episode, wait_for

QUICK = ("--checkpoint-every", "0.2")
TAGS = ["queue_served", "queue_denied", "queue_canceled", "queue_fight"]


class Flow:
    """`beliefwax run` in a process group of its own, which dies with the `with` block."""

    def __init__(self, *arguments, faults=None, prefix=()):
        self.port = free_ports(1)[0]
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        faults = faults or {}
        if faults or "NO_TOUCH" in os.environ:
            faults = {"PYTHONPATH": str(Path(__file__).parent / "inject"), **faults}
        self.process = subprocess.Popen(
            [*prefix, *COMMAND, "run", *map(str, arguments), "--metrics-address", f":{self.port}"],
            stdin=subprocess.DEVNULL,
            stderr=self._log,
            env=os.environ | faults,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.signal(signal.SIGKILL)
        self.process.wait()

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    @contextmanager
    def frozen(self):
        self.signal(signal.SIGSTOP)
        yield
        self.signal(signal.SIGCONT)

    def ends(self, status):
        assert self.process.wait(120) == status, self.log
        return self.log

    def stop(self):
        self.process.terminate()
        return self.ends(0)

    def until(self, condition):
        """Wait for a condition, and fail at once if the run ends first."""

        def checked():
            assert self.process.poll() is None, f"{self.log}exit status {self.process.returncode}"
            return condition()

        return wait_for(checked)

    def get(self, path):
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.status, response.read().decode()
        except (OSError, HTTPException):  # a run may die in the middle of its answer
            return None, ""

    def answers(self, path, status):
        self.until(lambda: self.get(path)[0] == status)

    def metric(self, name, **labels):
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


def killed_at(step, *arguments, nth=1):
    """Run a command that dies at one of the steps in inject/sitecustomize.py."""
    faults = {"PYTHONPATH": str(Path(__file__).parent / "inject"), "KILL_AT": f"{step}:{nth}"}
    beliefwax(*arguments, status=-signal.SIGKILL, env=os.environ | faults, start_new_session=True)


def episodes(start, end):
    """Episodes whose scores depend on their order, and on each being applied once."""
    return [
        episode(n, owner_agent_id=f"agent-{n % 101}", tags=[TAGS[n % 7 % 4]], tick=n)
        for n in range(start, end)
    ]


def producer(address, **config):
    return Producer({"bootstrap.servers": address, "partitioner": "murmur2_random", **config})


def produce(address, topic, events, **where):
    client = producer(address)
    for event in events:
        client.produce(topic, encode(event), key=event["owner_agent_id"], **where)
    assert client.flush(60) == 0


def consume(address, topic):
    """Every key and JSON value in a topic."""
    config = {"bootstrap.servers": address, "group.id": "tests", "enable.partition.eof": True}
    with closing(Consumer(config)) as consumer:
        partitions = consumer.list_topics(topic, timeout=30).topics[topic].partitions
        consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in partitions])
        messages, ended = [], set()
        while len(ended) < len(partitions):
            message = consumer.poll(60)
            if message.error():
                ended.add(message.partition())
            else:
                messages.append((message.key().decode(), json.loads(message.value() or "null")))
    return messages


def last_published(address, topic):
    """What compaction would leave of the beliefs. No version may go down on the way."""
    last = {}
    for key, belief in consume(address, topic):
        assert json.loads(key) == {"agent": belief["agent"], "place": belief["place"]}
        assert belief["version"] >= last.get(key, belief)["version"]
        last[key] = belief
    return pl.DataFrame(list(last.values()), infer_schema_length=None).sort("agent", "place")


def read_count(store):
    try:
        return Store(store).status()["read"].sum()
    except BeliefwaxError:
        return 0


def fingerprint(*folders):
    """Every byte in these folders, but for locks and SQLite's own side files."""
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return {
        file: file.read_bytes()
        for file in files
        if file.parent.name != "locks" and not file.name.endswith(("-wal", "-shm"))
    }


def refused(store, *arguments):
    """The one line with which a run refuses a store, having changed nothing."""
    before = fingerprint(store)
    (line,) = beliefwax("run", "--store", store, *arguments, status=1).stderr.splitlines()
    assert fingerprint(store) == before
    return line


def assert_undisturbed(store, *sources):
    """The store equals one that reads the same sources in one go."""
    with tempfile.TemporaryDirectory() as calm:
        beliefwax("run", *sources, "--store", calm)
        found, expected = Store(store), Store(calm)
        counts = found.status().select("stream", "read", *OUTCOMES)
        assert_frame_equal(counts, expected.status().select(counts.columns))
        assert counts["read"].to_list() == counts.select(OUTCOMES).sum_horizontal().to_list()
        assert counts["read"].sum() > 0
        for name in ledgers(load_rules()).keys() - {"progress", "queen_lines"}:
            assert _lines(found.ledger(name)) == _lines(expected.ledger(name)), name
        assert_frame_equal(found.beliefs(), expected.beliefs(), check_exact=True)
        by = "day,engineer,repo,kind,node"
        assert_frame_equal(found.team_yield(by=by), expected.team_yield(by=by))


def _lines(ledger):
    rows = ledger.select(pl.exclude("seq")).iter_rows()
    return sorted(json.dumps(row, default=str) for row in rows)
