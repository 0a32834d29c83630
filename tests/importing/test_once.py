"""Whenever an import is run, stopped or killed, each event arrives once."""

import json
import signal
import subprocess
import sys
from collections import Counter

import pytest

from beliefwax.analytics import Store
from beliefwax.schemas.errors import BeliefwaxError
from tests.importing.logs import REJECTED, Rollout, Transcript, calls_in, events_in, every_event
from tests.importing.logs import import_into as imported
from tests.producer.topics import read_topic
from tests.support import COMMAND, Operator, beliefwax, episode, wait_for, write_lines

# Kills the command just before or just after its Nth commit to the index.
KILLED_AT_COMMIT = """
import itertools, os, signal, sys
from beliefwax.cli.main import main
from beliefwax.flows.importing import importer, index

fatal, steps, commit = int(sys.argv.pop(1)), itertools.count(), index.Index.commit

def perhaps_die():
    if next(steps) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)

index.Index.commit = lambda self: (perhaps_die(), commit(self), perhaps_die())
index._CHUNK_EVENTS, importer._COMMIT_EVERY = 4, 0
main()
"""


def transcript():
    session = Transcript().runs("a", "make").runs("b", "rm x", REJECTED, error=True)
    session.hears("[Request interrupted by user for tool use]").hears("why?")
    session.calls("q", "AskUserQuestion", questions=[{"question": "Which?"}])
    session.gets("q", toolUseResult={"answers": {"Which?": "neither"}})
    session.calls("p", "ExitPlanMode", plan="Do it.").gets("p", REJECTED, error=True)
    return session.hears("no, smaller").says("Better?").hears("yes")


def rollout():
    session = Rollout().calls("c", cmd="go test", sandbox_permissions="require_escalated")
    session.keeps_running("c", 7).is_told('Approved command prefix saved:\n- ["go", "test"]')
    return session.calls("d", "write_stdin", session_id=7).exits("d", 1, "FAIL")


def results(folder):
    lines = Counter()
    for row in Operator().feed_mixed(every_event(folder)).rows["queen_lines"]:
        lines[row["id"], row["line"], row["text"], row["time"]] += row["sign"]
    ended = [
        e["episode_id"] for e in events_in(folder, "episodes") if e["tags"] != ["tool_unfinished"]
    ]
    return +lines, sorted(ended), calls_in(folder)


@pytest.mark.parametrize("session", [transcript(), rollout()], ids=["claude-code", "codex"])
def test_a_log_imported_as_it_grows_gives_the_results_of_the_whole(session, log, out, tmp_path):
    whole = session.save(tmp_path / "whole.jsonl")
    imported(tmp_path / "at-once", whole)
    first, *rest = whole.read_bytes().splitlines(keepends=True)
    write_lines(log, [first.strip()])
    for piece in (piece for line in rest for piece in (line[:40], line[40:])):
        assert not imported(out, log).skipped_lines
        log.write_bytes(log.read_bytes() + piece)
    imported(out, log)
    assert results(out) == results(tmp_path / "at-once")
    assert imported(out, log, whole).events == {}


def test_an_unchanged_log_is_not_read_again(log, out):
    imported(out, transcript().save(log))
    totals = imported(out, log)
    assert (totals.unchanged, totals.read.total()) == (1, 0)


def test_a_folder_with_other_events_is_refused(log, out):
    write_lines(out / "episodes.jsonl", [episode()])
    with pytest.raises(BeliefwaxError, match="give a new folder"):
        imported(out, transcript().save(log))


@pytest.fixture
def logs(tmp_path):
    transcript().save(tmp_path / "logs" / "a.jsonl")
    return rollout().save(tmp_path / "logs" / "b.jsonl").parent


def kill_at(step, *arguments):
    script = [sys.executable, "-P", "-c", KILLED_AT_COMMIT, str(step), "import"]
    done = subprocess.run([*script, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stderr


def resume_after(step, *arguments):
    """With the same size of chunk as the import that was killed."""
    kill_at(step, *arguments)
    script = [sys.executable, "-P", "-c", KILLED_AT_COMMIT, "-1", "import"]
    subprocess.run([*script, *map(str, arguments)], check=True)


@pytest.mark.parametrize("step", [4, 10])
def test_kill_9_while_writing_files(logs, out, tmp_path, step):
    imported(tmp_path / "undisturbed", logs)
    resume_after(step, logs, "--output", out)
    assert sorted(map(str, every_event(out))) == sorted(
        map(str, every_event(tmp_path / "undisturbed"))
    )


def test_kill_9_during_fresh(logs, out):
    imported(out, logs)
    before = every_event(out)
    kill_at(1, logs, "--output", out, "--fresh")
    imported(out, logs)
    assert every_event(out) == before


def test_kill_9_after_kafka_has_taken_records(logs, out, broker, prefix):
    imported(out, logs)
    to_kafka = ("--kafka", broker.address, "--topic-prefix", prefix, "--create-topics")
    resume_after(10, logs, *to_kafka, "--partitions", 2)
    for stream in ("episodes", "answers"):
        sent = [json.loads(record.value()) for record in read_topic(broker, prefix + stream)]
        assert sorted(sent, key=str) == sorted(events_in(out, stream), key=str)


def kept(store):
    return sorted(Store(store).ledger("events_episodes")["episode_id"])


def test_a_store_and_its_index_agree_across_kill_9_and_fresh(logs, tmp_path):
    store = tmp_path / "store"
    resume_after(8, "claude-code", logs, "--store", store)
    assert kept(store) == ["a", "b", "p", "q"]
    other = write_lines(tmp_path / "episodes.jsonl", [episode()])
    beliefwax("run", other, "--store", store, "--fresh")
    beliefwax("import", "claude-code", logs, "--store", store)
    assert kept(store) == ["a", "b", "ep-0", "p", "q"]
    beliefs = Store(store).ledger("belief_updates").filter(episode_id="a")
    assert beliefs["reliability"].min() > 0  # the default rules have gained the preset's tags


def test_follow_keeps_up_with_the_usual_folder(home, tmp_path):
    store, session = tmp_path / "store", transcript()
    log = session.save(home / ".claude" / "projects" / "shop" / "s-1.jsonl", slice(3))
    with subprocess.Popen([*COMMAND, "import", "claude-code", "--follow", "--store", store]) as run:
        try:
            wait_for(lambda: (store / "locks" / "running.lock").exists() and kept(store))
            session.save(log, slice(3, None))
            wait_for(lambda: len(kept(store)) >= 4)
        finally:
            run.terminate()
    assert (run.returncode, kept(store)) == (0, ["a", "b", "p", "q"])


def test_with_no_source_the_usual_folders_are_read_and_the_report_written(home, tmp_path):
    transcript().save(home / ".claude" / "projects" / "shop" / "s-1.jsonl")
    rollout().save(home / ".codex" / "sessions" / "2026" / "rollout.jsonl")
    assert "Agents waited" in beliefwax("import", cwd=tmp_path).stdout
    assert kept(tmp_path / "out") == ["a", "b", "c", "d", "p", "q"]
    assert "Agents waited" in (tmp_path / "out" / "report.html").read_text()
