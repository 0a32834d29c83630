"""What the commands that read a store print."""

import csv
import io
import json
import os
import shlex
import subprocess
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from rich.text import Text

from beliefwax.analytics import Store
from beliefwax.cli.options import Format
from beliefwax.cli.output import write
from tests.model_cases import record, run, stored
from tests.support import COMMAND, Operator, beliefwax, episode, write_lines

NAMES = ["</script><b>x", "=1+1", "@SUM(A1)", "[bold]x[/bold]", "\x1b[2Jwiped\nline"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("store")
    events = [
        episode(
            n, owner_agent_id=f"agent-{n // 5}", location_id=NAMES[n % 5], tags=["queue_denied"]
        )
        for n in range(5000)
    ]
    run(path, "episodes", events)
    return path


def written(frame, form, tmp_path):
    write(frame, form, tmp_path / "file")
    return (tmp_path / "file").read_bytes()


def test_a_table_shows_names_as_text(store, tmp_path):
    lines = written(Store(store).ranking(), Format.TABLE, tmp_path).decode().splitlines()
    assert {line.split()[1] for line in lines[2:]} == {*NAMES[:-1], r"\x1b[2Jwiped\nline"}


def test_a_table_shows_nested_values_plainly(tmp_path):
    frame = pl.DataFrame({"tags": [["a", "b"], []], "loops": [[{"id": 1}], None]})
    lines = written(frame, Format.TABLE, tmp_path).decode().splitlines()
    assert lines[2:] == ['a, b   [{"id": 1}]', ""]


def test_a_table_in_a_file_named_for_data_gets_a_warning(tmp_path, caplog):
    write(pl.DataFrame({"n": [1]}), Format.CSV, tmp_path / "n.csv")
    assert not caplog.messages
    write(pl.DataFrame({"n": [1]}), Format.TABLE, tmp_path / "n.csv")
    assert "add --format csv" in caplog.text


def test_a_narrow_terminal_gets_every_column_unbroken(monkeypatch):
    frame = pl.DataFrame({"place": ["hall"]} | {f"score_{n}": [-n / 8] for n in range(9)})
    monkeypatch.setenv("COLUMNS", "50")
    screen, terminal = os.openpty()
    write(frame, Format.TABLE, Path(os.ttyname(terminal)))
    os.write(terminal, b"END")
    shown = b""
    while not shown.endswith(b"END"):
        shown += os.read(screen, 4096)
    lines = Text.from_ansi(shown.decode().replace("\r", "")).plain.splitlines()
    assert max(map(len, lines)) <= 50
    rows = [line.split()[1:] for line in lines if line.startswith("hall")]
    assert [float(cell) for row in rows for cell in row] == list(frame.row(0)[1:])


def test_csv_keeps_formulas_as_text_and_negative_numbers_as_numbers(store, tmp_path):
    beliefs = Store(store).beliefs(agent="agent-0")
    rows = list(csv.DictReader(io.StringIO(written(beliefs, Format.CSV, tmp_path).decode())))
    assert {"'=1+1", "'@SUM(A1)", NAMES[0], NAMES[-1]} < {row["place"] for row in rows}
    assert [float(row["fairness"]) for row in rows] == beliefs["fairness"].to_list()
    assert beliefs["fairness"].max() < 0


def test_csv_holds_a_span_of_time_in_iso_8601(tmp_path):
    frame = pl.DataFrame({"span": [timedelta(days=1, seconds=1.5)]})
    assert written(frame, Format.CSV, tmp_path) == b"span\nP1DT1.5S\n"


@pytest.mark.parametrize(
    ("form", "read"),
    [(Format.JSONL, pl.read_ndjson), (Format.CSV, pl.read_csv), (Format.PARQUET, pl.read_parquet)],
)
def test_machine_formats_give_every_row_exactly(tmp_path, form, read):
    frame = pl.select(n=pl.int_range(100_001)).with_columns(third=pl.col("n") / -3)
    assert read(written(frame, form, tmp_path)).equals(frame)


def test_json_lines_hold_free_form_values_as_they_are(tmp_path):
    attributes = {"size": [1, {"unit": "m\n"}]}
    run(tmp_path, "deltas", [record({"entity": "oak", "additions": {"attributes": attributes}})])
    printed = beliefwax("query", "memories", "--format", "jsonl", "--store", tmp_path).stdout
    assert json.loads(printed)["attributes"] == attributes


def test_a_closed_pipe_is_no_error(store):
    command = [*COMMAND, "query", "beliefs", "--format", "jsonl", "--store", store]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as query:
        assert query.stdout.readline()
        query.stdout.close()
        assert (query.stderr.read(), query.wait()) == (b"", 0)


def test_an_empty_store_gives_the_columns_and_a_hint(tmp_path):
    stored(tmp_path, Operator())
    done = beliefwax("query", "beliefs", "--format", "csv", "--store", tmp_path)
    assert done.stdout.startswith("agent,place,fairness")
    assert "The store is empty" in done.stderr


def test_diff_names_the_rule_and_what_it_moved(tmp_path):
    run(tmp_path / "a", "episodes", [episode()])
    run(tmp_path / "b", "episodes", [episode()], places={"alpha": 0.2})
    rows = [line.split() for line in beliefwax("diff", "a", "b", cwd=tmp_path).stdout.splitlines()]
    assert ["places.alpha", "0.1", "0.2"] in rows
    assert ["agent-1", "depot", "fairness", "0.0072", "0.0144", "0.0072"] in rows


def test_the_demo_can_run_again_and_spares_other_data(tmp_path):
    first = beliefwax("demo", cwd=tmp_path).stdout
    assert "turned dangerous" in first
    assert (tmp_path / "out/report.html").exists()
    assert beliefwax("demo", cwd=tmp_path).stdout == first
    *suggested, serve = [line for line in first.splitlines() if line.startswith("  beliefwax ")]
    assert len(suggested) == 4
    assert shlex.split(serve, comments=True) == ["beliefwax", "serve"]
    for line in suggested:
        assert beliefwax(*shlex.split(line, comments=True)[1:], cwd=tmp_path).stdout

    beliefwax("run", write_lines(tmp_path / "episodes.jsonl", [episode(), b"{"]), cwd=tmp_path)
    assert "--store demo" in beliefwax("demo", cwd=tmp_path).stdout
    assert "not the demo's" in beliefwax("demo", "--store", tmp_path / "out", status=1).stderr
    assert Store(tmp_path / "out").beliefs(place="depot").height == 1
    assert "1 of 30,002 records could not be used" in Store(tmp_path / "out").report().read_text()
