import json
from collections import Counter

import polars as pl
import pytest
from confluent_kafka import Consumer, TopicPartition

from benchmarks.agreement import check_beliefs, expected_beliefs
from benchmarks.bench import Bench
from benchmarks.measuring import BenchmarkError
from benchmarks.peers import job
from benchmarks.workloads import DELTAS, QUEEN, SCENES, USUAL, VITALS, Episodes
from deploy.local.broker import total_offsets

SMALL = Episodes("small", agents=20, places=5)


@pytest.mark.parametrize("workload", [USUAL, QUEEN, SCENES, VITALS, DELTAS], ids=lambda w: w.name)
def test_a_workload_is_the_same_every_time(workload):
    records = list(workload.records(500))
    assert records == list(workload.records(500))
    assert len({value for _, _, value in records}) == 500
    assert {stream for stream, _, _ in records} == set(workload.streams)


def test_the_first_episodes_visit_every_belief_and_are_keyed_by_agent():
    episodes = [(key, json.loads(value)) for _, key, value in SMALL.records(100)]
    assert all(key == episode["owner_agent_id"] for key, episode in episodes)
    assert len({(key, episode["location_id"]) for key, episode in episodes}) == 100


def test_as_many_records_are_spoilt_as_the_workload_says():
    bad = Episodes("bad", bad_every=100)
    spoilt = set(bad.records(1050)) - set(USUAL.records(1050))
    assert len(spoilt) == bad.bad_records(1050) == 10


def beliefs_of_the_peers(count):
    beliefs = {}
    for _, agent, value in SMALL.records(count):
        episode = json.loads(value)
        key = agent, episode["location_id"]
        beliefs[key] = job.update(beliefs.get(key, job.NO_BELIEF), episode)
    rows = [(*key, *belief) for key, belief in beliefs.items()]
    return pl.DataFrame(rows, ["agent", "place", *job.COLUMNS[5:]], orient="row")


def test_the_check_accepts_a_fold_of_the_episodes_and_refuses_any_slip():
    found, expected = beliefs_of_the_peers(3000), expected_beliefs(SMALL, 3000)
    check_beliefs("peer", found, expected)
    for slip in (
        found.head(-1),
        found.with_columns(pl.col("safety") + 1e-9),
        found.with_columns(pl.col("episodes") + 1),
    ):
        with pytest.raises(BenchmarkError, match="peer ended with the wrong beliefs"):
            check_beliefs("peer", slip, expected)


def test_a_backlog_is_filled_once_with_each_agent_on_one_partition(broker, prefix, tmp_path):
    bench, workload = Bench(broker.address, tmp_path, rounds=1), Episodes(prefix, agents=20)
    bench.backlog(workload, 400)
    topic = bench.backlog(workload, 400) + "episodes"
    assert total_offsets(broker.address, [topic]) == 400
    with Consumer({"bootstrap.servers": broker.address, "group.id": prefix}) as consumer:
        consumer.assign([TopicPartition(topic, partition, 0) for partition in range(4)])
        homes = {(message.key(), message.partition()) for message in consumer.consume(400, 60)}
    assert list(Counter(agent for agent, _ in homes).values()) == [1] * 20
