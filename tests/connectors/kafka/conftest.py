import pytest

from tests.connectors.kafka.mock_registry import MockRegistry


@pytest.fixture
def registry():
    with MockRegistry().serving() as server:
        yield server
