import os
import signal
import subprocess
from contextlib import contextmanager

import psutil

from beliefwax.analytics import Store
from tests.fuzz import as_file
from tests.support import COMMAND, beliefwax, episode, wait_for, write_lines


def episodes(start, end, form="jsonl"):
    return as_file([episode(n) for n in range(start, end)], form)


def counts(store):
    return Store(store).status().select("read", "applied", "dead_letters").sum().row(0)


@contextmanager
def piped_run(store, *flags):
    """A run that has taken in ten episodes, and has no checkpoint of them yet."""
    command = [*COMMAND, "run", "episodes=-", "--store", store, "--checkpoint-every", "600", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdin.write(episodes(0, 10))
            process.stdin.flush()
            wait_for(lambda: any(store.glob("state/inbox/episodes/*10.read")))
            yield process
        finally:
            process.kill()


def test_pipes_of_any_format_are_read_to_their_end(tmp_path):
    pipes = []
    cut_row = b"episode_id,owner_agent_id,tags,importance,reliability,tick\ne,a,t,1,0.9"
    for data in (episodes(5, 10, "parquet"), episodes(10, 15, "csv.zst"), cut_row):
        reading, writing = os.pipe()
        os.write(writing, data)
        os.close(writing)
        pipes.append(reading)
    paths = [f"episodes=/dev/fd/{pipe}" for pipe in pipes]
    cut_short = episodes(0, 5).decode() + '{"episode_id": '
    beliefwax("run", "-", *paths, "--store", tmp_path, input=cut_short, pass_fds=pipes)
    assert counts(tmp_path) == (17, 15, 2)
    assert not any(tmp_path.glob("state/inbox/*/*"))


def test_an_unreadable_pipe_fails_the_run(tmp_path):
    done = beliefwax("run", "-", "--store", tmp_path, input="a,b\n1,2\n", status=1)
    assert "standard input: no header found" in done.stderr


def test_a_silent_pipe_does_not_hold_up_a_stop(tmp_path):
    with piped_run(tmp_path) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert b"episodes up to line 10" in process.stderr.read()
    assert counts(tmp_path) == (10, 10, 0)


def test_a_restarted_worker_reads_again_what_it_had_not_committed(tmp_path):
    with piped_run(tmp_path, "--processes", "2") as process:
        psutil.Process(process.pid).children()[0].kill()
        _, errors = process.communicate(episodes(10, 20), timeout=90)
    assert process.returncode == 0
    assert b"restarting every worker" in errors
    assert counts(tmp_path) == (20, 20, 0)


def test_after_a_kill_the_next_run_applies_what_was_taken_and_says_how_far_that_goes(tmp_path):
    with piped_run(store := tmp_path / "out") as process:
        process.kill()
    done = beliefwax("run", write_lines(tmp_path / "vetoes.jsonl", []), "--store", store)
    assert "an earlier run ended before its end" in done.stderr
    assert "episodes up to line 10" in done.stderr
    assert counts(store) == (10, 10, 0)
