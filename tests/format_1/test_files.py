"""A store of format 1 that has read files, which every later version must continue.

Commit 71d1a11 wrote `files/store/` from `files/before/` under `files/rules.toml`. Two of those
files end in half a line, and `files/after/` holds them and one Parquet file once they had grown.
`files/beliefs.csv` is what that commit made of both. None of it may ever be written again.
"""

import gzip
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import Store
from beliefwax.connectors.store.recovery import read_committed
from tests.connectors.files.reading import Source
from tests.support import beliefwax, episode, write_lines

HERE = Path(__file__).parent / "files"
READ_BEFORE, READ_AFTER = 46, 57


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(HERE / "store", tmp_path / "store")


@pytest.fixture
def events(tmp_path):
    return shutil.copytree(HERE / "before", tmp_path / "events")


def pretend_it_read(folder, store):
    """Format 1 knows a file by its absolute path, so put this folder into the saved positions."""
    with closing(sqlite3.connect(store / "state" / "part-0.sqlite3")) as database, database:
        saved = "SELECT rowid, ser_change FROM snaps WHERE state_key = 'files-episodes'"
        for row, state in database.execute(saved).fetchall():
            moved = {str(folder / Path(path).name): at for path, at in pickle.loads(state).items()}
            change = "UPDATE snaps SET ser_change = ? WHERE rowid = ?"
            database.execute(change, (pickle.dumps(moved), row))


def counts(store):
    return Store(store).status().select("read", "duplicates", "dead_letters").sum().row(0)


@pytest.mark.parametrize("has_moved", [False, True])
def test_it_neither_refuses_nor_repeats_its_files(store, events, has_moved):
    pretend_it_read(events.with_name("elsewhere") if has_moved else events, store)
    beliefwax("run", events, "--store", store)
    assert counts(store) == (READ_BEFORE, 0, 2)

    shutil.copytree(HERE / "after", events, dirs_exist_ok=True)
    beliefwax("run", events, "--store", store, "--rules", HERE / "rules.toml")
    assert counts(store) == (READ_AFTER, 0, 2)
    expected = pl.read_csv(HERE / "beliefs.csv")
    beliefs = Store(store).query("beliefs").select(expected.columns)
    assert_frame_equal(beliefs, expected, check_dtypes=False, rel_tol=1e-12, abs_tol=1e-15)


def test_it_refuses_a_file_that_has_changed(store, events):
    pretend_it_read(events, store)
    sheet = events / "episodes-2.csv"
    sheet.write_bytes(sheet.read_bytes().replace(b"b3;", b"b9;"))
    assert "has changed" in beliefwax("run", events, "--store", store, status=1).stderr


def test_files_that_were_renamed_compressed_and_rotated_since_give_only_what_is_new(store, events):
    pretend_it_read(events, store)
    shutil.copytree(HERE / "after", events, dirs_exist_ok=True)
    (events / "episodes-5.parquet").rename(events / "episodes-9.parquet")
    for log in (events / "episodes-1.csv", events / "episodes-6.jsonl"):
        log.with_name(f"{log.name}.1.gz").write_bytes(gzip.compress(log.read_bytes()))
        log.write_bytes(b"")
    write_lines(events / "episodes-6.jsonl", [episode()])
    source = Source(events)
    source.state = read_committed(store / "state").files("episodes")
    assert len(source.run()) == READ_AFTER - READ_BEFORE + 1
    assert not any(key.startswith("/") for key in source.state), "every position is upgraded"
    assert source.run(events.rename(events.with_name("moved"))) == []


def test_piped_records_that_a_killed_run_left_are_applied_once(store, events):
    (inbox := store / "state" / "inbox" / "episodes").mkdir(parents=True)
    (inbox / "00000002-000.open").write_text("/dev/stdin")
    for line, suffix in ((2, "read"), (4, "new")):
        values = [msgspec.json.encode(episode(1000 + line)), b"cut short"]
        segment = ("/dev/stdin", values, [line - 1, line], {1: "too few cells"})
        (inbox / f"00000002-000-{line:015}.{suffix}").write_bytes(msgspec.msgpack.encode(segment))
    assert "episodes up to line 4" in beliefwax("run", events, "--store", store).stderr
    assert counts(store) == (READ_BEFORE + 4, 0, 4)
    assert not any(inbox.iterdir())
