"""`run`, as a user meets it."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest
import typer.main

from beliefwax.cli.app import app
from tests.faults.harness import episodes
from tests.support import COMMAND, beliefwax, encode, episode, write_lines


def rows(*arguments, **options):
    done = beliefwax(*arguments, "--format", "jsonl", **options)
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_every_record_ends_in_one_way_and_the_summary_says_which(tmp_path):
    bad = episode(3, channel="\x1b[2JSHOUT")
    log = write_lines(tmp_path / "Episodes.jsonl", [episode(), episode(), bad, episode(2, tags=[])])
    env = os.environ | {"BELIEFWAX_STORE": str(tmp_path / "store")}
    done = beliefwax("run", log, env=env)
    assert not done.stdout
    assert "4 read, 1 applied, 1 ignored, 1 duplicate, 1 dead letter\n" in done.stderr
    assert "1 refused: channel: `\\x1b[2JSHOUT` is not one of" in done.stderr
    (status,) = rows("status", env=env)
    assert (status["read"], status["position"], status["lag"]) == (4, f"{log}:4", 0)
    (letter,) = rows("query", "dead-letters", env=env)
    assert (letter["position"], letter["record"]) == (f"{log}:3", encode(bad).decode())


def test_a_run_that_refuses_every_record_fails(tmp_path):
    log = write_lines(tmp_path / "episodes.jsonl", [episode(importance=8)])
    done = beliefwax("run", log, "--store", tmp_path / "store", status=1)
    assert "every record was refused" in done.stderr


@pytest.mark.parametrize(
    "call",
    ["", "x --publish", "x --process-id 0", "x --processes 17", "--kafka x --streams episodez"],
)
def test_a_wrong_call_exits_2(call, tmp_path):
    beliefwax("run", *call.split(), status=2, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_terminal_shows_progress(tmp_path):
    log = write_lines(tmp_path / "episodes.jsonl", episodes(0, 10))
    ours, theirs = pty.openpty()
    command = [*COMMAND, "run", log, "--follow", "--store", tmp_path / "store"]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as flow:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how a terminal says that its program has gone
            while b"Read 10 records" not in shown:
                shown += os.read(ours, 4096)
            flow.terminate()
            while more := os.read(ours, 4096):
                shown += more
    assert flow.returncode == 0
    assert b"10 read, 10 applied" in shown


def test_each_command_has_an_example_and_takes_a_store():
    for name, command in typer.main.get_command(app).commands.items():
        assert f"beliefwax {name}" in command.help
        assert any("--store" in parameter.opts for parameter in command.params), name


def test_help_loads_no_heavy_library():
    done = beliefwax("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"bytewax", "confluent_kafka", "numpy", "polars", "pyarrow"}


def test_ids_that_look_alike_are_named_though_they_come_in_two_runs(tmp_path):
    log, said = tmp_path / "episodes.jsonl", []
    for number, place in enumerate(["depot", "Depot"]):
        write_lines(log, [episode(number, location_id=place)])
        said.append(beliefwax("run", log, "--store", tmp_path / "store").stderr)
    assert "letter case" not in said[0]
    assert "`depot` does not count as `Depot`, though they differ only in letter case" in said[1]
