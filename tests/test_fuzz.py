import pytest

from tests import fuzz


@pytest.mark.parametrize("target", ["records", "files", "frames"])
def test_a_short_seeded_fuzz_finds_no_crash(target):
    fuzz.samples()
    before = fuzz.done["records"]
    getattr(fuzz, f"fuzz_{target}")()
    assert fuzz.done["records"] > before
