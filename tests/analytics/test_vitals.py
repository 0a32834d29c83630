import json
from datetime import UTC, datetime

import pytest
from pytest import approx

from beliefwax.connectors.store import locks
from beliefwax.connectors.store.folder import StoreFolder
from tests.model_cases import at, run, vital

RESOURCES = {"budgets": {"tokens": 900}, "nominal": {"tokens": 1000, "cpu": 4}}
EVERY_DOMAIN = [
    vital("resources", **RESOURCES),
    vital("outcome", capability="code", outcome=True),
    vital("heartbeat", module="m"),
    vital("history", entry="was born"),
    vital("trust", peer="b", trust=0.25),
]


def heartbeat(seconds=0, module="m", **fields):
    return vital("heartbeat", seconds, module=module, **fields)


def health(store, seconds, module="m"):
    (row,) = store.query("health", module=module, as_of=at(seconds)).to_dicts()
    return row


def competence(path, outcomes):
    events = [vital("outcome", n, capability="c", outcome=each) for n, each in enumerate(outcomes)]
    (row,) = run(path, "vitals", events).query("competence").to_dicts()
    return row


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(tmp_path_factory.mktemp("whole"), "vitals", EVERY_DOMAIN)


def test_competence_is_an_average_that_moves_a_tenth_of_the_way(tmp_path):
    # 0.5 -> 0.55 -> 0.495 -> 0.5255
    assert competence(tmp_path, [True, False, 0.8])["score"] == approx(0.5255)


def tilted(slope):
    """Twenty outcomes whose noise is level. Sxx = 665, SSE = 0.2: 3 standard errors = 0.012263."""
    return [0.5 + slope * (n - 9.5) + 0.1 * (1, -1, -1, 1)[n % 4] for n in range(20)]


@pytest.mark.parametrize(
    ("outcomes", "trend"),
    [
        (tilted(0.01226), "stable"),
        (tilted(0.01227), "improving"),
        (tilted(-0.01226), "stable"),
        (tilted(-0.01227), "declining"),
        ([n / 20 for n in range(19)], None),
        ([n / 20 for n in range(20)], "improving"),
        ([0.7] * 33, "stable"),
    ],
)
def test_a_trend_needs_twenty_outcomes_and_three_standard_errors(tmp_path, outcomes, trend):
    assert competence(tmp_path, outcomes)["trend"] == trend


@pytest.mark.parametrize(("since", "slope"), [(99, -49.5 / 83_325), (100, 0)])
def test_a_trend_reads_the_last_hundred(tmp_path, since, slope):
    assert competence(tmp_path, [1] + [0] * since)["slope"] == approx(slope)


@pytest.mark.parametrize(
    ("age", "score", "status"),
    [
        (60, 1, "OK"),
        (60.06, 0.999, "OK"),
        (90, 0.5, "OK"),
        (90.06, 0.499, "ALERT"),
        (108, 0.2, "ALERT"),
        (108.06, 0.199, "DEGRADED"),
        (119.94, 0.001, "DEGRADED"),
        (120, 0, "DEGRADED"),
        (121, 0, "DEGRADED"),
    ],
)
def test_a_heartbeat_alone(whole, age, score, status):
    row = health(whole, age)
    assert (row["score"], row["status"]) == (approx(score), status)
    assert row["errors"] is row["latency"] is row["dependencies"] is None


def test_four_signals_and_their_weights(tmp_path):
    events = [
        heartbeat(0, requests=100, errors=10, p99_ms=400, sla_ms=100, depends_on=["leaf", "ghost"]),
        heartbeat(75, "leaf", requests=10, errors=4),
        heartbeat(75, "top", depends_on=["m"]),
    ]
    store = run(tmp_path, "vitals", events)
    row = health(store, 75)
    # The leaf is (0.3 * 1 + 0.3 * 0.6) / 0.6 = 0.8, and the ghost 0.
    signals = [row[name] for name in ("heartbeat", "errors", "latency", "dependencies")]
    assert signals == approx([0.75, 0.9, 0.25, 0.4])
    assert row["score"] == approx(0.225 + 0.27 + 0.05 + 0.08)
    assert health(store, 75, "top")["score"] == approx((0.3 + 0.2 * 0.625) / 0.5)


def test_errors_and_latency_come_from_the_last_five_minutes(tmp_path):
    events = [
        heartbeat(0, requests=10, errors=10, p99_ms=200, sla_ms=100),
        heartbeat(100, requests=30),
        heartbeat(0, "quiet", requests=5, errors=0, p99_ms=0, sla_ms=0),
    ]
    store = run(tmp_path, "vitals", events)
    edge, past = health(store, 300), health(store, 300.001)
    assert (edge["errors"], edge["latency"]) == (0.75, 0.5)
    assert (past["errors"], past["latency"]) == (1, None)
    assert health(store, 300, "quiet")["score"] == approx(0.5 / 0.8)


