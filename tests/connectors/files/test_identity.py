"""A file is known by its content, wherever that goes."""

import gzip
import os
import random
import shutil
import time

import pytest

from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.survey import why_not_rereadable
from beliefwax.schemas.errors import BeliefwaxError
from tests.connectors.files.reading import Source, numbers
from tests.fuzz import FORMATS, as_file
from tests.support import episode, write_lines


def episodes(*bounds):
    return [episode(n) for n in range(*bounds)]


def written(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_file(events, path.name.partition(".")[2]))
    return path


def compress(path):
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    shutil.copystat(path, f"{path}.gz")
    path.unlink()


@pytest.mark.parametrize("form", FORMATS)
def test_a_moved_folder_is_continued(tmp_path, form, caplog):
    source = Source()
    assert len(source.run(written(tmp_path / "a" / f"episodes.{form}", episodes(3)).parent)) == 3
    (tmp_path / "a").rename(tmp_path / "b")
    assert source.run(tmp_path / "b") == []
    assert "only what is new in it is read" in caplog.text
    written(tmp_path / "b" / f"episodes.{form}", episodes(5))
    assert numbers(source.run(tmp_path / "b")) == [3, 4]


@pytest.mark.parametrize("form", ["jsonl", "json", "csv"])
def test_a_file_that_grew_and_was_compressed_gives_only_its_new_records(tmp_path, form):
    source = Source(tmp_path)
    written(path := tmp_path / f"episodes.{form}", episodes(3))
    source.run()
    compress(written(path, episodes(5)))
    assert numbers(source.run()) == [3, 4]


@pytest.mark.parametrize("sizes", [(5, 5), (3, 5), (5, 3)])
def test_copies_of_any_age_are_read_once_and_stay_known_after_a_move(tmp_path, sizes):
    for name, size in zip("ab", sizes, strict=True):
        written(tmp_path / "here" / f"episodes-{name}.csv", episodes(size))
    source = Source()
    assert numbers(source.run(tmp_path / "here")) == list(range(5))
    assert source.run(shutil.move(tmp_path / "here", tmp_path / "there")) == []


@pytest.mark.parametrize("rest", [episodes(10, 11), episodes(10, 14), episodes(10, 20)])
@pytest.mark.parametrize("in_one_run", [False, True])
def test_a_file_that_begins_alike_and_then_differs_is_refused(tmp_path, rest, in_one_run):
    source = Source(tmp_path)
    written(tmp_path / "episodes-1.jsonl", episodes(5))
    if not in_one_run:
        source.run()
    written(tmp_path / "episodes-2.jsonl", [episode(0), *rest])
    with pytest.raises(BeliefwaxError, match=r"episodes-2.jsonl: it begins as .*-1.jsonl does"):
        source.start()


def test_a_header_identifies_nothing(tmp_path):
    header = as_file(episodes(1), "csv").splitlines(keepends=True)[0]
    source = Source(tmp_path)
    for day in (1, 2):
        (tmp_path / f"episodes-{day}.csv").write_bytes(header)
    assert source.run() == []
    for day in (1, 2):
        written(tmp_path / f"episodes-{day}.csv", [episode(day)])
    assert numbers(source.run()) == [1, 2]


def test_other_content_under_an_old_name_is_read_with_a_warning(tmp_path, caplog):
    source = Source(path := written(tmp_path / "episodes.jsonl", episodes(2)))
    source.run()
    written(path, episodes(2, 4))
    assert numbers(source.run()) == [2, 3]
    assert "read as a new file" in caplog.text


