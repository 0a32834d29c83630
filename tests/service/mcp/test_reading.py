"""The tools that read, on stores whose answers are known."""

from pathlib import Path

import pytest

from beliefwax.analytics import Store
from beliefwax.analytics.catalog import RESULTS
from beliefwax.schemas.rules import load_rules
from beliefwax.service.live import LiveStore
from beliefwax.service.mcp import protocol
from beliefwax.service.mcp.replies import MAX_CHARACTERS
from beliefwax.service.mcp.tool import Backend
from beliefwax.service.mcp.tools import TOOLS
from beliefwax.service.mcp.tools.track_record import files_meant
from tests.coding_cases import call
from tests.mcp_clients import READING, data, visit
from tests.model_cases import record, run, scene, stored
from tests.support import Operator

pytestmark = pytest.mark.anyio


async def ask(store, tool, /, *, fails=False, **arguments):
    result = await protocol.call(TOOLS[tool], arguments, Backend(LiveStore(store)))
    assert bool(result.is_error) == fails, result.content[0].text
    return result.content[0].text


async def test_query_gives_every_named_result(shared_store):
    store = Store(shared_store)
    for name in RESULTS:
        text, height = (
            await ask(shared_store, "query", name=name, limit=2),
            store.query(name).height,
        )
        assert len(text) <= MAX_CHARACTERS
        assert (name in data(text)) == (height > 0)
        assert height <= 2 or f" of {height}; offset=" in text


async def test_query_speaks_of_arguments_and_not_of_flags(shared_store):
    text = await ask(shared_store, "query", name="beliefs", why=True, fails=True)
    assert "does not take why; it takes agent, place, as_of, as_of_tick" in text


async def test_whereabouts_takes_a_chain(tmp_path):
    story = scene("enter A; enter B; put key box A; leave B; move key box bag A")
    run(tmp_path, "scenes", story)
    for chain, container in ((None, "bag"), (["A"], "bag"), (["A", "B"], "box"), ("A,B", "box")):
        text = await ask(tmp_path, "query", name="whereabouts", item="key", chain=chain)
        assert data(text)["whereabouts"][0]["container"] == container


async def test_the_choice_and_its_explanation_agree_with_the_store(shared_store):
    best = Store(shared_store).query("best", agent="agent-1").row(0, named=True)
    choice = data(await ask(shared_store, "choose_place", agent="agent-1"))
    assert choice["best"][0]["place"] == best["place"]
    scores = [row["overall"] for row in choice["best"] + choice["others that it knows"]]
    assert scores == sorted(scores, reverse=True)
    why = data(await ask(shared_store, "explain_belief", agent="agent-1", place=best["place"]))
    assert why["scores"][0]["overall"] == pytest.approx(best["overall"], rel=0.01)
    assert sum(row["episodes"] for row in why["by tag"]) == best["episodes"]


async def test_a_newcomer_is_told_how_the_places_did_for_others(shared_store):
    record = Store(shared_store).query("track-record", dimension="overall").sort("mean")
    worst, best = record["place"][0], record["place"][-1]
    text = await ask(shared_store, "choose_place", agent="new", places=[worst, best])
    assert "no beliefs yet" in text
    assert [row["place"] for row in data(text)["track record"]] == [best, worst]


async def test_a_hard_constraint_outlasts_any_number_of_better_matches(tmp_path):
    beliefs = [{"statement": f"Valve {n} leaks", "conviction": 0.9} for n in range(300)]
    constraints = [{"description": "Wear gloves", "type": "hard"}]
    additions = {"beliefs": beliefs, "constraints": constraints}
    run(tmp_path, "deltas", [record({"entity": "boiler", "additions": additions})])
    text = await ask(tmp_path, "read_memories", agent="a", about="which valve leaks?")
    assert [row["text"] for row in data(text)["memories"][:2]] == ["Wear gloves", "Valve 0 leaks"]
    assert " of 301; offset=" in text
    (whole,) = data(await ask(tmp_path, "read_memories", agent="a"))["memories"]
    assert whole["constraints"][0]["description"] == "Wear gloves"


async def test_a_command_or_path_is_looked_up_under_the_importers_name(tmp_path):
    calls = [
        call(outcome="failed", command="go test", error="no Go files")
        | {"target_id": "command:go test"},
        call(command="go test") | {"target_id": "command:go test"},
        call(command="go test", repo="other") | {"target_id": "command:go test"},
        call("Edit", file="api/a.go") | {"target_id": "file:shop/api/a.go"},
    ]
    stored(tmp_path, Operator(load_rules(Path("coding-agents"))).feed("episodes", calls))
    command = "cd api && CGO_ENABLED=0 go test ./... | tail"
    found = data(await ask(tmp_path, "check_track_record", command=command, repo="shop"))
    (row,) = found["calls by command"]
    assert (row["calls"], row["failures"], row["commonest_error"]) == (2, 1, "no Go files")
    assert found["track record"][0]["place"] == "command:go test"
    found = data(await ask(tmp_path, "check_track_record", file="/home/kim/shop/api/a.go"))
    assert found["calls by file"][0]["calls"] == 1
    assert found["track record"][0]["place"] == "file:shop/api/a.go"
    text = await ask(tmp_path, "check_track_record", command="go tset")
    assert text.startswith("There is no record")
    assert "did you mean go test?" in text


KNOWN = {("shop", "README.md"), ("shop", "cli/main.go"), ("cli", "go.mod"), ("shop", "~/.zshrc")}


@pytest.mark.parametrize(
    ("path", "files", "is_exact"),
    [
        ("/home/kim/shop/cli/main.go", ["cli/main.go"], True),
        ("/src/shop/.claude/worktrees/fix/cli/main.go", ["cli/main.go"], True),
        ("C:\\code\\shop\\cli\\main.go", ["cli/main.go"], True),
        ("./cli/../cli/main.go", ["cli/main.go"], True),
        ("/Users/kim/.zshrc", ["~/.zshrc"], True),
        ("/src/my-clone/cli/main.go", ["cli/main.go"], False),
        ("main.go", ["cli/main.go"], False),
        ("/src/shop/docs/README.md", [], False),
        ("docs/README.md", [], False),
        ("/", [], False),
    ],
)
def test_the_files_that_a_path_may_mean(path, files, is_exact):
    assert files_meant(path, KNOWN) == ([("shop", file) for file in files], is_exact)


def test_a_read_only_server_offers_no_write_and_takes_none(client):
    def request(method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return client.post("/mcp", json=body).json()["result"]

    assert {tool["name"] for tool in request("tools/list")["tools"]} == READING
    refusal = request("tools/call", name="record_episode", arguments=visit("e"))
    assert refusal["isError"]
    assert "read-only" in refusal["content"][0]["text"]
