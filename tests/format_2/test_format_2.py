"""A store of format 2, state included, which every later version must open and continue.

It has read two thirds of each file in `inputs/`, under another path, and the vitals from Kafka. It
was pruned, forgot an agent, and took posts until its server was killed. `expected/` holds what the
version that wrote it answered, before and after it had read the rest. See `write.py`.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import Store
from beliefwax.connectors.store.recovery import read_committed
from beliefwax.embedded import Models
from tests.format_2.write import FORGOTTEN, UNREAD_POSTS, counts, read_inputs
from tests.support import beliefwax

HERE = Path(__file__).parent


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(HERE / "store", tmp_path / "store")


def assert_results(store, moment):
    """Columns may have been added since."""
    for name, rows in json.loads((HERE / "expected" / f"{moment}.json").read_text()).items():
        assert rows, name
        found = json.loads(Store(store).query(name).select(*rows[0]).write_json())
        frames = (pl.DataFrame(each, infer_schema_length=None) for each in (found, rows))
        assert_frame_equal(*frames, rel_tol=1e-12, abs_tol=1e-15)


def records_in(path):
    if path.suffix == ".parquet":
        return pl.read_parquet(path).height
    return len(path.read_bytes().splitlines()) - (path.suffix == ".csv")


def test_it_opens_whole(store):
    assert_results(store, "opened")
    assert any((store / "checkpoints").iterdir())
    assert Store(store).dead_letters()["record"].to_list() == [b"{broken"]
    assert read_committed(store / "state").kafka().offsets
    assert_frame_equal(Models.from_store(store).query("beliefs"), Store(store).beliefs())
    beliefwax("verify", "--store", store)


@pytest.mark.parametrize("processes", [1, 2])
def test_it_continues(store, processes):
    from_kafka = counts(store).filter(stream="vitals")["read"].item()
    assert Store(store).beliefs(agent="poster")["episodes"].item() == 2

    read_inputs(HERE / "inputs", store, "--processes", processes)

    assert_results(store, "continued")
    files = [*(HERE / "inputs" / "events").iterdir(), HERE / "inputs" / "visits.csv"]
    posted = 3 + UNREAD_POSTS
    assert counts(store)["read"].sum() == sum(map(records_in, files)) + from_kafka + posted
    assert Store(store).beliefs(agent="poster")["episodes"].item() == 2 + UNREAD_POSTS
    assert FORGOTTEN in (HERE / "inputs" / "events" / "episodes-1.csv").read_text()
    assert FORGOTTEN not in Store(store).beliefs()["agent"]
