import pytest

from tests import fuzz


@pytest.mark.parametrize("target", [fuzz.fuzz_records, fuzz.fuzz_files], ids=["records", "files"])
def test_a_short_seeded_fuzz_finds_no_crash(target):
    fuzz.samples()
    before = fuzz.done["records"]
    target()
    assert fuzz.done["records"] > before
