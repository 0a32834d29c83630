"""The models in one's own process agree with the flow."""

import json
import pickle
import shutil
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from beliefwax.analytics import Store
from beliefwax.embedded import Models, Outcome
from beliefwax.producer import Episode
from beliefwax.producer.simulator import simulate
from beliefwax.schemas.catalog import STREAMS
from tests.support import NOON, beliefwax, episode

FORMAT_1 = Path(__file__).parent.parent / "format_1"
RESULTS = "beliefs track-record yield epistemics transitions memories competence health reasons"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def events_in(folder, stream):
    lines = (folder / f"{stream}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines if line.endswith("}")]


def assert_agree(models, store, results=RESULTS):
    for name in results.split():
        assert store.query(name).height, name
        assert_frame_equal(models.query(name), store.query(name))


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    simulate(folder / "events", events=1500, agents=6, seed=5)
    (folder / "rules.toml").write_text("places.alpha = 0.3")
    beliefwax(
        "run", folder / "events", "--store", folder / "store", "--rules", folder / "rules.toml"
    )
    return folder


@settings(max_examples=4, phases=["generate"])
@given(st.integers().map(Random))
def test_any_batches_in_any_order_of_streams_give_the_results_of_a_run(simulated, chance):
    models = Models({"places": {"alpha": 0.3}})
    left = {stream: events_in(simulated / "events", stream) for stream in STREAMS}
    while streams := [stream for stream in left if left[stream]]:
        stream, size = chance.choice(streams), chance.choice([1, 30, 400])
        batch, left[stream] = left[stream][:size], left[stream][size:]
        assert len(models.apply(stream, batch)) == len(batch)
        if chance.random() < 0.1:
            models.query("beliefs")
            models = pickle.loads(pickle.dumps(models))
    store = Store(simulated / "store")
    assert_agree(models, store)
    agent, place = store.beliefs().row(0)[:2]
    assert_frame_equal(models.explain(agent, place), store.explain(agent, place))


def test_each_event_gets_its_outcome():
    events = [
        Episode(**episode(1)),
        episode(1),
        episode(2, tags=["song"]),
        episode(3, importance=np.float32(8)),
        episode(4, details={"wait_ticks": "long"}),
        episode(5, details={"owner": object()}),
    ]
    with pytest.warns(UserWarning, match="no rule for the tag `song`"):
        outcomes = Models({"events": {"keep": False}}).apply("episodes", events)
    assert outcomes[:3] == [
        Outcome("applied"),
        Outcome("duplicate"),
        Outcome("ignored", "no rule for the tag `song`"),
    ]
    assert [each.outcome for each in outcomes[3:]] == ["refused"] * 3
    assert [each.reason.split()[0] for each in outcomes[3:]] == [
        "importance:",
        "details.wait_ticks:",
        "`object`",
    ]
    assert Models().apply("episodes", []) == []


@pytest.mark.parametrize(
    "frame", [pl.DataFrame, pd.DataFrame, lambda rows: pl.DataFrame(rows).to_arrow()]
)
def test_a_frame_gives_what_its_rows_do(frame):
    rows = [
        episode(
            n, owner_agent_id=7, location_id=n % 2, importance=n / 2, details={"wait_ticks": 99 * n}
        )
        for n in range(1, 4)
    ]
    from_rows, from_frame = Models(), Models()
    assert from_frame.apply("episodes", frame(rows)) == from_rows.apply("episodes", rows)
    assert_frame_equal(from_frame.query("beliefs", agent=7), from_rows.query("beliefs"))
    assert from_frame.explain(7, 1).height == 1


def test_it_goes_on_from_a_store_as_a_run_would(tmp_path):
    store = shutil.copytree(FORMAT_1 / "store", tmp_path / "store")
    results = RESULTS.removesuffix(" reasons")
    for _ in range(2):  # from format 1, and then from this one
        models = Models.from_store(Store(store))
        for folder in ("before", "after"):
            for stream in STREAMS:
                models.apply(stream, events_in(FORMAT_1 / folder, stream))
        beliefwax("run", FORMAT_1 / "after", "--store", store)
        assert_agree(models, Store(store), results)


def test_a_lazy_frame_and_a_structured_array_are_tables_too():
    rows = [(1, 7, "enter", 3), (2, 7, "wave", 3)]
    array = np.rec.fromrecords(rows, names=["id", "room", "type", "actor"])
    for table in (array, pl.from_numpy(array).lazy()):
        assert [each.outcome for each in Models().apply("scenes", table)] == ["applied", "refused"]


def test_queries_take_numpy_values():
    models = Models()
    models.apply("episodes", [episode(n, owner_agent_id=7, tick=n, ms=NOON + n) for n in range(3)])
    first = models.query("beliefs", agent=7, as_of_tick=0)
    assert len(first) == 1 and not first.equals(models.query("beliefs"))
    assert models.query("beliefs", agent=np.int64(7), as_of_tick=np.int32(0)).equals(first)
    assert models.query("beliefs", as_of=np.datetime64(NOON, "ms")).equals(first)
