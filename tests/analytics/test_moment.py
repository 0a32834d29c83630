"""Vitals that are dated in the future."""

from datetime import UTC, datetime

import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import ledgers
from beliefwax.connectors.store import locks
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.schemas.ledgers import ProgressRow
from tests.model_cases import at, run, stored, vital
from tests.support import Operator

YEAR_2062 = 36 * 365 * 86_400
RESULTS = ("health", "freshness", "self", "competence")


def heartbeats(agent, *seconds):
    return [vital("heartbeat", each, agent=agent, module="m") for each in seconds]


def statuses(store, **options):
    return dict(store.health(**options).select("agent", "status").rows())


def now():
    return (datetime.now(UTC) - at(0)).total_seconds()


@pytest.mark.parametrize("as_of", [None, at(150), at(900)])
@pytest.mark.parametrize(
    "stray",
    [
        vital("heartbeat", YEAR_2062, module="m", requests=9, errors=9),
        vital("heartbeat", now() + 7200, module="m"),
        vital("trust", YEAR_2062, peer="b", trust=1),
    ],
)
def test_results_are_as_if_it_had_not_come(tmp_path, caplog, stray, as_of):
    before = [*heartbeats("a", 0), vital("trust", peer="b", trust=1)]
    after = [*heartbeats("a", 100, 200), *heartbeats("b", 100, 600)]
    clean = run(tmp_path / "clean", "vitals", before + after)
    store = run(tmp_path / "stray", "vitals", [*before, stray, *after])
    for name in RESULTS:
        assert_frame_equal(store.query(name, as_of=as_of), clean.query(name, as_of=as_of))
    assert caplog.text.count("1 vital, such as one of a dated") == len(RESULTS)


def test_its_sender_is_not_healthy_and_the_others_are(tmp_path):
    store = run(tmp_path, "vitals", heartbeats("a", YEAR_2062) + heartbeats("b", now()))
    assert statuses(store) == {"a": "DEGRADED", "b": "OK"}
    assert store.freshness(agent="a")["staleness"].item() == "hard"
    with locks.acquire(StoreFolder(tmp_path), "running", 0):
        assert statuses(store) == {"a": "DEGRADED", "b": "OK"}


def test_its_values_count(tmp_path):
    events = [
        vital("heartbeat", YEAR_2062, module="m", depends_on=["n"]),
        vital("outcome", YEAR_2062, capability="c", outcome=1),
        *heartbeats("a", 0),
    ]
    store = run(tmp_path, "vitals", events)
    assert store.health()["depends_on"].to_list() == [["n"]]
    assert store.competence().select("outcomes", "last_outcome").row(0) == (1, None)


def test_the_future_is_what_came_after_the_store_last_read(tmp_path):
    operator = Operator().feed("vitals", heartbeats("a", 0) + heartbeats("b", 0, 7200))
    read = dict.fromkeys(ProgressRow.__struct_fields__) | {"stream": "vitals", "records": 3}
    operator.rows["progress"].append(read | {"time": at(10)})
    assert statuses(stored(tmp_path, operator)) == {"a": "OK", "b": "OK"}


def test_a_saved_aggregate_loses_nothing_to_it(tmp_path, monkeypatch):
    monkeypatch.setattr(ledgers, "_WORTH_SAVING", 1)
    store = run(tmp_path, "vitals", heartbeats("a", 0, YEAR_2062))
    assert [store.health()["last_heartbeat"].item() for _ in "12"] == [at(0)] * 2
    assert any((tmp_path / "cache").iterdir())


def test_a_store_that_is_simulated_in_the_future_is_judged_in_its_own_time(tmp_path, caplog):
    later = [YEAR_2062 + seconds for seconds in (0, 300, 600)]
    store = run(tmp_path, "vitals", heartbeats("a", 0, *later) + heartbeats("b", later[0]))
    assert statuses(store) == {"a": "OK", "b": "DEGRADED"}
    assert not caplog.records
