"""A replay equals a fresh run under its rules, and goes on where the old store stopped."""

import shutil
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import Store
from beliefwax.producer.simulator import simulate
from deploy.local.broker import create_topic
from tests.faults.harness import episodes, killed_at, produce
from tests.support import beliefwax, episode, write_lines

FORMAT_1 = Path(__file__).parent.parent / "format_1"
RULES = """
places.alpha = 0.4
places.tags.song.safety = 0.5
places.tags.queue_served.efficiency = 0.3
queen.escalations.hunch = "go on"
scenes.containers = "opaque"
vitals.alpha = 0.5
"""
RESULTS = ("beliefs", "yield", "epistemics", "transitions", "memories", "competence", "health")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """Its first rules ignore or refuse some events that the next ones apply."""
    folder = tmp_path_factory.mktemp("old")
    simulate(folder / "events", events=3000, agents=20, seed=3)
    odd = [episode(1, tags=["song"]), episode(2, details={"wait_ticks": "long"}), b"{broken"]
    write_lines(folder / "events" / "episodes.jsonl", odd * 2)
    hunch = {"session": "s", "id": "q", "kind": "hunch", "answer": "no", "time": "2026-03-04"}
    write_lines(folder / "events" / "answers.jsonl", [hunch])
    (folder / "rules.toml").write_text(RULES)
    beliefwax("run", folder / "events", "--store", folder / "store", "--processes", 2)
    return folder


def test_it_equals_a_fresh_run_and_takes_over_the_positions(old, tmp_path):
    new, fresh, rules = tmp_path / "new", tmp_path / "fresh", ("--rules", old / "rules.toml")
    refusal = beliefwax("run", old / "events", "--store", old / "store", *rules, status=1).stderr
    assert "beliefwax replay --store" in refusal
    beliefwax("replay", "--store", old / "store", "--to", new, *rules)
    more = write_lines(tmp_path / "episodes.jsonl", [episode(1, tags=["song"]), episode(7)])
    assert "Read 2 new records" in beliefwax("run", old / "events", more, "--store", new).stderr
    beliefwax("run", old / "events", more, "--store", fresh, *rules)
    for name in (*RESULTS, "dead-letters"):
        assert Store(fresh).query(name).height, name
        assert_frame_equal(Store(new).query(name), Store(fresh).query(name))
    assert_frame_equal(*(Store(each).status().drop("updated") for each in (new, fresh)))
    assert Store(new).dead_letters().height == Store(old / "store").dead_letters().height - 3


def test_it_needs_no_broker_and_keeps_the_order_of_a_cluster(broker, prefix, tmp_path):
    create_topic(broker.address, f"{prefix}episodes", 4)
    kafka = ("--kafka", broker.address, "--topic-prefix", prefix, "--until-caught-up")
    for partition in range(4):  # each agent on every partition, so only the store knows the order
        produce(
            broker.address,
            f"{prefix}episodes",
            episodes(500 * partition, 500 * partition + 600),
            partition=partition,
        )
    old, new = tmp_path / "old", tmp_path / "new"
    beliefwax("run", *kafka, "--store", old, "--processes", 2)
    beliefwax("replay", "--store", old, "--to", new)
    assert Store(new).beliefs().equals(Store(old).beliefs())
    produce(broker.address, f"{prefix}episodes", episodes(5000, 5010))
    assert "Read 10 new records" in beliefwax("run", *kafka, "--store", new).stderr


def test_a_killed_replay_makes_no_store_and_is_run_again(old, tmp_path):
    call = ("replay", "--store", old / "store", "--to", tmp_path / "new")
    for step in ("staged", "mid-transaction"):
        killed_at(step, *call)
        assert not (tmp_path / "new").exists()
    beliefwax(*call)
    for name in RESULTS:
        assert_frame_equal(Store(tmp_path / "new").query(name), Store(old / "store").query(name))
    assert [path.name for path in tmp_path.iterdir()] == ["new"]


def test_a_full_disk_makes_no_store(old, small_disk):
    (small_disk / "filler").write_bytes(bytes((16 << 20) - 400_000))
    done = beliefwax("replay", "--store", old / "store", "--to", small_disk / "new", status=1)
    assert "disk is full" in done.stderr
    assert [path.name for path in small_disk.iterdir()] == ["filler"]


def test_a_store_that_lacks_events_needs_partial(tmp_path):
    old, new = shutil.copytree(FORMAT_1 / "store", tmp_path / "old"), tmp_path / "new"
    beliefwax("run", FORMAT_1 / "after", "--store", old)
    call = ("replay", "--store", old, "--to", new)
    assert "only from run 2 on" in beliefwax(*call, status=1).stderr
    beliefwax(*call, "--partial")
    assert Store(new).ledger("events_episodes").height == 27
    again = beliefwax("replay", "--store", new, "--to", tmp_path / "third", status=1)
    assert "partial replay" in again.stderr
