"""Real runs that are killed while their files are rotated or sorted."""

import gzip
import random
import shutil
import signal

import pytest

from beliefwax.analytics import BeliefwaxError, Store
from tests.connectors.mapping.maps import write_map
from tests.faults.harness import QUICK, Flow, episodes
from tests.support import beliefwax, write_lines


def applied(store):
    try:
        return Store(store).status()["applied"].sum()
    except BeliefwaxError:  # no store yet
        return 0


def ticks_by_agent(store):
    kept = Store(store).ledger("events_episodes").sort("seq")
    return dict(kept.group_by("owner_agent_id").agg("tick").rows())


@pytest.mark.parametrize("named", ["file", "folder"])
def test_a_followed_log_is_read_once_across_rotations_and_kills(tmp_path, named):
    log, store = write_lines(tmp_path / "logs" / "episodes.jsonl", []), tmp_path / "out"
    arguments = (log if named == "file" else log.parent, "--store", store, *QUICK)
    written = 0

    def write():
        nonlocal written
        write_lines(log, episodes(written, written := written + 300))

    def rotate(how):
        write()
        how(log, old := log.with_name(f"{log.name}-{20260000 + written}"))
        log.write_bytes(b"")
        write()
        return old

    for how in (shutil.move, shutil.copy):
        with Flow(*arguments, "--follow") as flow:
            write()
            flow.until(lambda: applied(store) == written)
            rotate(how)
            flow.until(lambda: applied(store) == written)
            old = rotate(how)
            flow.signal(signal.SIGKILL)
        old.with_name(f"{old.name}.gz").write_bytes(gzip.compress(old.read_bytes()))
        old.unlink()
    beliefwax("run", *arguments)
    assert Store(store).status()["read"].sum() == written
    assert ticks_by_agent(store) == {f"agent-{n}": list(range(n, written, 101)) for n in range(101)}


def test_a_sorted_file_is_read_once_and_in_order_across_a_kill(tmp_path):
    rows, store = 150_000, tmp_path / "out"
    lines = [b"p%d,%d" % (n % 7, n) for n in random.Random(1).sample(range(rows), rows)]
    log = write_lines(tmp_path / "log.csv", [b"who,n", *lines])
    rules = {"order_by": "n", "tick": "n", "location_id": "'depot'", "tags": "'queue_served'"}
    arguments = (log, "--map", write_map(tmp_path, **rules), "--store", store)
    with Flow(*arguments, "--checkpoint-every", "0.01") as flow:
        flow.until(lambda: applied(store))
    assert applied(store) < rows
    beliefwax("run", *arguments)
    assert ticks_by_agent(store) == {f"p{n}": list(range(n, rows, 7)) for n in range(7)}
