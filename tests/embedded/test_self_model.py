import dataclasses
import json
import pickle
import random
import threading
from itertools import count

import numpy as np
import pytest

from beliefwax.analytics import Store
from beliefwax.embedded import Models, NullSelfModel, SelfModel
from beliefwax.producer import BeliefwaxError
from tests.support import NOON, beliefwax, wait_for, write_lines

NOMINAL = {"tokens": 1000, "calls": 10}


class Clock:
    def __init__(self):
        self.seconds = NOON / 1000

    def __call__(self):
        return self.seconds


class Source:
    def __init__(self, value):
        self.value, self.calls = value, 0

    def __call__(self):
        self.calls += 1
        if isinstance(self.value, Exception):
            raise self.value
        return self.value


def test_soft_is_flagged_hard_is_read_again_and_then_the_fallback_stands(caplog):
    clock, budgets = Clock(), Source({"tokens": np.int64(900), "calls": 2})
    me = SelfModel(7, {"resource": budgets}, nominal=NOMINAL, clock=clock)

    def after(seconds):
        clock.seconds += seconds
        snapshot = me.snapshot()
        own = snapshot["RESOURCE"]
        assert snapshot.stale == own.stale
        return own.staleness, dict(own.value), budgets.calls, me.alerts["RESOURCE"]

    left = {"tokens": 900, "calls": 2}
    assert after(0) == after(5) == ("fresh", left, 1, 0)
    assert after(5) == ("soft", left, 1, 0)
    assert after(0.5) == ("fresh", left, 2, 1)
    budgets.value = OSError("the meter is down")
    assert after(11) == ("hard", {"tokens": 500, "calls": 2}, 3, 2)
    assert after(1) == ("hard", {"tokens": 500, "calls": 2}, 4, 2)
    assert caplog.text.count("hard-stale") == 2 and caplog.text.count("the meter is down") == 1
    me.set_threshold("resource", 60)
    assert after(0) == ("fresh", left, 4, 2)


def test_a_source_that_hangs_holds_up_nothing_and_its_late_answer_counts():
    release, calls = threading.Event(), count(1)

    def hangs():
        release.wait()
        return {"tokens": next(calls)}

    sources = {"RESOURCE": hangs, "SOCIAL": lambda: {"bo": 0.5}}
    me = SelfModel("ada", sources, nominal=NOMINAL, timeout=0.2, clock=Clock())
    for _ in range(3):
        assert me.snapshot()["RESOURCE"] == ({"tokens": 500, "calls": 5}, "hard", None)
    assert wait_for(lambda: me.snapshot()["SOCIAL"].value) == {"bo": 0.5}
    release.set()
    wait_for(lambda: me.snapshot()["RESOURCE"].value == {"tokens": 1})


def test_the_loop_reads_only_what_is_stale_and_a_sixth_domain_is_one_more_source():
    async def mood():
        return {"calm": [0.5, 1]}

    clock, budgets, peers = Clock(), Source({"tokens": 1}), Source(None)
    sources = {"RESOURCE": budgets, "SOCIAL": peers, "EMOTIONAL": mood}
    with SelfModel("ada", sources, interval=0.01, timeout=30, clock=clock) as me:
        clock.seconds += 6
        wait_for(lambda: budgets.calls == 2)
    assert (budgets.calls, peers.calls) == (2, 1)
    assert me.snapshot().to_dict()["emotional"] == {"calm": [0.5, 1]}
    assert "self-model" not in [thread.name for thread in threading.enumerate()]


def test_a_snapshot_cannot_be_changed_not_even_through_its_source():
    mood = {"calm": [1]}
    sources = {"MOOD": lambda: mood, "COMPETENCE": lambda: [("sums", True)]}
    snapshot = SelfModel("ada", sources, timeout=30).snapshot()
    mood["calm"].append(2)
    assert snapshot["mood"].value == {"calm": (1,)}
    assert snapshot.competence["sums"]["score"] == pytest.approx(0.55)
    with pytest.raises(dataclasses.FrozenInstanceError):
        snapshot.agent = "bo"
    copy = pickle.loads(pickle.dumps(snapshot))
    assert copy == snapshot
    for mapping in (snapshot.domains, snapshot["mood"].value, copy.competence["sums"]):
        with pytest.raises(TypeError):
            mapping["score"] = 1


def test_no_reader_sees_half_a_refresh():
    version = Source(0)
    sources = {
        "SOCIAL": lambda: {f"peer-{n}": version() / 100 for n in range(50)},
        "MOOD": lambda: version() / 100,
    }
    me = SelfModel("ada", sources, timeout=30)
    me.refresh()

    def refresh():
        for version.value in range(30):
            me.refresh()

    (writer := threading.Thread(target=refresh)).start()
    while True:
        is_last, snapshot = not writer.is_alive(), me.snapshot()
        assert set(snapshot["SOCIAL"].value.values()) == {snapshot["MOOD"].value}
        if is_last:
            break
    assert snapshot["MOOD"].value == 0.29


