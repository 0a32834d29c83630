import pytest

from beliefwax.connectors.files.discovery import find_files
from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.schemas.errors import BeliefwaxError
from tests.support import write_lines


def test_a_folder_gives_its_event_files_in_order_and_mentions_the_rest(tmp_path, caplog):
    read = ["Episodes/day-2.csv", "Episodes/day-10.jsonl.gz", "episodes.parquet"]
    others = ["episodes.xlsx", "notes.csv", "answers-and-vetoes.json"]
    for name in [*read, *others, ".episodes.jsonl", "out/store.json", "out/episodes.parquet"]:
        write_lines(tmp_path / name, [])
    assert find_files(FileInputs((str(tmp_path),))) == {
        "episodes": [tmp_path / name for name in read]
    }
    assert all(name in caplog.text for name in others)
    caplog.clear()
    find_files(FileInputs((str(tmp_path),)))
    assert not caplog.text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone.jsonl"], "no such file"),
        (["log.jsonl"], "give it as STREAM=log.jsonl"),
        (["episode=log.jsonl"], "`episode` is not a stream"),
        ([""], "the path is empty"),
        (["vetoes="], "the path is empty"),
        (["."], "no event files"),
        (["episodes=-", "vetoes=-"], "one stream only"),
    ],
)
def test_a_wrong_path_is_refused_with_the_way_out(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(write_lines(tmp_path / "here" / "log.jsonl", []).parent)
    with pytest.raises(BeliefwaxError, match=cause):
        find_files(FileInputs(tuple(arguments)))
