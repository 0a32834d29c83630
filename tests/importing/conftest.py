import pytest

from beliefwax.producer.importers.workspace import workspace_at


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test may come upon the logs of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude"))
    monkeypatch.setenv("CODEX_HOME", str(home / ".codex"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    workspace_at.cache_clear()
    return home


@pytest.fixture
def out(tmp_path):
    return tmp_path / "events"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "log.jsonl"
