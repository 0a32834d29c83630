"""`beliefwax mcp` as real processes, which share one store's server."""

import asyncio
import json
import subprocess
import sys

import psutil
import pytest

from beliefwax.analytics import Store
from beliefwax.connectors.store import locks
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.service.mcp import attachment
from tests.mcp_clients import READING, WRITING, ask, data, listed, on_stdio, visit
from tests.support import COMMAND, episode, wait_for, write_lines

pytestmark = pytest.mark.anyio


def servers_of(store):
    every = psutil.process_iter(["cmdline"])
    return [
        p for p in every if {"--while-leased", f"--store={store}"} <= set(p.info["cmdline"] or ())
    ]


@pytest.fixture
def store(tmp_path):
    yield tmp_path / "store"
    for server in servers_of(tmp_path / "store"):
        for process in (*server.children(), server):
            process.kill()


async def until(condition):
    return await asyncio.to_thread(wait_for, condition)


def episodes_in(store):
    return Store(store).beliefs()["episodes"].sum()


async def test_clients_share_one_server_which_outlives_its_starter_and_not_the_last(store):
    async with on_stdio(store, mode="legacy") as stayer:
        async with on_stdio(store) as leaver:
            assert await listed(leaver) == READING | WRITING
            assert not store.exists()
            await asyncio.gather(
                ask(leaver, "record_episode", **visit("e-1")),
                ask(stayer, "record_episode", **visit("e-2")),
            )
            (first,) = servers_of(store)

            # Whoever started that one, the leaver starts the next. The write is in the log when
            # the server dies, since the flow is frozen, so only its id keeps it from doubling.
            log = store / "state" / "inbox"
            (flow,) = first.children()
            flow.suspend()
            call = asyncio.create_task(ask(leaver, "record_episode", **visit("in-flight")))
            await until(
                lambda: any(b"in-flight" in f.read_bytes() for f in log.rglob("*") if f.is_file())
            )
            first.kill()
            flow.kill()
            assert "Do not send it again" in await call
            assert episodes_in(store) == 3
            (second,) = servers_of(store)
            await ask(stayer, "record_episode", **visit("e-4"))
        belief = data(await ask(stayer, "record_episode", **visit("e-5")))["belief now"][0]
        assert belief["episodes"] == 5
        assert servers_of(store) == [second]
    await until(lambda: not servers_of(store))
    assert not locks.is_held(StoreFolder(store), "leader")


async def test_a_server_that_cannot_start_says_why(store, tmp_path):
    with pytest.raises(BeliefwaxError, match=r"could not start: .*gone\.toml"):
        await attachment.Attachment(StoreFolder(store), tmp_path / "gone.toml").server()


async def test_a_plain_run_takes_the_store_over_and_clients_can_still_read(store, tmp_path):
    events = write_lines(tmp_path / "episodes.jsonl", [episode()])
    command = [*COMMAND, "run", events, "--follow", "--store", store, "--checkpoint-every", "0.1"]
    async with on_stdio(store) as client:
        await ask(client, "record_episode", **visit("before"))
        with subprocess.Popen(command) as run:
            try:
                await until(lambda: run.poll() is not None or episodes_in(store) == 2)
                assert (run.poll(), servers_of(store)) == (None, [])
                choice = data(await ask(client, "choose_place", agent="agent-1"))
                assert choice["best"][0]["place"] == "depot"
                refusal = await ask(client, "record_episode", fails=True, **visit("during"))
                assert "another command, such as `beliefwax run`" in refusal
            finally:
                run.kill()
    assert episodes_in(store) == 2


def test_read_only_starts_no_server_and_prints_nothing_but_protocol(shared_store):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    requests = [
        ("initialize", hello | {"clientInfo": {"name": "test", "version": "1"}}),
        ("tools/list", {}),
        ("tools/call", {"name": "record_episode", "arguments": visit("e")}),
        ("tools/call", {"name": "read_memories", "arguments": {"agent": "nobody"}}),
    ]
    command = [*COMMAND, "mcp", "--store", shared_store, "--read-only"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as mcp:
        results = []
        for id, (method, params) in enumerate(requests):
            request = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
            print(json.dumps(request), file=mcp.stdin, flush=True)
            results.append(json.loads(mcp.stdout.readline())["result"])
        assert mcp.communicate(timeout=90)[0] == ""
    assert mcp.returncode == 0
    _, tools, refusal, answer = results
    assert {tool["name"] for tool in tools["tools"]} == READING
    assert "read-only" in refusal["content"][0]["text"]
    assert "warnings" in data(answer["content"][0]["text"])
    assert not (shared_store / "locks" / "server.log").exists()


def test_a_missing_extra_gets_one_line(store):
    script = "import sys; sys.modules['httpx2'] = None; from beliefwax.cli.main import main; main()"
    command = [sys.executable, "-P", "-c", script, "mcp", "--store", store]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.count("\n") == 1
    assert "[serve]" in done.stderr
