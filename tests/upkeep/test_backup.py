"""A backup is a store at one checkpoint, whatever happens to the run or to the backup."""

import shutil
import threading
from pathlib import Path

import pytest

from beliefwax.analytics import BeliefwaxError, Store
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.upkeep.backup import backup
from beliefwax.flows.upkeep.verify import verify
from tests.faults.harness import (
    Flow,
    assert_undisturbed,
    episodes,
    fingerprint,
    killed_at,
    read_count,
)
from tests.support import beliefwax, write_lines

FORMAT_1 = Path(__file__).parent.parent / "format_1"


def back_up(store, to):
    return backup(StoreFolder(store), store / "state", StoreFolder(to))


def faults(store):
    return verify(StoreFolder(store), store / "state")[1]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A store that has read 9,000 episodes, and its backup at 6,000."""
    folder = tmp_path_factory.mktemp("original")
    log = folder / "episodes.jsonl"
    beliefwax("run", write_lines(log, episodes(0, 6000)), "--store", folder / "store")
    back_up(folder / "store", folder / "copy")
    beliefwax("run", write_lines(log, episodes(6000, 9000)), "--store", folder / "store")
    return folder


@pytest.fixture
def stores(original, tmp_path):
    return [shutil.copytree(original / name, tmp_path / name) for name in ("store", "copy")]


def test_backups_of_a_running_store_are_sound_and_continue_exactly(tmp_path):
    log, store = write_lines(tmp_path / "episodes.jsonl", episodes(0, 100)), tmp_path / "store"
    over, counts = threading.Event(), set()

    def feed():
        for start in range(100, 10**6, 100):
            if over.wait(0.03):
                return
            write_lines(log, episodes(start, start + 100))

    with Flow(
        log, "--follow", "--store", store, "--checkpoint-every", 0.05, "--processes", 2
    ) as flow:
        flow.until(lambda: read_count(store))
        (feeder := threading.Thread(target=feed)).start()
        try:
            while len(counts) < 4:
                back_up(store, tmp_path / "copy")
                assert faults(tmp_path / "copy") == faults(store) == []
                counts.add(read := read_count(tmp_path / "copy"))
                assert Store(tmp_path / "copy").ledger("belief_updates").height == read
        finally:
            over.set()
            feeder.join()
    write_lines(log, episodes(0, 50))  # only a saved window can tell that these are old
    beliefwax("run", log, "--store", tmp_path / "copy")
    assert_undisturbed(tmp_path / "copy", log)


def test_a_second_backup_copies_only_what_is_new(stores, tmp_path):
    store, copy = stores
    again, whole = back_up(store, copy), back_up(store, tmp_path / "new")
    assert 0 < again.bytes < whole.bytes / 2
    assert back_up(store, copy).bytes == 0
    assert Store(copy).beliefs().equals(Store(store).beliefs())


@pytest.mark.parametrize("step", ["before-commit", "after-commit", "mid-transaction"])
def test_a_killed_backup_leaves_the_last_one_or_is_finished_by_the_next(stores, step):
    store, copy = stores
    killed_at(step, "backup", "--store", store, "--to", copy)
    if step == "before-commit":
        assert (read_count(copy), faults(copy)) == (6000, [])
    else:
        with pytest.raises(BeliefwaxError, match="was cut short"):
            faults(copy)
    back_up(store, copy)
    assert (read_count(copy), faults(copy)) == (9000, [])


def test_a_full_disk_leaves_the_last_backup(stores, small_disk):
    store, copy = stores[0], shutil.copytree(stores[1], small_disk / "copy")
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(16 << 20))
    assert "disk is full" in beliefwax("backup", "--store", store, "--to", copy, status=1).stderr
    assert (read_count(copy), faults(copy)) == (6000, [])


def test_it_overwrites_nothing_but_its_own_backup(stores, original, tmp_path):
    store, copy = stores
    beliefwax("run", original / "episodes.jsonl", "--store", copy)
    before = fingerprint(store, copy)
    for source, to, cause in [
        (store, copy, "has been run since"),
        (copy, store, "is not empty"),
        (store, store / "inside", "within the store"),
        (shutil.copytree(FORMAT_1 / "store", tmp_path / "old"), copy, "of another store"),
    ]:
        with pytest.raises(BeliefwaxError, match=cause):
            back_up(source, to)
    assert fingerprint(store, copy) == before


def test_a_store_of_format_1_is_backed_up_as_it_is(tmp_path):
    old, copy = shutil.copytree(FORMAT_1 / "store", tmp_path / "old"), tmp_path / "copy"
    back_up(old, copy)
    assert faults(copy) == []
    for store in (old, copy):
        beliefwax("run", FORMAT_1 / "before", FORMAT_1 / "after", "--store", store)
    for name in ("beliefs", "yield", "memories"):
        assert Store(copy).query(name).equals(Store(old).query(name))


@pytest.mark.parametrize("part", ["tables/belief_updates", "tables/events_episodes", "checkpoints"])
def test_verify_names_a_file_with_one_changed_bit(stores, part):
    path = max((stores[0] / part).iterdir(), key=lambda path: path.stat().st_size)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    (fault,) = faults(stores[0])
    assert fault.startswith(f"{path}: ") and "damaged" in fault


@pytest.mark.parametrize("name", ["exports.json", "alerts.json", "imported/.import/index.sqlite3"])
def test_verify_names_a_damaged_file_beside_the_ledgers(stores, name):
    path = write_lines(stores[0] / name, [b"{ cut short"])
    (fault,) = faults(stores[0])
    assert fault.startswith(f"{path}: damaged")


def test_verify_notices_a_missing_file(stores):
    max((stores[0] / "tables" / "events_episodes").iterdir()).unlink()
    assert "files were deleted" in beliefwax("verify", "--store", stores[0], status=1).stderr
