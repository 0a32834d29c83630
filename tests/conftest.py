import os
import subprocess
import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from hypothesis import settings

from deploy.local.broker import Broker, missing_programs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def require_kafka():
    if missing := missing_programs():
        cause = f"{' and '.join(missing)} not found; install Java 17 and Maven"
        if os.environ.get("CI") == "true":
            pytest.fail(f"Kafka tests cannot run: {cause}", pytrace=False)
        pytest.skip(f"KAFKA TESTS WERE NOT RUN: {cause}")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """Kafka at `.address`, shared by all tests: name topics with `prefix`, and never stop it."""
    if address := os.environ.get("BELIEFWAX_TEST_KAFKA"):
        yield SimpleNamespace(address=address)
        return
    require_kafka()
    # Lets a topic that asks for it compact within a second.
    eager_cleaner = {"log.cleaner.backoff.ms": 500}
    with Broker(tmp_path_factory.mktemp("kafka"), settings=eager_cleaner) as shared:
        yield SimpleNamespace(address=shared.address)


@pytest.fixture
def own_broker(tmp_path_factory):
    """Starts a private `Broker` with the given options, for a test that kills or secures one."""
    require_kafka()
    with ExitStack() as running:
        yield lambda **options: running.enter_context(
            Broker(tmp_path_factory.mktemp("kafka"), **options)
        )


@pytest.fixture
def prefix():
    """A topic prefix that no other test, and no earlier run, has used."""
    return f"test-{uuid.uuid4().hex[:12]}."


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 16 MB."""
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]).returncode:
        pytest.skip("THE FULL DISK TESTS WERE NOT RUN: mounting a tmpfs needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)
