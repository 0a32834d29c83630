"""A pruned store answers for the present as its unpruned twin does, and goes on as that would."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import BeliefwaxError, Store, folding
from beliefwax.analytics.results.places import latest_beliefs
from beliefwax.analytics.store import open_ledgers
from beliefwax.connectors.store import locks
from beliefwax.connectors.store.folder import StoreFolder, name_parts
from beliefwax.embedded import Models
from beliefwax.flows.upkeep import prune, prune_summaries
from beliefwax.flows.upkeep.backup import backup
from beliefwax.flows.upkeep.verify import verify
from tests.faults.harness import fingerprint, killed_at
from tests.support import beliefwax, episode, write_lines
from tests.upkeep.pruning import (
    COUNTS_OF_RUNS,
    LISTS,
    assert_same,
    present,
    pruned,
    time_of,
    tool_calls,
)

FORMAT_1 = Path(__file__).parent.parent / "format_1"


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """`whole` has read two thirds of `events`, in two runs. `cut` is a copy, pruned twice."""
    folder = tmp_path_factory.mktemp("prune")
    beliefwax("simulate", folder / "all", "--events", 9000, "--agents", 12)
    lines = {path.name: path.read_bytes().splitlines() for path in (folder / "all").iterdir()}
    start, end = (time_of(lines["episodes.jsonl"][at]) for at in (0, -1))
    events, whole = folder / "events", folder / "whole"
    write_lines(events / "episodes-calls.jsonl", [*tool_calls(start, end), b"{"])

    def add_third(number):
        for name, own in lines.items():
            write_lines(events / name, own[len(own) * number // 3 : len(own) * (number + 1) // 3])

    for number in (0, 1):
        add_third(number)
        beliefwax("run", events, "--store", whole, "--processes", 2 - number)
    add_third(2)
    cut, before = shutil.copytree(whole, folder / "cut"), start + (end - start) * 0.45
    pruned(cut, start + (end - start) * 0.2)
    with pytest.MonkeyPatch.context() as patch:  # as in a large store
        patch.setattr(prune_summaries, "_ROWS_AT_ONCE", 1)
        patch.setattr(prune_summaries, "_KEYS_AT_ONCE", 100)
        pruned(cut, before)
    return SimpleNamespace(
        whole=whole, cut=cut, before=before, events=events, present=present(Store(whole))
    )


def copy(store, tmp_path):
    return shutil.copytree(store, tmp_path / store.name)


def test_old_rows_go_and_the_present_stays(stores):
    for ledger, clock in (
        *((name, "seen_time") for name in ("belief_updates", "scene_updates", "vital_updates")),
        *((name, "time") for name in ("queen_lines", "events_episodes", "events_answers")),
        ("memory_changes", "seen_time"),
    ):
        files = sorted(stores.whole.glob(f"tables/{ledger}/*"), key=lambda p: name_parts(p.name))
        rows = pl.concat(map(pl.read_parquet, files))
        left = rows.filter(pl.col(clock) >= stores.before)
        assert 0 < left.height < rows.height
        _, merged = sorted(stores.cut.glob(f"tables/{ledger}/*"))
        assert merged.name == files[-1].name
        assert_frame_equal(pl.read_parquet(merged), left)
    assert_same(present(Store(stores.cut)), stores.present)


def test_later_moments_and_other_query_rules_give_the_same(stores, tmp_path, monkeypatch):
    monkeypatch.setattr(folding, "ROWS_AT_ONCE", 700)  # as in a large store
    rules = tmp_path / "rules.toml"
    first, second = Store(stores.whole).ranking()["place"].sort()[:2]
    rules.write_text(f"[query.groups]\nboth = ['{first}', '{second}']\n")
    whole, cut = (Store(store, rules=rules) for store in (stores.whole, stores.cut))
    assert_same(present(cut, as_of=stores.before), present(whole, as_of=stores.before))
    assert_same(
        present(cut, since=stores.before, less={"places"}),
        present(whole, since=stores.before, less={"places"}),
    )
    for by in ("day", "tick"):
        trend = cut.places(by=by)
        expected = whole.places(by=by).join(trend, on=("place", "dimension", by), how="semi")
        assert trend.height
        assert_frame_equal(trend, expected, check_row_order=False)


def test_with_all_history_gone_the_present_stays_and_the_report_says_so(stores, tmp_path):
    store = copy(stores.cut, tmp_path)
    assert pruned(store, datetime(2999, 1, 1, tzinfo=UTC)).before.year < 2999
    assert not any(pl.read_parquet(path).height for path in store.glob("tables/*/*"))
    assert_same(present(Store(store)), stores.present)
    for each in (store, stores.cut):
        assert "UTC was pruned" in Store(each).report(tmp_path / "report.html").read_text()


def test_a_question_about_pruned_time_is_refused_and_a_list_says_what_it_lacks(stores, caplog):
    cut, earlier = Store(stores.cut), stores.before - timedelta(seconds=1)
    for name, option in (("beliefs", "as_of"), ("yield", "since"), ("tools", "until")):
        with pytest.raises(BeliefwaxError, match=r"history before .* was pruned"):
            cut.query(name, **{option: earlier})
    with pytest.raises(BeliefwaxError, match=r"--as-of-tick: .* pruned"):
        cut.ranking(as_of_tick=1)
    for name in LISTS - {"dead-letters"}:
        cut.query(name)
        assert f"{name} leaves out what was pruned" in caplog.text
    recent = Store(stores.whole).query("answers", since=stores.before)
    assert_frame_equal(cut.query("answers"), recent)


def test_explain_shows_the_pruned_part_as_one_row(stores):
    belief = Store(stores.cut).beliefs().sort("episodes").row(-1, named=True)
    key = belief["agent"], belief["place"]
    whole, cut = (Store(store).explain(*key) for store in (stores.whole, stores.cut))
    one, rest = cut.filter(episode_id="(pruned)"), cut.filter(pl.col("episode_id") != "(pruned)")
    gone = whole.join(rest, on="episode_id", how="anti")
    assert one["episodes"].to_list() == [gone.height]
    assert one["overall"].item() == pytest.approx(gone["overall"].sum())
    assert cut["fairness"].sum() == pytest.approx(belief["fairness"])
    assert Store(stores.cut).explain(*key, by="channel")["episodes"].sum() == belief["episodes"]
    assert "(pruned)" in beliefwax("explain", *key, "--store", stores.cut).stdout


def test_a_backup_of_it_goes_on_as_the_whole_store_does(stores, tmp_path):
    whole, cut = copy(stores.whole, tmp_path), tmp_path / "backup"
    backup(StoreFolder(stores.whole), stores.whole / "state", StoreFolder(cut))
    backup(StoreFolder(stores.cut), stores.cut / "state", StoreFolder(cut))
    assert_same(present(Models.from_store(cut)), stores.present)
    for store in (whole, cut):
        beliefwax("run", stores.events, "--store", store)
    assert_same(present(Store(cut), COUNTS_OF_RUNS), present(Store(whole), COUNTS_OF_RUNS))
    assert verify(StoreFolder(cut), cut / "state")[1] == []
    summary = next(cut.glob("pruned/belief_updates-*"))
    summary.write_bytes(summary.read_bytes()[:40] + b"??" + summary.read_bytes()[42:])
    assert [summary.name in fault for fault in verify(StoreFolder(cut), cut / "state")[1]] == [True]


def test_replay_needs_partial_and_accounts_for_every_record(stores, tmp_path):
    replay = ("replay", "--store", stores.cut, "--to", tmp_path / "new")
    assert "were pruned" in beliefwax(*replay, status=1).stderr
    beliefwax(*replay, "--partial")
    assert Store(tmp_path / "new").status()["read"].equals(stores.present["status",]["read"])


def test_a_new_publisher_gets_the_beliefs_whose_rows_are_gone(stores):
    with open_ledgers(Store(stores.cut)) as ledgers:
        aggregate = latest_beliefs(ledgers)
        assert len(ledgers.changed(aggregate, {}).collect()) == len(stores.present["beliefs",])
        assert ledgers.changed(aggregate, ledgers.mark(aggregate.ledger)).collect().is_empty()


def test_fresh_sets_a_pruned_store_aside_whole(stores, tmp_path):
    store = copy(stores.cut, tmp_path)
    write_lines(store / "imported" / "episodes.jsonl", [episode()])  # it may be the only record
    beliefwax(
        "run", write_lines(tmp_path / "episodes.jsonl", [episode()]), "--store", store, "--fresh"
    )
    assert Store(store).beliefs().height == 1
    assert not list(store.glob("pruned/*"))
    assert_same(present(Store(next(tmp_path.glob("cut.old-*")))), stores.present)


@pytest.mark.parametrize("step", ["before-commit", "mid-transaction"])
def test_a_killed_prune_is_finished_by_running_it_again(stores, tmp_path, step):
    store = copy(stores.whole, tmp_path)
    killed_at(step, "prune", "--store", store, "--before", stores.before.isoformat(), nth=3)
    if step == "before-commit":
        assert Store(store).ledger("queen_lines").equals(Store(stores.whole).ledger("queen_lines"))
    pruned(store, stores.before)
    assert_same(present(Store(store)), stores.present)
    assert verify(StoreFolder(store), store / "state") == verify(
        StoreFolder(stores.cut), stores.cut / "state"
    )


def test_on_a_full_disk_nothing_changes(stores, small_disk):
    store = copy(stores.whole, small_disk)
    held = fingerprint(store)
    (small_disk / "ballast").write_bytes(bytes(shutil.disk_usage(small_disk).free - 150_000))
    with pytest.raises(OSError, match="No space"):
        pruned(store, stores.before)
    assert fingerprint(store) == held


def test_a_store_in_use_is_refused(stores, tmp_path, monkeypatch):
    store = copy(stores.cut, tmp_path)
    held = fingerprint(store)
    with locks.acquire(StoreFolder(store), "leader", 0), pytest.raises(BeliefwaxError, match="run"):
        pruned(store, stores.before)
    monkeypatch.setattr(prune, "_QUERY_SECONDS", 0)
    with open_ledgers(Store(store)), pytest.raises(BeliefwaxError, match="query is still reading"):
        pruned(store, stores.before)
    assert fingerprint(store) == held


def test_a_store_of_format_1_is_pruned(tmp_path):
    store = copy(FORMAT_1 / "store", tmp_path)
    names = ("beliefs", "track-record", "yield", "epistemics", "memories", "competence")
    expected = {(name,): Store(store).query(name) for name in names}
    assert "Pruned" in beliefwax("prune", "--store", store, "--before", "2999-01-01").stderr
    assert Store(store).ledger("belief_updates").is_empty()
    assert_same({key: Store(store).query(*key) for key in expected}, expected)


def test_a_row_with_no_time_goes_only_with_a_later_one_or_when_its_file_is_old(tmp_path):
    events = [
        *(episode(number, location_id=place) for number, place in enumerate(("depot", "yard"))),
        episode(2, time="2020-01-01T00:00:00Z"),
    ]
    store = tmp_path / "store"
    beliefwax("run", write_lines(tmp_path / "episodes.jsonl", events), "--store", store)
    expected = Store(store).query("hearsay")
    done = pruned(store, datetime(2021, 1, 1, tzinfo=UTC))
    assert (done.rows["belief_updates"], done.undated) == (2, 3)
    assert Store(store).ledger("belief_updates")["place"].to_list() == ["yard"]
    assert_frame_equal(Store(store).query("hearsay"), expected)
    assert pruned(store, datetime.now(UTC)).rows["belief_updates"] == 1
