"""Format 1 has no pulls. They must come out as if the episodes had been applied today."""

import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import BeliefwaxError
from beliefwax.connectors.store.folder import StoreFolder, ledger_file_name
from beliefwax.flows.upkeep import upgrade
from tests.model_cases import run
from tests.support import episode

TAGS = ["queue_served", "queue_denied", "queue_fight", "guard_brutal"]


@pytest.fixture
def old(tmp_path, monkeypatch):
    """A store of format 1 whose beliefs change writers between runs; then its true rows."""
    monkeypatch.setattr(upgrade, "_BATCH_ROWS", 7)
    rng = random.Random(0)
    events = [
        episode(n, owner_agent_id=rng.choice("ab"), location_id=rng.choice("xyz"), tick=n)
        | {"tags": rng.sample(TAGS, 2), "tier": rng.choice([1, 3]), "emotion": {"threat": 0.5}}
        for n in range(120)
    ]
    store = run(tmp_path, "episodes", events, places={"initial": {"x": {"fairness": -0.9}}})
    folder = StoreFolder(tmp_path)
    rows, record = store.ledger("belief_updates").sort("tick"), store.query("track-record")
    folder.ledger_files("belief_updates")[0].unlink()
    for number, (writer, part) in enumerate(zip((2, 0, 1), rows.iter_slices(40), strict=True)):
        part = part.reverse() if writer == 0 else part  # a batch need not be in order
        path = folder.tables / "belief_updates" / ledger_file_name(number + 1, writer, 0)
        part.drop(r"^pull\..*$").write_parquet(path)
    manifest = folder.manifest()
    manifest.format = 1
    folder.save(manifest)
    return store, folder, rows, record


def test_the_track_record_needs_no_upgrade(old):
    store, _, _, record = old
    assert store.ledger("belief_updates")["pull.fairness"].is_null().all()
    assert_frame_equal(store.query("track-record"), record)


@pytest.mark.parametrize("files_done", [0, 1, 2])
def test_an_upgrade_fills_in_true_pulls_also_after_a_crash(old, monkeypatch, files_done):
    store, folder, rows, record = old
    rules, rewrite, calls = folder.manifest().pinned_rules(), upgrade._rewrite, []

    def crash(path, ledger, tables):
        calls.append(path)
        rewrite(path, ledger, tables if len(calls) <= files_done else (1 / 0 for _ in tables))

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(upgrade, "_rewrite", crash)
        upgrade.upgrade_ledgers(folder, rules)
    assert_frame_equal(store.query("track-record"), record)
    upgrade.upgrade_ledgers(folder, rules)
    upgraded = pl.read_parquet(folder.tables / "belief_updates").sort("tick")
    assert_frame_equal(upgraded, rows, abs_tol=1e-12)


def test_a_gap_in_a_beliefs_rows_gives_no_made_up_pulls(old):
    folder = old[1]
    folder.ledger_files("belief_updates")[0].unlink()
    with pytest.raises(BeliefwaxError, match="lack their earlier rows"):
        upgrade.upgrade_ledgers(folder, folder.manifest().pinned_rules())
