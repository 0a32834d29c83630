"""A store of format 1, state included, which every later version must open and continue.

`store/` has read `before/`: the vetoes as a file, and the rest from Kafka. It was written once, and
must never be written again. If a change breaks this test, the change needs a migration.
"""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import Store
from beliefwax.connectors.store.recovery import read_committed
from tests.support import beliefwax

HERE = Path(__file__).parent
RESULTS = [
    "beliefs",
    "yield",
    "epistemics",
    "transitions",
    "memories",
    "competence",
    "health",
    "freshness",
    "self",
]


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(HERE / "store", tmp_path / "store")


@pytest.fixture
def run_reference(tmp_path):
    """Runs a new store under the defaults that have changed, as the old one has pinned them."""
    pinned = json.loads((HERE / "store" / "store.json").read_text())["rules"]
    rules = tmp_path / "rules.toml"
    rules.write_text(f"queen.yes_words = {json.dumps(pinned['queen']['yes_words'])}")
    return partial(beliefwax, "run", "--store", tmp_path / "reference", "--rules", rules)


def assert_same_results(store, reference):
    for name in RESULTS:
        expected = Store(reference).query(name)
        assert expected.height, name
        assert_frame_equal(Store(store).query(name), expected)


def test_it_opens_whole(store, tmp_path, run_reference):
    run_reference(HERE / "before")
    assert_same_results(store, tmp_path / "reference")
    assert Store(store).dead_letters()["record"].to_list() == [b"{broken"]
    committed = read_committed(store / "state")
    (vetoes,) = committed.files("vetoes").values()
    read = sum(committed.kafka().offsets.values()) + vetoes["records"]
    assert read == Store(store).status()["read"].sum()


@pytest.mark.parametrize("processes", [1, 2])
def test_it_continues(store, tmp_path, run_reference, processes):
    """`before/` comes again, and only the saved windows and sessions can tell that it is old."""
    inputs = (HERE / "before", HERE / "after")
    beliefwax("run", *inputs, "--store", store, "--processes", processes)
    run_reference(*inputs)
    assert_same_results(store, tmp_path / "reference")
    assert json.loads((store / "store.json").read_text())["runs"] == 2