def test_a_bad_item_is_left_out_and_what_send_refuses_is_offered_again(caplog):
    sent, faults = [], [OSError("no broker")]

    def send(vital):
        if faults:
            raise faults.pop()
        sent.append(vital.outcome)

    outcomes = Source([("sums", 1), ("sums", 1.4), ("sums", 0)])
    me = SelfModel("ada", {"COMPETENCE": outcomes}, send=send, timeout=30)
    me.refresh()
    assert not sent and "outcome: expected" in caplog.text and "no broker" in caplog.text
    me.stop()
    assert sent == [1, 0]


def test_a_value_given_for_a_source_is_refused_at_once():
    with pytest.raises(BeliefwaxError, match="RESOURCE: a source is a function"):
        SelfModel("ada", {"RESOURCE": {"tokens": 1}})


def test_the_null_model_stands_in_for_the_real_one():
    with NullSelfModel() as me:
        me.refresh("RESOURCE")
        assert isinstance(me, SelfModel) and not me.snapshot().stale
        assert me.snapshot()["resource"].value == {}


def lived(seed, steps):
    """An agent whose sources have news, none, or an outage: its vitals and its snapshots."""
    rng, clock, vitals, snapshots = random.Random(seed), Clock(), [], []

    def some(*names):
        return rng.sample(names, rng.randint(0, len(names)))

    def heartbeat(module):
        needs = some(*"bcz"["abc".index(module) :])
        counts = {"requests": 20, "errors": rng.randint(0, 20)}
        return counts | {"p99_ms": rng.uniform(1, 300), "sla_ms": 100, "depends_on": needs}

    news = {
        "RESOURCE": lambda: {"tokens": rng.randint(0, 1000)},
        "COMPETENCE": lambda: [(name, rng.random()) for name in some("sums", "maps") * 9],
        "ARCHITECTURE": lambda: {module: heartbeat(module) for module in some(*"abc")},
        "HISTORY": lambda: some("woke", {"ate": 2}) * 9,
        "SOCIAL": lambda: {peer: rng.random() for peer in some("bo", 7)},
        "MOOD": lambda: [rng.random()],
    }
    sources = {domain: Source(make()) for domain, make in news.items()}
    sources["ARCHITECTURE"].value = {}
    sources["HISTORY"].value = []
    options = {"nominal": NOMINAL, "rules": RULES, "timeout": 30, "clock": clock}
    me = SelfModel(f"agent-{seed}", sources, send=vitals.append, **options)
    for _ in range(steps):
        snapshots.append(me.snapshot())
        clock.seconds += rng.choice([1, 5, 10, 30, 60, 61.5, 140])
        for domain, source in sources.items():
            source.value = OSError() if rng.random() < 0.4 else news[domain]()
        if rng.random() < 0.4:
            me.refresh()
    return vitals, snapshots


RULES = {"vitals": {"alpha": 0.2, "recent_history": 20}, "query": {"staleness": {"MOOD": 20}}}


def assert_agrees(results, snapshot):
    asked = {"agent": snapshot.agent, "as_of": snapshot.at}
    (row,), own = results.query("self", **asked).to_dicts(), snapshot.to_dict()
    row |= {name.lower(): json.loads(row[name.lower()]) for name in snapshot.domains}
    assert row | {"at": row["at"].isoformat()} == own
    for name, rows in (("competence", snapshot.competence), ("health", snapshot.health)):
        found = results.query(name, **asked).drop("at", strict=False).to_dicts()
        found = [{k: tuple(v) if isinstance(v, list) else v for k, v in f.items()} for f in found]
        assert found == [dict(each) for each in rows.values()]


def test_every_snapshot_agrees_with_the_results_of_what_was_sent():
    vitals, snapshots = lived(1, 24)
    models = Models(RULES)
    assert {outcome for outcome, _ in models.apply("vitals", vitals)} == {"applied"}
    for snapshot in snapshots:
        assert_agrees(models, snapshot)
    assert {each["RESOURCE"].staleness for each in snapshots} == {"fresh", "soft", "hard"}
    assert len({row["status"] for each in snapshots for row in each.health.values()}) == 3


def test_it_agrees_with_a_run(tmp_path):
    vitals, snapshots = lived(2, 15)
    write_lines(tmp_path / "vitals.jsonl", vitals)
    rules = "vitals = {alpha = 0.2, recent_history = 20}\nquery.staleness.MOOD = 20"
    (tmp_path / "rules.toml").write_text(rules)
    beliefwax("run", "vitals.jsonl", "--rules", "rules.toml", cwd=tmp_path)
    for snapshot in (snapshots[0], snapshots[-1]):
        assert_agrees(Store(tmp_path / "out"), snapshot)
