"""A 2xx is durable, whatever then becomes of the server."""

import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx2 as httpx
import msgspec
import psutil
import pytest

from beliefwax.analytics import Store
from beliefwax.connectors.store.address import server_url
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.producer import Episode, Producer
from tests.serving import serving
from tests.support import Operator, beliefwax, episode, wait_for, write_lines


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def batch(client, number):
    tags = ["queue_served"], ["queue_denied"], ["queue_fight"]
    agent, numbers = f"agent-{client}", range(20 * number, 20 * number + 20)
    return [episode(n, owner_agent_id=agent, tags=tags[n % 3]) for n in numbers]


def test_posts_that_are_retried_across_kills_are_applied_once_and_in_order(tmp_path):
    rng, acknowledged = random.Random(16), [0, 0, 0]

    def keep_posting(client):
        with suppress(httpx.TransportError):
            for number in count(acknowledged[client]):
                if server.post("episodes", batch(client, number), wait=False).status_code != 202:
                    return
                acknowledged[client] += 1

    for victim, status in (("server", -signal.SIGKILL), ("flow", 1), ("ctrl-c", 0)):
        with serving(tmp_path, start_new_session=True) as server, ThreadPoolExecutor() as threads:
            flow, before = server.flow, list(acknowledged)
            posting = threads.map(keep_posting, range(3))
            wait_for(lambda: min(map(int.__sub__, acknowledged, before)) > 1)  # noqa: B023
            time.sleep(rng.uniform(0.3, 0.7))
            if victim == "ctrl-c":
                os.killpg(server.process.pid, signal.SIGINT)
            else:
                (flow if victim == "flow" else server.process).kill()
            assert server.process.wait(90) == status
            list(posting)
            wait_for(lambda: has_ended(flow))  # noqa: B023
            assert server_url(StoreFolder(tmp_path)) is None
            assert ("the flow was killed by SIGKILL" in server.log.read_text()) == (status == 1)
            assert "Traceback" not in server.log.read_text()

    updates = Store(tmp_path).ledger("belief_updates").sort("seq")
    for client, batches in enumerate(acknowledged):
        sent = [event for number in range(batches) for event in batch(client, number)]
        expected = Operator().feed("episodes", sent).rows["belief_updates"]
        found = updates.filter(agent=f"agent-{client}").select("episode_id", "fairness").rows()
        assert found == [(row["episode_id"], row["fairness"]) for row in expected]
    assert not any(tmp_path.glob("state/inbox/*/*"))


@pytest.fixture(scope="module")
def abandoned(tmp_path_factory):
    """A store with one episode applied, and two that were acknowledged and never read."""
    with serving(tmp_path_factory.mktemp("abandoned") / "store") as server:
        server.post("episodes", [episode(0)]).raise_for_status()
        (flow := server.flow).suspend()
        unread = [episode(1), episode(2, owner_agent_id="mallory-7")]
        server.post("episodes", unread, wait=False).raise_for_status()
        server.stop(signal.SIGKILL)
        flow.kill()
        wait_for(lambda: has_ended(flow))
    assert episodes_in(server.store) == ["ep-0"]
    return server.store


@pytest.fixture
def store(abandoned, tmp_path):
    return shutil.copytree(abandoned, tmp_path / "store")


def episodes_in(store):
    return sorted(Store(store).ledger("belief_updates")["episode_id"])


@pytest.mark.parametrize("command", ["backup", "replay"])
def test_a_copy_has_the_unread_posts_and_a_plain_run_applies_them(store, tmp_path, command):
    beliefwax(command, "--store", store, "--to", copy := tmp_path / "copy")
    beliefwax("run", write_lines(tmp_path / "episodes.jsonl", [episode(3)]), "--store", copy)
    assert episodes_in(copy) == ["ep-0", "ep-1", "ep-2", "ep-3"]


def test_forget_reaches_unread_posts_and_fresh_then_keeps_the_only_record(store, tmp_path):
    beliefwax("forget", "--agent", "mallory-7", "--store", store)
    assert not any(b"mallory" in path.read_bytes() for path in store.rglob("*") if path.is_file())
    events = write_lines(tmp_path / "episodes.jsonl", [episode(3)])
    assert "posted records" in beliefwax("run", events, "--store", store, "--fresh").stderr
    [old] = tmp_path.glob("store.old-*")
    assert (episodes_in(old), episodes_in(store)) == (["ep-0", "ep-1"], ["ep-3"])


def test_verify_reads_unread_posts(store):
    segment = max(store.glob("state/inbox/posted/*"))
    segment.write_bytes(segment.read_bytes().replace(b"ep-1", b"ep-9"))
    assert "posted records are damaged" in beliefwax("verify", "--store", store, status=1).stderr


def test_two_processes_take_topics_files_and_posts_beside_a_reader(tmp_path, broker, prefix):
    with Producer(broker.address, topic_prefix=prefix, create_topics=True) as producer:
        producer.send(msgspec.convert(episode(0), Episode))
    events = write_lines(tmp_path / "episodes.jsonl", [episode(1)])
    (rules := tmp_path / "rules.toml").write_text("[events]\nkeep = false\n")
    flags = "--kafka", broker.address, "--topic-prefix", prefix, "--processes", 2, "--rules", rules
    with (
        serving(tmp_path / "store", events, *flags) as server,
        serving(server.store, "--read-only") as reader,
    ):
        posted = [episode(2, owner_agent_id=f"agent-{n}") for n in (1, 1, *range(2, 20))]
        outcomes = [
            record["outcome"] for record in server.post("episodes", posted).json()["records"]
        ]
        assert outcomes == ["applied", "unchanged", *["applied"] * 18]
        assert len(reader.result("beliefs")) == 19
        wait_for(lambda: reader.result("beliefs", agent="agent-1")[0]["episodes"] == 3)
        assert reader.post("episodes", posted).status_code == 403
        workers = psutil.Process(server.process.pid).children(recursive=True)
        server.stop(signal.SIGKILL)
        wait_for(lambda: all(map(has_ended, workers)))
        assert len(workers) == 3