def test_a_silent_module_scores_nothing_whatever_it_depends_on(tmp_path):
    store = run(tmp_path, "vitals", [heartbeat(0, depends_on=["leaf"]), heartbeat(299, "leaf")])
    assert [health(store, age)["score"] for age in (300, 300.001)] == [0.4, 0]


def test_dependencies_stand_until_they_are_given_again(tmp_path):
    events = [heartbeat(0, depends_on=["x"]), heartbeat(1000), heartbeat(2000, depends_on=[])]
    store = run(tmp_path, "vitals", events)
    assert [health(store, age)["depends_on"] for age in (1000, 2000)] == [["x"], []]


def test_a_deep_chain_and_huge_counts(tmp_path):
    chain = [heartbeat(0, f"m{n}", depends_on=[f"m{n + 1}"]) for n in range(5000)]
    floods = [heartbeat(0, requests=2**53, errors=2**52) for _ in range(2000)]
    store = run(tmp_path, "vitals", [*chain, *floods, heartbeat(0, "odd", requests=1, errors=5)])
    assert [health(store, 0, name)["score"] for name in ("m0", "m4999", "m")] == [1, 0.6, 0.75]
    assert health(store, 0, "odd")["errors"] == 0


@pytest.mark.parametrize(
    ("domain", "seconds"),
    [("RESOURCE", 5), ("COMPETENCE", 30), ("ARCHITECTURE", 60), ("HISTORY", 120), ("SOCIAL", 300)],
)
def test_staleness_has_two_tiers(whole, domain, seconds):
    ages = (seconds, seconds + 0.001, 2 * seconds, 2 * seconds + 0.001)
    found = [whole.query("freshness", domain=domain, as_of=at(age)) for age in ages]
    assert [rows["staleness"].item() for rows in found] == ["fresh", "soft", "soft", "hard"]
    assert [rows["age_seconds"].item() for rows in found] == approx(ages)


@pytest.mark.parametrize(
    ("age", "resource"), [(10, {"tokens": 900}), (10.001, {"tokens": 500, "cpu": 2})]
)
def test_the_snapshot_halves_nominal_resources_once_they_are_hard_stale(whole, age, resource):
    (row,) = whole.query("self", as_of=at(age)).to_dicts()
    names = ("resource", "competence", "architecture", "history", "social")
    values = [json.loads(row[name]) for name in names]
    assert values == [resource, {"code": approx(0.55)}, {"m": 1}, ["was born"], {"b": 0.25}]
    assert (row["at"], row["stale"], row["social_staleness"]) == (at(age), True, "fresh")


def test_the_fallback_raises_no_budget_and_drops_none(tmp_path):
    budgets = {"low": 10, "high": 900, "owed": -5, "unplanned": 7}
    nominal = dict.fromkeys(("low", "high", "owed"), 1000)
    store = run(tmp_path, "vitals", [vital("resources", budgets=budgets, nominal=nominal)])
    assert json.loads(store.self(as_of=at(11))["resource"].item()) == budgets | {"high": 500}


def test_history_is_the_newest_entries_in_order(tmp_path):
    events = [vital("history", n, entry={"day": n}) for n in range(105)]
    history = json.loads(run(tmp_path, "vitals", events).self()["history"].item())
    assert history == [{"day": n} for n in range(5, 105)]


def test_the_snapshot_has_added_domains(tmp_path):
    events = [vital("refresh", domain=name, value=[name]) for name in ("mood", "agent")]
    store = run(tmp_path, "vitals", events, query={"staleness": {"mood": 2, "agent": 9}})
    (row,) = store.self(as_of=at(3)).to_dicts()
    assert (row["mood"], row["mood_staleness"]) == ('["mood"]', "soft")
    assert (row["agent"], row["agent_"]) == ("a", '["agent"]')


def test_an_added_domain(tmp_path):
    events = [vital("refresh", domain="Mood", value={"calm": True})]
    store = run(tmp_path, "vitals", events, query={"staleness": {"mood": 2}})
    rows = store.query("freshness", as_of=at(3)).select("domain", "staleness", "value").rows()
    assert rows == [("MOOD", "soft", '{"calm":true}')]


def test_the_moment_is_the_newest_vital_unless_a_flow_runs(tmp_path):
    store = run(tmp_path, "vitals", [heartbeat(-3e8), heartbeat(-2e8, agent="b")])
    assert store.query("health", agent="a")["at"].item() == at(-2e8)
    before = datetime.now(UTC)
    with locks.acquire(StoreFolder(tmp_path), "running", 0):
        assert before <= store.query("health", agent="a")["at"].item() <= datetime.now(UTC)
