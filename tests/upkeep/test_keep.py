"""`run --keep` deletes old files beside the flow, and no reader or crash can tell."""

import shutil
import threading
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import typer
from polars.testing import assert_frame_equal

from beliefwax.analytics import BeliefwaxError, Store
from beliefwax.analytics.store import open_ledgers
from beliefwax.cli.periods import period
from beliefwax.connectors.store import locks
from beliefwax.connectors.store.exports import save_exports
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.embedded import Models
from beliefwax.flows.upkeep import retention
from beliefwax.flows.upkeep.backup import backup
from beliefwax.flows.upkeep.retention import Retention
from beliefwax.flows.upkeep.verify import verify
from tests.faults.harness import Flow, read_count
from tests.support import beliefwax, episode, write_lines

DAY = 86_400


def batch(number, time):
    """Ten episodes, and a question with its answer in a session that never ends."""
    when = {"time": time.isoformat()}
    episodes = [
        episode(10 * number + at, owner_agent_id=f"agent-{at % 3}", **when) for at in range(10)
    ]
    answer = {"id": f"q{number}", "kind": "public_api", "session": "s", "answer": "no", **when}
    return {"episodes": episodes, "answers": [answer]}


def test_a_running_store_sheds_its_history_through_backups_and_a_kill(tmp_path):
    events, store, twin = tmp_path / "events", tmp_path / "store", Models()
    folder, sent, over = StoreFolder(store), [], threading.Event()

    def send():
        sent.append(batch(len(sent), datetime.now(UTC)))
        for stream, own in sent[-1].items():
            write_lines(events / f"{stream}.jsonl", own)
        write_lines(events / "vetoes.jsonl", [b"{"])

    def feed():
        while not over.wait(0.05):
            send()

    def generation():
        return manifest.pruned.generation if (manifest := folder.manifest()) else 0

    send()
    threading.Thread(target=feed, daemon=True).start()
    run = (events, "--store", store, "--follow", "--keep", "2s", "--checkpoint-every", 0.1)
    try:
        with Flow(*run) as flow:
            flow.until(lambda: generation() >= 2)
            updates = Store(store).scan("belief_updates")
            for _ in range(3):
                backup(folder, folder.state, StoreFolder(tmp_path / "backup"))
                assert verify(StoreFolder(tmp_path / "backup"), tmp_path / "backup/state")[1] == []
                assert updates.collect()["seq"].is_unique().all()
        with Flow(*run) as flow:
            killed_at = generation()
            flow.until(
                lambda: generation() > killed_at and folder.manifest().pruned.sessions_before
            )
            over.set()
            flow.until(lambda: read_count(store) == 12 * len(sent))
            assert "Still trying" not in flow.stop()
    finally:
        over.set()
    for stream in ("episodes", "answers"):
        twin.apply(stream, [event for each in sent for event in each[stream]])
    for name in ("beliefs", "track-record", "yield", "waits", "open-escalations"):
        assert_frame_equal(Store(store).query(name), twin.query(name))
    rows, faults = verify(folder, folder.state)
    assert faults == []
    for ledger in ("belief_updates", "events_episodes", "queen_lines", "dead_letters", "progress"):
        assert folder.manifest().pruned.rows[ledger] > 0
        assert len(pl.read_parquet(store / "tables" / ledger / "*.parquet")) == rows[ledger]
    (late,) = Models.from_store(store).apply("answers", sent[0]["answers"])
    assert "pruned" in late.reason


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """The first run read events of 100 days ago, and the second of today."""
    folder = tmp_path_factory.mktemp("keep")
    for number, days in enumerate((100, 0)):
        for stream, own in batch(number, datetime.now(UTC) - timedelta(days)).items():
            write_lines(folder / "events" / f"{stream}.jsonl", own)
        beliefwax("run", folder / "events", "--store", folder / "store")
    return folder / "store"


@pytest.fixture
def folder(two_runs, tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "_LAST_WAIT", 0)
    return StoreFolder(shutil.copytree(two_runs, tmp_path / "store"))


def keep_30_days(folder):
    Retention(folder, 30 * DAY, threading.Lock()).finish()
    return Store(folder.path).ledger("belief_updates").height


def test_a_file_outlasts_the_query_that_began_before_it_was_pruned(folder):
    beliefs, files = Store(folder.path).beliefs(), folder.ledger_files("belief_updates")
    Retention(folder, 1000 * DAY, threading.Lock()).finish()  # as when the run began
    with open_ledgers(Store(folder.path)) as earlier:
        assert keep_30_days(folder) == 10
        assert earlier.scan("belief_updates").collect().height == 20
        assert_frame_equal(Store(folder.path).beliefs(), beliefs)
        assert verify(folder, folder.state)[0]["belief_updates"] == 10
    assert keep_30_days(folder) == 10
    assert folder.ledger_files("belief_updates") == [files[0], files[2]]


def test_a_query_that_began_before_any_pruning_is_told_of_it(folder):
    with pytest.raises(BeliefwaxError, match="pruned while"), open_ledgers(Store(folder.path)):
        keep_30_days(folder)


def test_the_sessions_of_a_backlog_are_not_pruned_until_a_period_after_it_was_read(folder):
    keep_30_days(folder)
    assert folder.manifest().pruned.rows["queen_lines"] == 2
    assert folder.manifest().pruned.sessions_before is None


def test_files_wait_for_a_backup_and_for_an_export(folder):
    with locks.reading(folder):
        assert keep_30_days(folder) == 20
    save_exports(folder, {"lake": {"belief_updates": {0: (1, 0, 9)}}})
    assert keep_30_days(folder) == 20
    save_exports(folder, {"lake": {"belief_updates": {0: (1, 0, 10)}}})
    assert keep_30_days(folder) == 10


def test_a_scan_stays_valid_and_answers_as_the_ledger_does(folder):
    scan, rows = (
        Store(folder.path).scan("belief_updates"),
        Store(folder.path).ledger("belief_updates"),
    )
    for ask in (
        lambda frame: frame,
        lambda frame: frame.select(pl.len()),
        lambda frame: frame.filter(agent="agent-1").select("seq").sort("seq"),
        lambda frame: frame.head(12).filter(agent="agent-1"),
        lambda frame: frame.filter(agent="agent-1").head(4),
        lambda frame: frame.join(frame.select("seq"), on="seq").sort("seq"),
    ):
        assert_frame_equal(ask(scan).collect(), ask(rows.lazy()).collect())
    keep_30_days(folder)
    assert scan.collect().height == 10


def test_periods():
    assert [period(text) for text in ("30d", "1.5h", "90m", "2w")] == [
        30 * DAY,
        5400,
        5400,
        14 * DAY,
    ]
    for text in ("30", "6M", "0s", "-1d", "99999w"):
        with pytest.raises(typer.BadParameter):
            period(text)
