"""What a store refuses, each before anything changes."""

import json
import os
import shutil

import pytest

from beliefwax.analytics import Store
from tests.faults.harness import QUICK, Flow, assert_undisturbed, episodes, read_count, refused
from tests.support import beliefwax, episode, write_lines


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    write_lines(folder / "episodes.jsonl", episodes(0, 200))
    beliefwax("run", folder / "episodes.jsonl", "--store", folder / "store")
    return folder


@pytest.fixture
def log(original):
    return original / "episodes.jsonl"


@pytest.fixture
def store(original, tmp_path):
    return shutil.copytree(original / "store", tmp_path / "store")


def newest_file(store):
    return max((store / "tables" / "belief_updates").iterdir())


def from_the_future(store):
    manifest = json.loads((store / "store.json").read_text())
    (store / "store.json").write_text(json.dumps(manifest | {"format": 99}))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda store: shutil.rmtree(store / "state"), "the recovery state is missing"),
        (lambda store: shutil.rmtree(store / "tables"), "holds 0 rows, but the state records 200"),
        (
            lambda store: shutil.copy(newest_file(store), newest_file(store).with_stem("copy")),
            "holds 400 rows, but the state records 200",
        ),
        (lambda store: os.truncate(newest_file(store), 100), "not readable as Parquet"),
        (
            lambda store: (store / "state" / "part-0.sqlite3").write_text("?" * 999),
            "cannot be read",
        ),
        (lambda store: (store / "state" / "store-id").write_text("x"), "belongs to another store"),
        (lambda store: (store / "store.json").unlink(), "no store.json"),
        (from_the_future, "format 99"),
    ],
)
def test_a_harmed_store(store, log, harm, cause):
    harm(store)
    assert cause in refused(store, log)


def test_fresh_starts_over_but_not_on_a_mistyped_call(store, log):
    shutil.rmtree(store / "state")
    assert "no such file" in refused(store, log.with_stem("episodes-2"), "--fresh")
    beliefwax("run", log, "--store", store, "--fresh")
    assert_undisturbed(store, log)


def test_changed_rules_are_refused_and_a_new_tag_is_accepted(store, log, tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text("places.alpha = 0.5")
    assert "places.alpha was 0.1, and is now 0.5" in refused(store, log, "--rules", rules)

    rules.write_text("places.tags.song.safety = 1")
    songs = write_lines(tmp_path / "episodes.jsonl", [episode(1, tags=["song"], location_id="inn")])
    beliefwax("run", songs, "--store", store, "--rules", rules)
    write_lines(songs, [episode(2, tags=["song"], location_id="inn")])
    beliefwax("run", songs, "--store", store)  # the rules are pinned now
    assert Store(store).beliefs(place="inn")["episodes"].to_list() == [2]


def test_a_second_writer(store, log):
    with Flow(log, "--follow", "--store", store, "--checkpoint-every", 3600) as flow:
        flow.answers("/readyz", 200)
        assert "another run is writing" in refused(store, log, "--fresh")
        hosts = ("--addresses", "127.0.0.1:1,127.0.0.1:2", "--process-id", 1)
        assert "another run is writing" in refused(store, log, *hosts)
        flow.stop()
    assert_undisturbed(store, log)


def test_a_mistyped_call_leaves_no_store(tmp_path):
    assert "no such file" in refused(tmp_path / "store", tmp_path / "episodes.jsonl")
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize("free_kib", [0, 32, 300])
def test_a_disk_that_is_full_on_the_first_run(small_disk, log, free_kib):
    (small_disk / "filler").write_bytes(bytes((16 << 20) - (free_kib << 10)))
    (said,) = beliefwax("run", log, "--store", small_disk / "store", status=1).stderr.splitlines()
    assert "the disk is full" in said
    (small_disk / "filler").unlink()
    beliefwax("run", log, "--store", small_disk / "store")
    assert read_count(small_disk / "store") == 200


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize("full", ["ledgers", "state"])
def test_a_full_disk(small_disk, tmp_path, full, processes):
    log = write_lines(tmp_path / "episodes.jsonl", episodes(0, 200))
    store, state = tmp_path / "store", small_disk / "state"
    if full == "ledgers":
        store, state = small_disk / "store", tmp_path / "state"
    where = ("--store", store, "--state-dir", state)
    with Flow(log, "--follow", *where, "--processes", processes, *QUICK) as flow:
        flow.until(lambda: read_count(store) == 200)
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(16 << 20))
        write_lines(log, episodes(200, 30_000))
        assert "the disk is full" in flow.ends(1).splitlines()[-1]
    (small_disk / "filler").unlink()
    beliefwax("run", log, *where)
    assert_undisturbed(store, log)
