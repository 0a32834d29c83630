import json
import signal
import subprocess

import pytest

from beliefwax.analytics import Store
from beliefwax.connectors.files import reader as reader_module
from beliefwax.connectors.files.formats import content
from beliefwax.connectors.files.reader import FileReader, FileWatch, unread_bytes
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.messages import Counters
from tests.fuzz import FORMATS, as_file
from tests.support import COMMAND, beliefwax, episode, wait_for, write_lines

EVENTS = [episode(n, location_id='the "old"\ndépôt', reliability=0.95) for n in range(3)]


@pytest.fixture(autouse=True)
def look_at_once(monkeypatch):
    monkeypatch.setattr(reader_module, "_LOOK_EVERY", 0)
    monkeypatch.setattr(reader_module, "_LOOKING_SHARE", float("inf"))


def drain(reader):
    polls = reader.poll(Counters(), {"episodes": 2})
    while reader.behind:
        polls += reader.poll(Counters(), {"episodes": 2})
    return [json.loads(value) for records in polls for value in records.values]


def run(path, saved):
    """What one run reads. It leaves its positions in `saved`."""
    paths = list(unread_bytes("episodes", [path], saved))
    reader = FileReader("episodes", paths, saved, path.parent / "inbox")
    events = drain(reader)
    saved |= reader.snapshot()
    return events


def follow(path, saved=None):
    return FileReader("episodes", [], saved, path / "inbox", FileWatch([str(path)]))


@pytest.mark.parametrize("form", ["jsonl", "json", "csv"])
@pytest.mark.parametrize("following", [False, True])
def test_a_file_read_at_every_byte_of_its_writing_gives_each_record_once(tmp_path, form, following):
    data, path = as_file(EVENTS, form), tmp_path / f"episodes.{form}"
    header = data.index(b"\n") if form == "csv" and not following else 0
    saved, events, reader = {}, [], follow(tmp_path)
    with path.open("wb", buffering=0) as file:
        file.write(data[:header])
        for byte in data[header:]:
            file.write(bytes([byte]))
            events += drain(reader) if following else run(path, saved)
    assert events + run(path, saved or reader.snapshot()) == EVENTS


@pytest.mark.parametrize("cut", [b"ep-2,agent-1", b'ep-2,agent-1,"the', b"e,a,p,t,0.8,"])
def test_a_row_that_its_writer_left_unfinished_waits(tmp_path, caplog, cut):
    (path := tmp_path / "episodes.csv").write_bytes(as_file(EVENTS[:2], "csv") + cut)
    saved = {}
    assert run(path, saved) == EVENTS[:2]
    assert "unfinished" in caplog.text
    path.write_bytes(as_file(EVENTS, "csv"))
    assert run(path, saved) == EVENTS[2:]


@pytest.mark.parametrize("form", FORMATS)
def test_a_poll_stops_at_enough_and_a_later_run_gives_the_rest(tmp_path, form):
    (path := tmp_path / f"episodes.{form}").write_bytes(as_file(EVENTS, form))
    reader = FileReader("episodes", [path], None, tmp_path / "inbox")
    while not (polls := reader.poll(Counters(), {"episodes": 1})):
        pass
    reader.close()
    assert [json.loads(value) for value in polls[0].values] == EVENTS[:1]
    assert run(path, reader.snapshot()) == EVENTS[1:]


def test_a_refused_row_keeps_its_line_in_whichever_poll_it_falls(tmp_path):
    header, *rows = as_file([episode(n) for n in range(4)], "csv").splitlines()
    rows[1] += b",one cell too many"
    rows[2] += b",and,two"
    path = write_lines(tmp_path / "episodes.csv", [header, *rows])
    reader, refused = FileReader("episodes", [path], None, tmp_path / "inbox"), []
    while reader.behind:
        for records in reader.poll(Counters(), {"episodes": 2}):
            refused += [records.offsets[at] for at in records.refused]
    assert refused == [3, 4]


@pytest.mark.parametrize("form", FORMATS)
def test_a_longer_file_is_continued_and_a_changed_one_refused(tmp_path, form):
    (path := tmp_path / f"episodes.{form}").write_bytes(as_file(EVENTS[:2], form))
    saved = {}
    assert run(path, saved) == EVENTS[:2]
    assert unread_bytes("episodes", [path], saved) == {}
    path.write_bytes(as_file(EVENTS, form))
    assert run(path, saved) == EVENTS[2:]
    for changed in (EVENTS[::-1], EVENTS[:1]):
        path.write_bytes(as_file(changed, form))
        with pytest.raises(BeliefwaxError, match=r"\(3 records\) has changed"):
            unread_bytes("episodes", [path], saved)


def test_a_cut_archive_is_refused_before_the_run(tmp_path):
    data = as_file([episode(n) for n in range(30_000)], "jsonl.gz")
    (path := tmp_path / "episodes.jsonl.gz").write_bytes(data[:-20])
    with pytest.raises(BeliefwaxError, match="cut short"):
        unread_bytes("episodes", [path], {})


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_following_reads_only_what_was_appended(tmp_path, monkeypatch, form):
    events = [episode(n) for n in range(2000)]
    (path := tmp_path / f"episodes.{form}").write_bytes(old := as_file(events[:-1], form))
    reader = follow(tmp_path)
    assert drain(reader) == events[:-1]
    read, pread = [], content.os.pread
    monkeypatch.setattr(content.os, "pread", lambda *at: read.append(pread(*at)) or read[-1])
    assert drain(reader) == read == []
    with path.open("ab") as file:
        file.write(as_file(events, form)[len(old) :])
    assert drain(reader) == events[-1:]
    assert sum(map(len, read)) < 10_000 < len(old)


@pytest.mark.parametrize("events", [EVENTS[::-1], EVENTS[::-1] * 2, []])
def test_a_followed_file_that_is_rewritten_is_refused(tmp_path, events):
    path = write_lines(tmp_path / "episodes.jsonl", EVENTS)
    reader = follow(tmp_path)
    assert drain(reader) == EVENTS
    path.write_bytes(as_file(events, "jsonl"))
    with pytest.raises(BeliefwaxError, match="has changed"):
        drain(reader)


def test_a_followed_folder_waits_for_a_file_that_is_being_copied_in(tmp_path, caplog):
    reader, data = follow(tmp_path), as_file(EVENTS, "parquet")
    (path := tmp_path / "episodes.parquet").write_bytes(data[:100])
    assert drain(reader) == []
    assert "passed over until it changes" in caplog.text
    path.write_bytes(data)
    assert drain(reader) == EVENTS
    path.unlink()
    assert drain(reader) == []


def test_run_follows_a_folder_and_a_later_run_continues_it(tmp_path):
    (folder := tmp_path / "events").mkdir()
    store = tmp_path / "out"
    arguments = ["run", folder, "--store", store, "--checkpoint-every", "0.2"]

    def applied():
        return (store / "tables" / "progress").exists() and Store(store).status()["applied"].sum()

    with subprocess.Popen([*COMMAND, *arguments, "--follow"]) as process:
        try:
            for number in range(2):
                write_lines(folder / "episodes" / "day-1.jsonl", [episode(number)])
                wait_for(lambda number=number: applied() == number + 1)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    write_lines(folder / "episodes" / "day-1.jsonl", [episode(2)])
    assert "1 read, 1 applied" in beliefwax(*arguments).stderr
