import subprocess
from contextlib import suppress
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import BeliefwaxError, Store
from beliefwax.analytics import ledgers as ledgers_module
from beliefwax.analytics.catalog import RESULTS, aggregates
from beliefwax.analytics.results.places import latest_beliefs
from beliefwax.analytics.store import open_ledgers
from beliefwax.producer.simulator import simulate
from tests.model_cases import run, stored
from tests.support import COMMAND, Operator, beliefwax, episode, wait_for, write_lines

EVENTS = [episode(1), episode(2, owner_agent_id="agent-2", channel="RUMOR", tags=["queue_denied"])]


def test_an_empty_store_gives_every_result_with_its_columns(tmp_path):
    empty, full = stored(tmp_path / "empty", Operator()), run(tmp_path / "full", "episodes", EVENTS)
    for name in RESULTS:
        assert empty.query(name).schema == full.query(name).schema
        assert empty.query(name).height == (name in ("yield", "waits"))
    assert_frame_equal(empty.explain("a", "b"), full.explain("agent-1", "depot").clear())
    assert empty.places(by="tick").is_empty()
    assert len(empty.analyze()) == len(RESULTS)
    assert "empty so far" in empty.report().read_text()


def test_unknown_names_get_the_nearest(tmp_path, caplog):
    store = run(tmp_path, "episodes", EVENTS)
    with pytest.raises(BeliefwaxError, match="did you mean beliefs"):
        store.query("belief")
    assert store.beliefs(agent="agent-1", place="depot").height == 1
    assert not caplog.messages
    assert store.beliefs(place=["depot", "Deopt"]).height == 2
    assert caplog.messages == ["no place is called `Deopt`; did you mean depot?"]


def test_sql_knows_each_ledger_and_result(tmp_path):
    store = run(tmp_path, "episodes", EVENTS)
    joined = "SELECT count(*) FROM beliefs JOIN belief_updates USING (agent, place)"
    assert store.sql(joined).item() == 2
    assert store.sql("SELECT * FROM false_beliefs").schema == store.query("false-beliefs").schema
    assert store.sql('SELECT * FROM "dead-letters"').schema == store.dead_letters().schema
    assert store.sql("SELECT * FROM dead_letters").schema == store.ledger("dead_letters").schema
    with pytest.raises(BeliefwaxError, match="no table is called `belefs`; did you mean beliefs"):
        store.sql("SELECT * FROM belefs")


def test_diff_gives_what_other_rules_moved(tmp_path):
    before = run(tmp_path / "before", "episodes", EVENTS)
    deaf = run(tmp_path / "deaf", "episodes", EVENTS, places={"channels": {"RUMOR": 0.0}})
    keen = run(tmp_path / "keen", "episodes", EVENTS, places={"channels": {"RUMOR": 0.8}})
    assert before.diff(before).is_empty()
    moved = before.diff(keen, "beliefs")
    assert moved["agent", "measure"].rows() == [("agent-2", "fairness"), ("agent-2", "reliability")]
    assert moved["change"].to_list() == pytest.approx(moved["before"].to_list())
    gone = before.diff(deaf).filter(pl.col("result") == "beliefs")
    assert (gone.height, gone["after"].count()) == (6, 0)


def test_a_refresh_with_nothing_new_reads_no_saved_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(ledgers_module, "_WORTH_SAVING", 1)
    with open_ledgers(run(tmp_path, "episodes", EVENTS)) as ledgers:
        aggregate = latest_beliefs(ledgers)
        ledgers.refresh(aggregate)
        with monkeypatch.context() as patch:
            patch.setattr(pl, "read_parquet", lambda *_: pytest.fail("the rows were read"))
            ledgers.refresh(aggregate)
        unusable = replace(aggregate, reduce=lambda rows: pytest.fail("history was read"))
        assert ledgers.present(unusable).collect().height == 2


