"""Two hosts, each in a network namespace of its own, which share the store's folder."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from deploy.local.broker import free_ports
from tests.faults.harness import QUICK, Flow, assert_undisturbed, episodes, read_count
from tests.support import beliefwax, write_lines

ADDRESSES = ("10.77.0.1", "10.77.0.2")  # these exist only inside the two namespaces


def ip(*words):
    subprocess.run(["ip", *words], check=True)


@pytest.fixture
def namespaces():
    names = [f"beliefwax-{os.getpid()}-{host}" for host in range(2)]
    with ExitStack() as made:
        for name in names:
            if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", name]).returncode:
                pytest.skip("THE TWO-HOST TEST WAS NOT RUN: it needs root and iproute2")
            made.callback(ip, "netns", "delete", name)
        ip("-n", names[0], "link", "add", "wire", "type", "veth", "peer", "wire", "netns", names[1])
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "wire")
            ip("-n", name, "link", "set", "wire", "up")
            ip("-n", name, "link", "set", "lo", "up")
        yield names


def is_red(namespace, flow):
    probe = (
        "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', int(sys.argv[1]));"
        "c.request('GET', '/healthz'); print(c.getresponse().status)"
    )
    command = ["ip", "netns", "exec", namespace, sys.executable, "-c", probe, str(flow.port)]
    return subprocess.check_output(command, text=True).strip() == "503"


def test_a_host_killed_frozen_and_cut_off(namespaces, tmp_path):
    log, store = tmp_path / "episodes.jsonl", tmp_path / "store"
    lines = 0

    def grow():
        nonlocal lines
        write_lines(log, episodes(lines, lines := lines + 2000))

    def cluster(running):
        """Start both hosts, and see them make progress."""
        grow()
        hosts = [
            Flow(
                *(log, "--follow", "--store", store, "--state-dir", tmp_path / f"disk-{host}"),
                *("--addresses", ",".join(f"{a}:2101" for a in ADDRESSES), "--process-id", host),
                *QUICK,
                prefix=["ip", "netns", "exec", namespace],
            )
            for host, namespace in enumerate(namespaces)
        ]
        first, second = map(running.enter_context, hosts)
        first.until(lambda: read_count(store) == lines)
        assert not is_red(namespaces[0], first)
        grow()
        return first, second

    with ExitStack() as running:
        first, second = cluster(running)
        second.signal(signal.SIGKILL)
        assert "another process of this run died" in first.ends(1)
    with ExitStack() as running:
        first, second = cluster(running)
        second.signal(signal.SIGSTOP)
        first.until(lambda: is_red(namespaces[0], first))
    with ExitStack() as running:
        first, second = cluster(running)
        ip("-n", namespaces[1], "link", "set", "wire", "down")
        first.until(lambda: is_red(namespaces[0], first) and is_red(namespaces[1], second))
    ip("-n", namespaces[1], "link", "set", "wire", "up")
    with ExitStack() as running:
        first, second = cluster(running)
        second.stop()
        first.ends(0)
    beliefwax("run", log, "--store", store, "--state-dir", tmp_path / "disk-0")  # down to one host
    assert_undisturbed(store, log)


@pytest.mark.parametrize(("host", "cause"), [(0, "not every process"), (1, "process 0 did not")])
def test_a_host_does_not_wait_for_ever(tmp_path, host, cause):
    log = write_lines(tmp_path / "episodes.jsonl", episodes(0, 1))
    addresses = ",".join(f"127.0.0.1:{port}" for port in free_ports(2))
    cluster = ("--addresses", addresses, "--process-id", host, "--peer-timeout", 1)
    assert cause in beliefwax("run", log, "--store", tmp_path / "store", *cluster, status=1).stderr
