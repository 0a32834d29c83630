import pytest

from tests.updater.stand_in import KEY, StandIn


@pytest.fixture
def model(monkeypatch, tmp_path):
    """A stand-in that the environment points to, here and in commands."""
    with StandIn() as stand_in:
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("OPENAI_BASE_URL", stand_in.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("BELIEFWAX_MODEL", "small")
        yield stand_in
