"""`--fresh` erases only what a run can make again."""

import re
import shutil
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from beliefwax.analytics import Store
from beliefwax.connectors.kafka.survey import why_not_replayable
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.preflight import Checked, open_store
from beliefwax.flows.settings import RunSettings
from deploy.local.broker import create_topic
from tests.connectors.kafka.reading import Reading, subscription
from tests.faults.harness import Flow, episodes, produce, read_count
from tests.support import beliefwax, encode, write_lines


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A store that has read 20 records, and whose file is then deleted."""
    folder = tmp_path_factory.mktemp("original")
    log = write_lines(folder / "episodes.jsonl", episodes(0, 20))
    beliefwax("run", log, "--store", folder / "out")
    log.unlink()
    return folder


@pytest.fixture
def store(original, tmp_path):
    return shutil.copytree(original / "out", tmp_path / "out")


@pytest.fixture
def log(original):
    yield write_lines(original / "episodes.jsonl", episodes(0, 20))
    (original / "episodes.jsonl").unlink(missing_ok=True)


def start_over(store, **settings):
    """Gives the stores that are then aside."""
    open_store(RunSettings(StoreFolder(store), fresh=True, **settings), Checked())
    assert read_count(store) == 0
    return sorted(store.parent.glob("*.old*"))


def test_a_store_whose_input_is_still_there_is_erased(store, log):
    write_lines(log, episodes(20, 30))
    assert start_over(store) == []


@pytest.mark.parametrize(
    ("harm", "why"),
    [
        (lambda store, log: log.unlink(), "gone or has changed"),
        (lambda store, log: log.write_bytes(log.read_bytes()[:-200]), "gone or has changed"),
        (lambda store, log: shutil.rmtree(store / "state"), "recovery state is missing"),
        (lambda store, log: write_lines(store / "imported" / "a.jsonl", [{}]), "imported logs"),
    ],
)
def test_any_other_is_moved_aside(store, log, harm, why, caplog):
    harm(store, log)
    (aside,) = start_over(store)
    assert re.search(f"moved to {re.escape(str(aside))}, .*{why}", caplog.text)
    assert read_count(aside) == 20
    assert start_over(store) == [aside]


def test_what_is_aside_has_its_state_and_can_be_continued(tmp_path):
    store, state = tmp_path / "out", ("--state-dir", tmp_path / "state")
    piped = b"\n".join(map(encode, episodes(0, 20))).decode()
    beliefwax("run", "episodes=-", "--store", store, *state, input=piped)
    log = write_lines(tmp_path / "episodes.jsonl", episodes(15, 25))
    said = beliefwax("run", log, "--store", store, *state, "--fresh").stderr
    aside = Path(re.search("moved to (.*?), ", said)[1])
    beliefwax("run", log, "--store", aside)
    assert Store(aside).status().select("applied", "duplicates").row(0) == (25, 5)
    assert read_count(store) == 10


@pytest.mark.parametrize("step", ["before-commit", "after-commit"])
def test_a_crash_loses_nothing(store, tmp_path, step):
    log = write_lines(tmp_path / "episodes.jsonl", episodes(100, 105))
    with Flow(log, "--store", store, "--fresh", faults={"KILL_AT": f"{step}:1"}) as flow:
        flow.ends(-9)
    # Killed before its commit, the store is still whole, and is set aside once more.
    assert set(map(read_count, start_over(store))) == {20}


def test_a_store_on_topics_is_kept_once_they_cannot_give_it_all_again(broker, prefix):
    subscribed, topic = subscription(broker.address, prefix), f"{prefix}episodes"
    create_topic(broker.address, topic)
    create_topic(broker.address, f"{prefix}vetoes", 1, {"cleanup.policy": "compact"})
    produce(broker.address, topic, episodes(0, 10))
    with Reading(subscribed) as reading:
        saved = reading.take(10).positions()
        assert why_not_replayable(subscribed, saved) is None
        assert "which this run does not" in why_not_replayable(None, saved)
        produce(broker.address, f"{prefix}vetoes", episodes(0, 1))
        assert "compaction" in why_not_replayable(subscribed, reading.take(11).positions())
    admin = AdminClient({"bootstrap.servers": broker.address})
    for future in admin.delete_records([TopicPartition(topic, 0, 3)]).values():
        future.result()
    assert "no longer starts at offset 0" in why_not_replayable(subscribed, saved)