def test_saved_reductions_equal_a_full_scan_also_after_a_crash(tmp_path, monkeypatch):
    monkeypatch.setattr(ledgers_module, "_WORTH_SAVING", 1)
    simulate(tmp_path / "all", events=6000)
    logs = {path.name: path.read_bytes().splitlines() for path in (tmp_path / "all").iterdir()}
    store = Store(tmp_path / "out")

    def append(third):
        for name, lines in logs.items():
            part = lines[len(lines) * third // 3 : len(lines) * (third + 1) // 3]
            write_lines(tmp_path / "events" / name, part)

    def read():
        return (tmp_path / "out/store.json").exists() and store.status()["read"].sum()

    def check():
        with open_ledgers(store) as ledgers:
            for each in aggregates(ledgers):
                present, scanned = ledgers.present(each), each.reduce(ledgers.scan(each.ledger))
                assert_frame_equal(present.collect(), scanned.collect(), check_row_order=False)

    append(0)
    follow = [*COMMAND, "run", "events", "--follow", "--checkpoint-every", "0.05"]
    with subprocess.Popen(follow, cwd=tmp_path) as flow:
        try:
            wait_for(lambda: read() > 1990)
            check()
            append(1)
            wait_for(lambda: read() > 2100)
        finally:
            flow.kill()
    check()
    (tmp_path / "out/cache/daily-queen-lines.parquet").write_bytes(b"PAR1 torn")
    append(2)
    beliefwax("run", "events", cwd=tmp_path)
    check()
    assert read() == 6000


def test_a_huge_name_is_cut_in_every_hint(tmp_path, caplog):
    huge = "x" * 900_000
    store = run(tmp_path, "episodes", [*EVENTS, episode(3, owner_agent_id="c", location_id=huge)])
    store.beliefs(place=["x", "?", huge + "y"])
    with pytest.raises(BeliefwaxError, match="it knows xxx") as raised:
        store.explain("c", "depot")
    assert len(caplog.messages) == 3
    assert max(map(len, [*caplog.messages, str(raised.value)])) < 400


def test_a_models_rule_cannot_change_a_query_and_says_so(tmp_path, caplog):
    run(tmp_path, "episodes", EVENTS, places={"alpha": 0.2})
    rules = tmp_path / "rules.toml"
    rules.write_text("places.alpha = 0.2\nquery.beta = 1\nduplicates.window = 5")
    Store(tmp_path, rules=rules).ranking()
    assert not caplog.messages
    rules.write_text("places.alpha = 0.5")
    Store(tmp_path, rules=rules).ranking()
    assert "places.alpha cannot change a result that is stored" in caplog.text


def test_a_negative_cost_is_refused_unless_the_store_has_pinned_it(tmp_path):
    store = run(tmp_path, "episodes", EVENTS, query={"alpha": -2})
    assert store.team_yield(beta=0).height == 1
    for cost in ({"alpha": -1}, {"beta": -0.5}, {"alpha": float("nan")}):
        with pytest.raises(BeliefwaxError, match=next(iter(cost))):
            store.team_yield(**cost)


def test_analyze_names_a_full_disk_and_keeps_its_earlier_results(small_disk):
    store = run(small_disk, "episodes", EVENTS)
    path = store.analyze()[0]
    with suppress(OSError):
        (small_disk / "filler").write_bytes(bytes(32 << 20))
    with pytest.raises(OSError, match=f"No space left.*{path.name}"):
        store.analyze()
    assert_frame_equal(pl.read_parquet(path), store.beliefs())


def test_explain_refuses_more_small_row_groups_than_it_can_search(tmp_path, monkeypatch):
    log, store = tmp_path / "episodes.jsonl", tmp_path / "store"
    beliefwax("run", write_lines(log, [episode()]), "--store", store)
    assert Store(store).explain("agent-1", "depot").height == 1
    monkeypatch.setattr("beliefwax.analytics.ledgers._MOST_FOOTER_BYTES", 100)
    with pytest.raises(BeliefwaxError, match="too many small row groups"):
        Store(store).explain("agent-1", "depot")
