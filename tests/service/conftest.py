import pytest
from fastapi.testclient import TestClient

from beliefwax.producer.simulator import simulate
from beliefwax.service.app import build_app
from beliefwax.service.live import LiveStore
from tests.model_cases import stored
from tests.support import Operator


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    """The folder of a small simulated store with every stream. Never write to it."""
    folder, operator = tmp_path_factory.mktemp("service"), Operator()
    simulate(folder / "events", events=1500, agents=6, seed=5)
    for path in sorted((folder / "events").glob("*.jsonl")):
        operator.feed(path.stem, path.read_bytes().splitlines())
    stored(folder / "store", operator)
    return folder / "store"


@pytest.fixture(scope="session")
def client(shared_store):
    """The app in this process, on `shared_store`, with no intake and no token."""
    with TestClient(build_app(LiveStore(shared_store)), base_url="http://localhost") as client:
        yield client
