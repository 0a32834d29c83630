"""Writing to a real server. The tests share one, and each has agents of its own."""

import gzip
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from beliefwax.analytics import Store
from beliefwax.schemas.frames import MAX_ROWS
from beliefwax.service.bodies import MAX_BODY_BYTES
from tests.importing.logs import telemetry
from tests.serving import serving
from tests.support import NOON, Operator, beliefwax, encode, episode, wait_for

EPISODES = "/v1/events/episodes"
SECRET = "ghp_" + "a1B2c3D4e5" * 4


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("posting") / "new") as server:
        yield server


def outcomes(reply):
    return [(record["outcome"], record.get("reason")) for record in reply.json()["records"]]


def as_arrow(events):
    table = pa.Table.from_pylist(events)
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema, options=options) as ipc:
        ipc.write_table(table, 2)
    return sink.getvalue().to_pybytes()


def test_a_wait_gives_each_outcome_and_the_beliefs_that_queries_then_see(server):
    first, second = (episode(n, owner_agent_id="scout") for n in range(2))
    events = [first, b"{", first, second | {"tags": ["odd"], "tick": 1}, second]
    events += [second | {"tick": 2, "details": {"wait_ticks": "long"}}]
    reply = server.post("episodes", events)
    assert reply.status_code == 200
    ended, reasons = zip(*outcomes(reply), strict=True)
    assert ended == ("applied", "refused", "duplicate", "ignored", "applied", "refused")
    assert ["JSON" in reasons[1], "tag" in reasons[3], "wait_ticks" in reasons[5]] == [True] * 3
    assert [refused["index"] for refused in reply.json()["refused"]] == [1, 5]
    [belief] = reply.json()["beliefs"]
    assert [belief] == server.result("beliefs", agent="scout")
    assert belief.items() <= Operator().feed("episodes", events).rows["belief_updates"][-1].items()
    letters = Store(server.store).ledger("dead_letters").filter(source="(posted)")
    assert b"{" in letters["record"]
    retry = server.post("episodes", [first, second])
    assert (outcomes(retry), retry.json()["beliefs"]) == ([("duplicate", None)] * 2, [])


BODIES = {
    "array": lambda events: json.dumps(events).encode(),
    "indented": lambda events: json.dumps(events, indent=2).encode(),
    "windows": lambda events: b"\xef\xbb\xbf" + b"\r\n\r\n".join(map(encode, events)) + b"\r\n",
    "gzip": lambda events: gzip.compress(b"\n".join(map(encode, events))),
    "arrow": as_arrow,
}


@pytest.mark.parametrize("form", BODIES)
def test_every_form_of_body_gives_the_same_outcomes(server, form):
    events = [episode(n, owner_agent_id=form) for n in range(3)]
    events[1]["importance"] = float("nan")
    headers = {"content-encoding": "gzip"} if form == "gzip" else {}
    body = BODIES[form](events)
    early = server.http.post(EPISODES, content=body, headers=headers)
    assert (early.status_code, early.json()["accepted"]) == (202, 2)
    [refused] = early.json()["refused"]
    assert (refused["index"], refused["reason"][:10]) == (1, "importance")
    reply = server.http.post(f"{EPISODES}?wait=true", content=body, headers=headers)
    assert [ended for ended, _ in outcomes(reply)] == ["duplicate", "refused", "duplicate"]
    assert server.result("beliefs", agent=form)[0]["episodes"] == 2


