"""Crashes and stops at chosen moments, on files."""

import os
import signal
from pathlib import Path

import duckdb
import pytest

from beliefwax.analytics import Store
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.connectors.store.locks import is_running
from tests.faults.harness import QUICK, Flow, assert_undisturbed, episodes, read_count
from tests.support import NOON, beliefwax, wait_for, write_lines


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def log(tmp_path):
    return write_lines(tmp_path / "episodes.jsonl", [*episodes(0, 500), b"{broken"])


def crash(step, *arguments, **faults):
    with Flow(*arguments, faults={"KILL_AT": f"{step}:1", **faults}) as flow:
        flow.ends(-signal.SIGKILL)


def crash_then_another_source_then_all(tmp_path, store, log, **faults):
    veto = {"id": "v", "session": "s", "merged": True, "ms": NOON}
    vetoes = write_lines(tmp_path / "vetoes.jsonl", [veto])
    beliefwax("run", log, "--store", store)
    write_lines(log, episodes(500, 900))
    crash("staged", log, "--store", store, **faults)
    # A run that ends by itself snapshots all that it loaded, which would hide a stale snapshot.
    crash("published", vetoes, "--follow", *QUICK, "--store", store, **faults)
    beliefwax("run", log, vetoes, "--store", store)
    assert_undisturbed(store, log, vetoes)


def test_a_crash_then_another_source_then_a_third_run(tmp_path, store, log):
    crash_then_another_source_then_all(tmp_path, store, log)


def test_that_fails_without_the_touch_of_all_state(tmp_path, store, log):
    with pytest.raises(AssertionError, match="DataFrames are different"):
        crash_then_another_source_then_all(tmp_path, store, log, NO_TOUCH="1")


def test_a_crash_then_no_new_input_then_a_third_run(store, log):
    crash("final-publish", log, "--store", store)
    assert read_count(store) == 0
    assert "Read 0 new records" in beliefwax("run", log, "--store", store).stderr
    assert read_count(store) == 501
    write_lines(log, episodes(400, 900))
    beliefwax("run", log, "--store", store, "--processes", 2)
    assert_undisturbed(store, log)
    glob = str(store / "tables" / "belief_updates" / "*.parquet")
    outside = duckdb.execute("SELECT seq, episode_id, safety FROM read_parquet(?)", [glob])
    ours = Store(store).ledger("belief_updates").select("seq", "episode_id", "safety")
    assert sorted(outside.fetchall()) == sorted(ours.rows())


def test_two_crashes_before_any_commit(store, log):
    crash("staged", log, "--store", store, "--processes", 2)
    crash("mid-staging", log, "--store", store)
    assert read_count(store) == 0
    beliefwax("run", log, "--store", store)
    assert_undisturbed(store, log)
    assert not list((store / "staging").iterdir())


@pytest.mark.parametrize("processes", [1, 2])
def test_a_stop_during_start_up(store, log, processes):
    with Flow(log, "--follow", "--store", store, "--processes", processes) as flow:
        flow.until(lambda: flow.get("/healthz")[0])
        flow.stop()
    with Flow(log, "--follow", "--store", store, "--processes", processes) as flow:
        flow.until(lambda: is_running(StoreFolder(store)))
        flow.stop()
    beliefwax("run", log, "--store", store)
    assert_undisturbed(store, log)


@pytest.mark.parametrize("processes", [1, 2])
def test_ctrl_c_checkpoints_and_publishes(store, log, processes):
    never = ("--checkpoint-every", 3600)
    with Flow(log, "--follow", "--store", store, "--processes", processes, *never) as flow:
        flow.until(lambda: flow.metric("beliefwax_records_total") == 501)
        assert read_count(store) == 0
        flow.signal(signal.SIGINT)
        assert "501 read, 500 applied" in flow.ends(0)
    assert read_count(store) == 501


def test_a_crash_in_native_code_is_not_silent(store, log):
    no_core_file = ("sh", "-c", 'ulimit -c 0; exec "$@"', "-")
    with Flow(log, "--follow", "--store", store, *QUICK, prefix=no_core_file) as flow:
        flow.until(lambda: read_count(store) == 501)
        flow.signal(signal.SIGABRT)
        assert "Aborted" in flow.ends(-signal.SIGABRT)


def workers_of(flow):
    pid = flow.process.pid
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


needs_proc = pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs Linux's /proc")


@needs_proc
@pytest.mark.parametrize(
    ("blow", "cause"), [(signal.SIGKILL, "was killed by SIGKILL"), (signal.SIGSTOP, "froze")]
)
def test_the_supervisor_restarts_the_group_and_names_the_cause(store, log, blow, cause):
    group = ("--processes", 2, "--peer-timeout", 10)
    with Flow(log, "--follow", "--store", store, *group, *QUICK) as flow:
        flow.until(lambda: read_count(store) == 501)
        os.kill(workers_of(flow)[1], blow)
        write_lines(log, episodes(500, 900))
        flow.until(lambda: read_count(store) == 901)
        assert flow.metric("beliefwax_restarts_total") == 1
        assert f"worker 1 {cause}; restarting" in flow.stop()
    assert_undisturbed(store, log)


@needs_proc
def test_the_supervisor_gives_up_on_workers_that_keep_dying(store, log):
    def kill_workers():
        for pid in workers_of(flow) if flow.process.poll() is None else []:
            os.kill(pid, signal.SIGKILL)
        return flow.process.poll() is not None

    with Flow(log, "--follow", "--store", store, "--processes", 2) as flow:
        wait_for(kill_workers)
        assert "gave up after 5 restarts" in flow.ends(1)


def test_workers_end_with_their_supervisor(store, log):
    with Flow(log, "--follow", "--store", store, "--processes", 2, *QUICK) as flow:
        flow.until(lambda: read_count(store) == 501)
        flow.process.kill()
        write_lines(log, episodes(500, 900))
        beliefwax("run", log, "--store", store)
    assert_undisturbed(store, log)
