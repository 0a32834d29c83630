"""Several processes share the work of a backfill, and a shard cannot tell."""

import pickle
from collections import defaultdict

import bytewax.operators as op
import numpy as np
import pyarrow as pa
import pytest
from bytewax import testing
from bytewax.dataflow import Dataflow
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from beliefwax.analytics import Store
from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.once import read_once
from beliefwax.connectors.mapping.spec import load_map
from beliefwax.connectors.mapping.step import apply_map, map_step
from beliefwax.flows.shuffle.parts import Dealer, Gatherer, Part, Scatterer
from beliefwax.flows.shuffle.placement import process_of
from beliefwax.operators.runtime.batch import whole
from beliefwax.schemas.decoding.batches import decode
from beliefwax.schemas.messages import Records, Signal
from tests.connectors.mapping.maps import write_map
from tests.faults.harness import episodes, killed_at
from tests.fuzz import as_file
from tests.support import beliefwax


def poll(stream, first, size, from_kafka=False):
    offsets = np.arange(first, first + size)
    return Records(stream, "test", [b""] * size, offsets, offsets * 0 if from_kafka else None)


def prepared(part):
    """Each record's key is its offset."""
    table = lambda records: pa.record_batch({"offset": records.offsets})  # noqa: E731
    return Part(part.ticket, [whole(r.stream, {"key": r.offsets}, table(r)) for r in part.items])


@pytest.mark.parametrize("processes", [2, 3])
def test_keys_are_where_bytewax_puts_them(processes):
    flow, found = Dataflow("placement"), {}
    keys = op.input("keys", flow, testing.TestingSource([(str(n), n) for n in range(64)], 64))
    placed = op.stateful_map("place", keys, lambda state, value: (state, value))
    op.inspect_debug("where", placed, lambda _, item, __, worker: found.update({item[0]: worker}))
    op.output("out", placed, testing.TestingSink([]))
    testing.cluster_main(flow, [], 0, worker_count_per_proc=processes)
    assert found == {str(n): process_of(str(n), processes) for n in range(64)}


POLLS = st.tuples(st.sampled_from(["episodes", "scenes"]), st.integers(1, 6000), st.booleans())


@settings(max_examples=40)
@given(st.integers(1, 5), st.lists(st.lists(POLLS, min_size=1), max_size=4), st.randoms())
def test_each_process_gets_its_own_records_in_order_however_parts_arrive(count, batches, chance):
    dealer, holders = Dealer(0, count), [process_of(str(n), count) for n in range(8)]
    read, on_the_way = defaultdict(int), []
    for batch in batches:
        polls = []
        for stream, size, from_kafka in batch:
            polls.append(poll(stream, read[stream], size, from_kafka))
            read[stream] += size
        for decoder, part in pickle.loads(pickle.dumps(dealer(polls))):
            on_the_way += Scatterer(decoder, count, holders)([prepared(part)])
    chance.shuffle(on_the_way)

    gatherers, got = [Gatherer() for _ in range(count)], defaultdict(list)
    for process, part in on_the_way:
        for batch in gatherers[process]([part]):
            assert batch.table["offset"].take(batch.rows).to_pylist() == batch["key"].tolist()
            got[process, batch.stream] += batch["key"].tolist()
    for process, gatherer in enumerate(gatherers):
        assert gatherer.gathered[0] == dealer.dealt == len(batches)
        for stream, records in read.items():
            assert got[process, stream] == [n for n in range(records) if holders[n % 8] == process]


def test_every_process_gets_its_share_and_the_reader_a_smaller_one():
    dealer, shares = Dealer(0, 3), np.zeros(3)
    for _ in range(30):
        for process, part in dealer([poll("episodes", 0, 10_000)]):
            shares[process] += sum(map(len, part.items))
    assert 0 < shares[0] < shares[1] == pytest.approx(shares[2], rel=0.1)


def test_signals_a_trickle_and_kafka_stay_where_they_were_read():
    for polls in [], [poll("episodes", 0, 100)] * 9, [poll("episodes", 0, 9000, True)] * 9:
        [(process, part)] = Dealer(1, 3)([Signal.COMMITTED, *polls])
        assert (process, len(part.items)) == (1, 1 + len(polls))


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet"])
def test_rows_under_a_map_can_be_decoded_in_another_process(tmp_path, form):
    path = tmp_path / f"log.{form}"
    path.write_bytes(as_file([{"who": "a", "n": 1}, {"who": "b", "n": 70}], form))
    maps = load_map(write_map(tmp_path, importance="n / 10", reliability="1"))
    [(rows, _)] = read_once("episodes", FileInputs((str(path),), map=maps), [path])
    assert b"70" in rows.table.original(1)
    [sent] = map_step(pickle.loads(pickle.dumps(Part(None, [rows]))).items)
    assert decode(sent) == decode(apply_map(rows))
    assert (list(decode(sent).refused), sent.original(1)) == ([1], rows.table.original(1))


def write_file(folder, number):
    events = episodes(2000 * number, 2000 * (number + 1))
    events[7]["importance"], events[8] = 7.0, events[0]
    form = ("jsonl", "parquet", "csv")[number % 3]
    (folder / f"episodes-{number:02}.{form}").write_bytes(as_file(events, form))


def test_a_backfill_in_several_processes_through_a_crash_equals_one_in_one(tmp_path):
    folder, one, several = (tmp_path / name for name in ("events", "one", "several"))
    folder.mkdir()
    for number in range(18):
        write_file(folder, number)
        if number == 7:
            beliefwax("run", folder, "--store", several, "--processes", 2)
    killed_at("staged", "run", folder, "--store", several, "--processes", 2)
    beliefwax("run", folder, "--store", several, "--processes", 3)
    beliefwax("run", folder, "--store", one)

    counts = Store(several).status().select("applied", "duplicates", "dead_letters")
    assert counts.rows() == [(18 * 1998, 18, 18)]
    for name in ("belief_updates", "events_episodes", "dead_letters"):
        ledgers = (Store(store).ledger(name).drop("seq", strict=False) for store in (several, one))
        assert_frame_equal(*ledgers, check_row_order=False, check_exact=True)
    # A dead letter is written by the process that decoded its record, and each run has new files.
    assert len(list((several / "tables" / "dead_letters").glob("*.parquet"))) > 2
