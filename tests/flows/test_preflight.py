"""A run reads its rules once. What a store refuses is in faults/test_refusals.py."""

import psutil

from beliefwax.connectors.store.folder import StoreFolder
from tests.faults.harness import QUICK, Flow, read_count
from tests.support import beliefwax, episode, write_lines

RULES = "places.alpha = 0.5"


def pinned_alpha(store):
    return StoreFolder(store).manifest().pinned_rules().places.alpha


def test_rules_may_come_through_a_pipe(tmp_path):
    log, store = write_lines(tmp_path / "episodes.jsonl", [episode()]), tmp_path / "store"
    beliefwax("run", log, "--store", store, "--rules", "/dev/stdin", input=RULES)
    assert pinned_alpha(store) == 0.5


def test_restarted_workers_keep_the_rules_that_the_run_began_with(tmp_path):
    log, store = write_lines(tmp_path / "episodes.jsonl", [episode()]), tmp_path / "store"
    (rules := tmp_path / "rules.toml").write_text(RULES)
    with Flow(
        log, "--follow", "--store", store, "--rules", rules, "--processes", 2, *QUICK
    ) as flow:
        flow.until(lambda: read_count(store) == 1)
        rules.unlink()
        psutil.Process(flow.process.pid).children()[0].kill()
        write_lines(log, [episode(1)])
        flow.until(lambda: read_count(store) == 2 and flow.metric("beliefwax_restarts_total"))
        flow.answers("/readyz", 200)
        flow.stop()
    assert pinned_alpha(store) == 0.5