@pytest.mark.parametrize("named", ["file", "folder"])
@pytest.mark.parametrize("following", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_any_rotation_gives_each_record_once_and_in_order(tmp_path, named, following, seed):
    """The source polls a few times, at random, and is now and then started again."""
    chance, log, count, events = random.Random(seed), tmp_path / "episodes.jsonl", 0, []
    clock = time.time_ns()
    write_lines(log, [])
    source = Source(log if named == "file" else tmp_path)
    source.start(follow=following).drain()
    for rotation in range(25):
        count += (new := chance.randrange(1, 6))
        os.utime(write_lines(log, episodes(count - new, count)), ns=(clock := clock + 10**9,) * 2)
        if chance.random() < 0.4:
            old = tmp_path / f"episodes.jsonl-{20260100 + rotation}"
            chance.choice([shutil.move, shutil.copy2])(log, old)
            log.write_bytes(b"")
            os.utime(log, ns=(clock := clock + 10**9,) * 2)
            if chance.random() < 0.5:
                compress(old)
        if chance.random() < 0.3 or not following:
            source.start(follow=following)
        for _ in range(chance.randrange(12)):
            events += source.poll()
    events += source.drain() + source.run()
    assert numbers(events) == list(range(count))


def test_numbered_rotations_are_read_oldest_first(tmp_path):
    for number, name in enumerate(["jsonl.10", "jsonl.2", "jsonl.1", "jsonl"]):
        write_lines(tmp_path / f"episodes.{name}", [episode(number)])
    compress(tmp_path / "episodes.jsonl.2")
    assert numbers(Source(tmp_path).run()) == [0, 1, 2, 3]


def test_a_named_file_is_followed_under_its_new_name_but_older_logs_are_left(tmp_path):
    os.utime(write_lines(tmp_path / "episodes.jsonl.1", [episode(99)]), (0, 0))
    source = Source(log := write_lines(tmp_path / "episodes.jsonl", episodes(2)))
    assert numbers(source.start(follow=True).drain()) == [0, 1]
    old = write_lines(log, [episode(2)]).rename(tmp_path / "yesterday")
    write_lines(log, [episode(3)])
    assert numbers(source.drain()) == [2, 3]
    write_lines(old, [episode(4)])
    assert numbers(source.drain()) == [4]
    write_lines(old, [episode(5)])
    assert numbers(source.run()) == [5]


def test_a_log_that_is_truncated_under_its_writer_is_read_past_the_hole(tmp_path):
    source = Source(tmp_path).start(follow=True)
    with (tmp_path / "episodes.jsonl").open("wb", buffering=0) as writer:
        for number in range(3):
            writer.write(as_file([episode(number)], "jsonl"))
            assert numbers(source.drain()) == [number]
            os.truncate(writer.name, 0)


def test_an_old_copy_that_is_being_written_does_not_end_a_followed_run(tmp_path):
    data = written(tmp_path / "episodes.jsonl", episodes(5)).read_bytes()
    source = Source(tmp_path).start(follow=True)
    source.drain()
    (tmp_path / "episodes.jsonl").unlink()
    for end in (len(data) // 2, len(data)):
        (tmp_path / "episodes-copy.jsonl").write_bytes(data[:end])
        assert source.drain() == []


def test_it_can_tell_whether_what_was_read_is_still_there(tmp_path):
    source = Source(path := write_lines(tmp_path / "episodes.jsonl", episodes(2)))
    source.run()
    write_lines(path, [episode(2)])
    assert why_not_rereadable("episodes", source.state, FileInputs()) is None
    written(path, episodes(1))
    assert "gone or has changed" in why_not_rereadable("episodes", source.state, FileInputs())


def test_a_followed_link_leads_to_each_file_that_it_is_pointed_at(tmp_path):
    days = [write_lines(tmp_path / "days" / f"{n}.jsonl", [episode(n)]) for n in range(2)]
    (link := tmp_path / "episodes.jsonl").symlink_to(days[0])
    source = Source(link).start(follow=True)
    assert numbers(source.drain()) == [0]
    write_lines(link, [episode(2)]).unlink()
    link.symlink_to(days[1])
    assert numbers(source.drain()) == [2, 1]


def test_json_of_another_kind_among_a_folders_events_is_a_dead_letter(tmp_path):
    write_lines(tmp_path / "episodes-about.json", [{"rows": 1, "by": "export"}])
    write_lines(tmp_path / "episodes-day.jsonl", [episode()])
    source = Source(tmp_path)
    assert (numbers(source.run()), len(source.dead_letters)) == ([0], 1)


@pytest.mark.parametrize("form", ["jsonl", "json", "csv", "csv.gz"])
def test_an_older_copy_is_passed_over_though_the_longer_file_is_gone(tmp_path, form):
    source, copy = Source(tmp_path), tmp_path / f"episodes-backup.{form}"
    for size in (4, 9):
        log = written(tmp_path / f"episodes.{form}", episodes(size))
        source.run()
    log.unlink()
    for size in (1, 6, 8):
        written(copy, episodes(size))
        assert source.run() == []
    written(copy, [*episodes(5), episode(50)])
    with pytest.raises(BeliefwaxError, match="has changed: it ends after 6; restore"):
        source.run()
    written(copy, episodes(10))
    assert numbers(source.run()) == [9]


def test_a_copy_too_old_to_be_checked_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("beliefwax.connectors.files.prefixes._MOST_RECORDS", 3)
    source, path = Source(), tmp_path / "episodes-backup.jsonl"
    source.run(log := written(tmp_path / "episodes.jsonl", episodes(9)))
    log.unlink()
    assert source.run(written(path, episodes(7))) == []
    with pytest.raises(BeliefwaxError, match="if it is an older copy, leave it out"):
        source.run(written(path, episodes(6)))
