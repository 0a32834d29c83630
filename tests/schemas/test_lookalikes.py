import pyarrow as pa
import pytest

from beliefwax.schemas.decoding import lookalikes
from beliefwax.schemas.decoding.lookalikes import Lookalikes


def batch(**columns):
    return pa.record_batch({name: pa.array(ids, pa.string()) for name, ids in columns.items()})


@pytest.mark.parametrize(
    ("one", "other", "how"),
    [
        ("12", "12.0", "in `.0`"),
        ("scout", " scout ", "in spaces"),
        ("the far north depot gate", "the far north\u00a0depot gate", "in spaces"),
        ("the far north depot gate", "the far nOrth depot gate", "in letter case"),
        ("d\u00e9p\u00f4t", "de\u0301po\u0302t", "in Unicode form ('d\\xe9p"),
        ("Straße 1", "STRASSE1", "in case, spaces or Unicode form"),
    ],
)
def test_a_warning_names_both_spellings_once(one, other, how):
    ids = Lookalikes()
    assert ids.check(batch(location_id=[one, None, "well"], owner_agent_id=["a"] * 3)) == []
    (warning,) = ids.check(batch(target_id=["well", other, other]))
    assert warning.startswith(f"The place `{other}` does not count as `{one}`")
    assert how in warning
    assert ids.check(batch(location_id=[one, other])) == []


def test_ids_that_differ_or_name_other_things_are_left_alone():
    ids = ["7", "007", "1.1", "1.10", "v1.0", "v1", "a\0c", "ab", "", "x" * 900]
    assert Lookalikes().check(batch(room=ids, actor=ids, item=["AB"] * 10)) == []


def test_commands_and_files_are_spelt_as_they_must_be():
    places = ["command:go fmt", "command:gofmt", "file:shop/README.md", "file:shop/readme.md"]
    assert Lookalikes().check(batch(target_id=places)) == []


def test_an_id_that_looks_damaged_needs_no_twin():
    (warning,) = Lookalikes().check(batch(agent=["a", "12.0", "13.0"]))
    assert "`12.0` does not count as `12`" in warning


def test_memory_and_warnings_are_bounded(monkeypatch):
    monkeypatch.setattr(lookalikes, "_MOST_IDS", 100)
    ids = Lookalikes()
    for start in range(0, 1000, 100):
        assert ids.check(batch(agent=[f"a{n}" for n in range(start, start + 100)])) == []
    assert ids.check(batch(agent=["A999"])) == []
    warnings = ids.check(batch(agent=[f"A{n}" for n in range(100)]))
    assert len(warnings) == 21
    assert warnings[-1].startswith("More ids")
