"""The broker's outages, ACLs and lag tool are put to use, and so tested, in faults/."""

import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from deploy.local.broker import BrokerError, free_ports


def test_a_port_in_use_is_named_as_the_cause(own_broker):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(BrokerError, match="in use"),
    ):
        own_broker(port=taken.getsockname()[1])


@pytest.mark.usefixtures("own_broker")
def test_the_broker_dies_with_its_parent(tmp_path, pytestconfig):
    [port] = free_ports(1)
    command = [sys.executable, "-m", "deploy.local.broker", f"--port={port}", f"--data={tmp_path}"]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stderr=subprocess.PIPE) as parent:
        assert any(b"is listening" in line for line in parent.stderr)
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            parent.kill()
            with suppress(ConnectionResetError):
                assert connection.recv(1) == b""