def test_clients_that_wait_at_once_each_get_their_own_answer(server):
    def post(n):
        if n % 4 == 0:
            vital = {"id": "v", "agent": f"a{n}", "type": "trust", "peer": "p", "trust": 1}
            return server.post("vitals", [vital | {"ms": NOON}])
        return server.post("episodes", [episode(k, owner_agent_id=f"a{n}") for k in range(n)])

    with ThreadPoolExecutor(12) as threads:
        for n, reply in enumerate(threads.map(post, range(24))):
            beliefs = [(each["agent"], each["episodes"]) for each in reply.json()["beliefs"]]
            assert outcomes(reply) == [("applied", None)] * (n if n % 4 else 1)
            assert beliefs == ([(f"a{n}", n)] if n % 4 else [])


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "words"),
    [
        ("/v1/events/episode", b"{}", {}, 404, "episodes"),
        (f"{EPISODES}?wiat", b"{}", {}, 400, "use wait"),
        (EPISODES, b"a,b", {"content-type": "text/csv"}, 415, "CSV"),
        (EPISODES, gzip.compress(b"{}"), {}, 415, "Content-Encoding"),
        (EPISODES, b" ", {}, 400, "empty"),
        (EPISODES, b'[{"a": 1}, {', {}, 400, "no end"),
        (EPISODES, '{"episode_id": 1}'.encode("utf-16"), {}, 400, "UTF-8"),
        (EPISODES, as_arrow([episode()])[:-30], {}, 400, "Arrow"),
        (EPISODES, b"{}", {"content-encoding": "gzip"}, 400, "gzip"),
        (EPISODES, b"{}", {"content-encoding": "br"}, 415, "gzip"),
        (EPISODES, lambda: b"1\n" * (MAX_ROWS + 1), {}, 413, "250,000 records"),
        (EPISODES, lambda: bytes(MAX_BODY_BYTES + 1), {}, 413, "32 MiB"),
        (EPISODES, lambda: iter([bytes(MAX_BODY_BYTES), b" "]), {}, 413, "32 MiB"),
        (
            EPISODES,
            lambda: gzip.compress(bytes(MAX_BODY_BYTES + 1), 1),
            {"content-encoding": "gzip"},
            413,
            "32 MiB",
        ),
        (EPISODES, b'{\n"episode_id": "e"}', {}, 422, "owner_agent_id: missing"),
        ("/v1/logs", b"\n\0", {"content-type": "application/x-protobuf"}, 415, "http/json"),
        ("/v1/logs", b"resourceLogs", {}, 400, "OTLP JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_says_why(server, path, body, headers, status, words):
    reply = server.http.post(path, content=body() if callable(body) else body, headers=headers)
    assert reply.status_code == status
    assert words in reply.json()["error"]


def test_a_stalled_flow_gives_429_and_loses_nothing_that_was_taken(server):
    taken = []

    def refusal():
        reply = server.post("episodes", [episode(len(taken), owner_agent_id="slow")], wait=False)
        taken.extend([reply] * reply.is_success)
        return None if reply.is_success else reply

    server.flow.send_signal(signal.SIGSTOP)
    try:
        reply = wait_for(refusal)
    finally:
        server.flow.send_signal(signal.SIGCONT)
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")
    wait_for(lambda: server.post("episodes", [episode(owner_agent_id="later")]).is_success)
    assert server.result("beliefs", agent="slow")[0]["episodes"] == len(taken)


def test_an_approval_is_durable_at_once_and_gains_its_command_from_a_later_export(server):
    call = {"tool_name": "Bash", "tool_use_id": "toolu_1"}
    given = json.dumps({"full_command": f"git push https://me:{SECRET}@example.org/r.git"})
    approval = telemetry("tool_decision", 1, decision="accept", source="user_temporary", **call)
    result = telemetry("tool_result", 9, success="true", tool_parameters=given, **call)

    def export(logs):
        chunks = iter([gzip.compress(json.dumps(logs).encode())])
        headers = {"content-type": "application/json", "content-encoding": "gzip"}
        reply = server.http.post("/v1/logs?wait=true", content=chunks, headers=headers)
        assert (reply.status_code, reply.json()) == (200, {})
        sums = "SELECT line, command FROM queen_lines GROUP BY line, command HAVING SUM(sign) <> 0"
        return sorted(Store(server.store).sql(sums).rows())

    assert export(approval) == [("raised", None), ("stamp", None)]
    for logs in (result, result, approval, telemetry("user_prompt", 9, prompt=SECRET)):
        assert export(logs) == [("raised", "git push"), ("stamp", "git push")]
    assert server.result("beliefs", agent="s-1", place="tool:Bash")[0]["episodes"] == 1
    server.flow.suspend()  # so that the log still holds it
    try:
        again = json.dumps(result).replace("toolu_1", "toolu_2")
        server.http.post("/v1/logs", content=again).raise_for_status()
        logged = b"".join(map(type(server.store).read_bytes, server.store.rglob("posted/*")))
    finally:
        server.flow.resume()
    kept = Store(server.store).ledger("events_episodes").write_json().encode()
    assert b"toolu_2" in logged
    assert b"git push" in kept
    assert SECRET.encode() not in logged + kept + server.log.read_bytes()


def test_a_record_of_telemetry_that_cannot_be_read_is_a_partial_success(server):
    reply = server.http.post("/v1/logs", json=telemetry("tool_result", 1, duration_ms="long"))
    assert reply.json()["partialSuccess"]["rejectedLogRecords"] == "1"


def test_a_busy_port_and_a_busy_store_are_named(server, tmp_path):
    port = server.url.rpartition(":")[2]
    busy = beliefwax("serve", "--store", tmp_path / "other", "--port", port, status=1)
    assert f"port {port} is in use" in busy.stderr
    assert not (tmp_path / "other").exists()
    assert server.url in beliefwax("serve", "--store", server.store, status=1).stderr


def test_a_quiet_server_keeps_no_posted_record(server):
    server.post("episodes", [episode(owner_agent_id="last")]).raise_for_status()
    wait_for(lambda: not any(server.store.glob("state/inbox/*/*")))
