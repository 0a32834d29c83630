import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics.results import memory, scenes, vitals
from beliefwax.analytics.store import open_ledgers
from tests.model_cases import at, random_records, random_scenes, random_vitals, stored
from tests.support import Operator

NAMES = [result.name for module in (scenes, memory, vitals) for result in module.RESULTS]
STREAMS = {
    "scenes": random_scenes(2, rooms=20),
    "deltas": random_records(2, 200),
    "vitals": random_vitals(2, 1500),
}


@pytest.fixture(scope="module")
def at_once(tmp_path_factory):
    operator = Operator()
    for stream, events in STREAMS.items():
        operator.feed(stream, events + events[:5])
    return operator, stored(tmp_path_factory.mktemp("at-once"), operator)


@pytest.mark.parametrize("seed", range(3))
def test_any_split_into_batches_and_restarts_gives_the_same_results(at_once, tmp_path, seed):
    chance, operator = random.Random(seed), Operator()
    for stream, events in STREAMS.items():
        left = events + events[:5]
        while left:
            size = chance.choice([1, 3, 20, 200])
            operator.feed(stream, left[:size])
            left = left[size:]
            if chance.random() < 0.5:
                operator.restart()
    assert operator.outcomes == at_once[0].outcomes
    store = stored(tmp_path, operator)
    for name in NAMES:
        assert store.query(name).height
        assert_frame_equal(store.query(name), at_once[1].query(name), check_exact=True)


@pytest.mark.parametrize("fraction", [0.3, 0.6, 0.9])
def test_each_aggregate_can_go_on_from_its_own_output(at_once, fraction):
    with open_ledgers(at_once[1]) as ledgers:
        of_memory = (memory.latest_items(ledgers), memory.EVIDENCE)
        for aggregate in (scenes.SCENES, *of_memory, *vitals.aggregates(ledgers)):
            reduce, rows = aggregate.reduce, ledgers.scan(aggregate.ledger)
            is_old = pl.col("seq") < pl.col("seq").quantile(fraction)
            parts = [reduce(rows.filter(~is_old)), reduce(rows.filter(is_old))]
            stepwise, whole = reduce(pl.concat(parts)).collect(), reduce(rows).collect()
            key = "seq" if "seq" in whole.columns else ["agent", "outcomes"]
            assert_frame_equal(stepwise.sort(key), whole.sort(key))


@pytest.mark.parametrize("as_of", [None, at(0)])
def test_an_empty_store_gives_the_same_columns(at_once, tmp_path, as_of):
    store = stored(tmp_path, Operator())
    for name in NAMES:
        assert_frame_equal(store.query(name, as_of=as_of), at_once[1].query(name).clear())
