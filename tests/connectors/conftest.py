import pytest

from beliefwax.connectors.files import watch
from beliefwax.connectors.files.formats.chunks import mention


@pytest.fixture(autouse=True)
def look_at_once_and_warn_anew(monkeypatch):
    monkeypatch.setattr(watch, "_LOOK_EVERY", 0)
    monkeypatch.setattr(watch, "_TIME_LOOKING", float("inf"))
    mention.cache_clear()
