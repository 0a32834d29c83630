import signal
import subprocess

import pytest

from beliefwax.analytics import Store
from beliefwax.connectors.files.formats import content
from beliefwax.schemas.errors import BeliefwaxError
from tests.connectors.files.reading import Source, numbers
from tests.fuzz import FORMATS, as_file
from tests.support import COMMAND, beliefwax, episode, wait_for, write_lines

PLACE = 'the "old"\ndépôt'
EVENTS = [episode(n, location_id=PLACE, reliability=0.95) for n in range(3)]


@pytest.mark.parametrize("form", ["jsonl", "json", "csv"])
@pytest.mark.parametrize("following", [False, True])
def test_a_file_read_at_every_byte_of_its_writing_gives_each_record_once(tmp_path, form, following):
    data, path = as_file(EVENTS, form), tmp_path / f"episodes.{form}"
    header = data.index(b"\n") if form == "csv" and not following else 0
    source, events = Source(tmp_path).start(follow=True), []
    with path.open("wb", buffering=0) as file:
        file.write(data[:header])
        for byte in data[header:]:
            file.write(bytes([byte]))
            events += source.drain() if following else source.run()
    events += source.run()
    assert numbers(events) == [0, 1, 2]
    assert {(event["location_id"], event["reliability"]) for event in events} == {(PLACE, 0.95)}
    assert not source.dead_letters


@pytest.mark.parametrize("cut", [b"ep-2,agent-1", b'ep-2,agent-1,"the', b"e,a,p,t,0.8,"])
def test_a_row_that_its_writer_left_unfinished_waits(tmp_path, caplog, cut):
    (path := tmp_path / "episodes.csv").write_bytes(as_file(EVENTS[:2], "csv") + cut)
    source = Source(path)
    assert numbers(source.run()) == [0, 1]
    assert "unfinished" in caplog.text
    path.write_bytes(as_file(EVENTS, "csv"))
    assert numbers(source.run()) == [2]


@pytest.mark.parametrize("form", FORMATS)
def test_a_poll_stops_at_enough_and_a_later_run_gives_the_rest(tmp_path, form):
    (path := tmp_path / f"episodes.{form}").write_bytes(as_file(EVENTS, form))
    source = Source(path, at_most=1).start()
    assert numbers(wait_for(source.poll)) == [0]
    assert numbers(source.run()) == [1, 2]


def test_a_refused_row_keeps_its_line_in_whichever_poll_it_falls(tmp_path):
    header, *rows = as_file([episode(n) for n in range(4)], "csv").splitlines()
    rows[1] += b",one cell too many"
    rows[2] += b",and,two"
    source = Source(write_lines(tmp_path / "episodes.csv", [header, *rows]))
    assert numbers(source.run()) == [0, 3]
    assert [line for line, _, _ in source.dead_letters] == [3, 4]


@pytest.mark.parametrize("form", FORMATS)
def test_a_longer_file_is_continued_and_a_changed_one_refused(tmp_path, form):
    (path := tmp_path / f"episodes.{form}").write_bytes(as_file(EVENTS[:2], form))
    source = Source(path)
    assert numbers(source.run()) == [0, 1]
    assert not source.start().reader.behind
    path.write_bytes(as_file(EVENTS, form))
    assert numbers(source.run()) == [2]
    for changed in ([EVENTS[0], EVENTS[2], EVENTS[1]], EVENTS[:1]):
        path.write_bytes(as_file(changed, form))
        with pytest.raises(BeliefwaxError, match=r"\(3 records\) has changed") as refusal:
            source.start()
        assert "--fresh" not in str(refusal.value)


def test_a_cut_archive_is_refused_before_the_run(tmp_path):
    data = as_file([episode(n) for n in range(30_000)], "jsonl.gz")
    (path := tmp_path / "episodes.jsonl.gz").write_bytes(data[:-20])
    with pytest.raises(BeliefwaxError, match="cut short"):
        Source(path).start()


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_following_reads_only_what_was_appended(tmp_path, monkeypatch, form):
    events = [episode(n) for n in range(2000)]
    (path := tmp_path / f"episodes.{form}").write_bytes(old := as_file(events[:-1], form))
    source = Source(tmp_path, at_most=1000).start(follow=True)
    assert numbers(source.drain()) == list(range(1999))
    read, pread = [], content.os.pread
    monkeypatch.setattr(content.os, "pread", lambda *at: read.append(pread(*at)) or read[-1])
    assert source.drain() == read == []
    with path.open("ab") as file:
        file.write(as_file(events, form)[len(old) :])
    assert numbers(source.drain()) == [1999]
    assert sum(map(len, read)) < 10_000 < len(old)


def test_a_followed_file_that_is_edited_is_refused(tmp_path):
    path = write_lines(tmp_path / "episodes.jsonl", EVENTS)
    source = Source(tmp_path).start(follow=True)
    assert numbers(source.drain()) == [0, 1, 2]
    path.write_bytes(as_file([EVENTS[0], *EVENTS], "jsonl"))
    with pytest.raises(BeliefwaxError, match="has changed"):
        source.drain()


def test_a_followed_folder_waits_for_a_file_that_is_being_copied_in(tmp_path, caplog):
    source, data = Source(tmp_path).start(follow=True), as_file(EVENTS, "parquet")
    (path := tmp_path / "episodes.parquet").write_bytes(data[:100])
    assert source.drain() == []
    assert "passed over until it changes" in caplog.text
    path.write_bytes(data)
    assert numbers(source.drain()) == [0, 1, 2]
    path.unlink()
    assert source.drain() == []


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
