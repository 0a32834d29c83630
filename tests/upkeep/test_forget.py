"""A forgotten subject is in no byte of a store, and everyone else is as before."""

import json
import os
import shutil
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import Store
from beliefwax.connectors.store.checkpoint import last_checkpoint
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.upkeep.backup import backup
from beliefwax.flows.upkeep.verify import verify
from beliefwax.schemas.forgetting.mentions import Mentions
from beliefwax.schemas.forgetting.subjects import subject_of
from deploy.local.broker import create_topic
from tests.faults.harness import Flow, consume, episodes, fingerprint, killed_at, produce
from tests.support import NOON, beliefwax, episode, write_lines

FORMAT_1 = Path(__file__).parent.parent / "format_1"
SUBJECTS = {
    "agent": "zebedee",
    "engineer": "eng-quillon",
    "session": "sess-xanthe",
    "place": "Yarrow Hall",
    "room": "vestibule",
    "entity": "Wolframite",
}
FLAGS = [word for kind, name in SUBJECTS.items() for word in (f"--{kind}", name)]
PRIVATE = "private"
"""In every text that is a subject's own."""
CUT_NAME = "eng-quill"


def delta(number, agent, *entities, action="noted"):
    changes = [
        {"entity": entity, "additions": {"beliefs": [{"statement": text, "conviction": 0.9}]}}
        for entity, text in entities
    ]
    return {"id": number, "agent": agent, "sessionAction": action, "deltas": changes}


def scene(number, room, kind, actor, **more):
    return {"id": number, "room": room, "type": kind, "actor": actor, **more}


def question(number, session, engineer, **more):
    asked = {"id": number, "session": session, "engineer": engineer, "kind": "public_api"}
    return asked | {"ms": NOON, **more}


def vital(number, agent, kind, **more):
    return {"id": number, "agent": agent, "type": kind, "ms": NOON, **more}


def write_events(folder):
    agent, engineer, session, place, room, entity = SUBJECTS.values()
    streams = {
        "episodes": [
            *episodes(0, 3000),
            episode(1, owner_agent_id=agent, details={"note": PRIVATE}),
            episode(2, owner_agent_id=agent, importance=PRIVATE),
            episode(4, owner_agent_id=agent, channel=PRIVATE),
            episode(5, owner_agent_id=agent, tags=[PRIVATE]),
            episode("c", tags=[f"met {agent}"], target_type=f"{agent}'s cart"),
            episode("d", tags=["unheard of"]),
            episode("e", importance=f"\u201c{agent}\u201d"),
            episode(3, owner_agent_id=f"{agent}2", location_id="inn"),
            episode(
                f"with-{agent}",
                location_id=f"{agent}'s hut",
                details={"met": f"one\n{agent.title()}"},
            ),
            episode("a", location_id=place, details={"note": PRIVATE}),
            episode("b", location_id=place, target_id="inn"),
            f'{{"owner_agent_id": "{agent}", "{PRIVATE}'.encode(),
        ],
        "answers": [
            question(1, session, "eng-a", question=PRIVATE, answer="no"),
            question(2, "s", engineer, question=PRIVATE, answer=PRIVATE),
            question(5, "s", engineer, answered_by="eng-a", answer="yes", files=[PRIVATE]),
            question(6, "theirs-alone", engineer, answer="no"),
            question(7, "s", "eng-a", question=f"{'x' * 190} {engineer} said so"),
            question(8, "s", "eng-a", kind=f"ask {engineer}"),
            question(3, "s", "eng-a", answered_by=engineer, answer=f"no, {PRIVATE}"),
            question(
                4, "s", "eng-a", question=f"Ask {engineer}?", answer="yes", node=f"{engineer}-pc"
            ),
        ],
        "vetoes": [
            {
                "id": 1,
                "session": "t",
                "engineer": engineer,
                "owner": "eng-a",
                "merged": True,
                "correction": PRIVATE,
                "ms": NOON,
            }
        ],
        "scenes": [
            scene(1, room, "enter", PRIVATE),
            scene(1, "den", "enter", agent),
            scene(2, room, "enter", PRIVATE),
            scene(2, "den", "enter", "agent-1"),
            scene(3, "den", "put", agent, item="key", container=f"box from {place}"),
        ],
        "deltas": [
            delta(1, agent, ("pump", PRIVATE)),
            delta(1, "agent-1", (entity.upper(), PRIVATE), action=PRIVATE),
            delta(
                2, "agent-1", (entity, PRIVATE), ("pump", f"{agent} broke it"), (agent, "is tall")
            ),
        ],
        "vitals": [
            vital(1, agent, "history", entry=PRIVATE),
            vital(2, "agent-1", "outcome", capability=f"help {agent}", outcome=1),
            vital(1, "agent-1", "trust", peer=agent, trust=0.25),
        ],
    }
    for stream, events in streams.items():
        write_lines(folder / f"{stream}.jsonl", events)
    return folder


def everything_in(store):
    """Every byte, and what the compressed ones hold."""
    parts = [path.read_bytes() for path in store.rglob("*") if path.is_file()]
    parts += [repr(pl.read_parquet(path).rows()).encode() for path in store.rglob("*.parquet")]
    with last_checkpoint(StoreFolder(store), store / "state") as checkpoint:
        for shard in checkpoint.committed.shards:
            if shard[0] != "places":
                parts += [
                    pa.decompress(*state, "lz4").to_pybytes()
                    for _, _, state, _ in checkpoint.saved(shard)
                ]
    return b"\0".join(parts).lower().replace(b"zebedee2", b"")


def traces(store):
    held = everything_in(store)
    return [
        text for text in (*SUBJECTS.values(), PRIVATE, CUT_NAME) if text.lower().encode() in held
    ]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    (folder / "rules.toml").write_text('places.initial."Yarrow Hall".safety = 0.5')
    beliefwax(
        "run",
        write_events(folder / "zebedee"),
        "--store",
        folder / "store",
        "--rules",
        folder / "rules.toml",
    )
    Store(folder / "store").analyze()
    assert len(traces(folder / "store")) == len(SUBJECTS) + 2
    return folder


@pytest.fixture
def store(original, tmp_path):
    return shutil.copytree(original / "store", tmp_path / "store")


@pytest.fixture(scope="module")
def forgotten(original, tmp_path_factory):
    store = shutil.copytree(original / "store", tmp_path_factory.mktemp("forgotten") / "store")
    before = fingerprint(store)
    counted = beliefwax("forget", *FLAGS, "--store", store, "--dry-run").stderr
    assert fingerprint(store) == before
    done = beliefwax("forget", *FLAGS, "--store", store).stderr
    assert counted.splitlines()[1:] == done.splitlines()[1:]
    assert "Out of reach: input files" in done
    return store


def test_no_byte_has_the_names_or_their_text(forgotten):
    assert traces(forgotten) == []
    assert b"theirs-alone" not in everything_in(forgotten)
    assert verify(StoreFolder(forgotten), forgotten / "state")[1] == []


def test_everyone_else_is_as_before_but_for_placeholders(original, forgotten):
    before, after = Store(original / "store"), Store(forgotten)
    others = before.beliefs().filter(pl.col("agent") != "zebedee", pl.col("place") != "Yarrow Hall")
    (hut,) = after.beliefs().filter(pl.col("place").str.ends_with("'s hut"))["place"]
    someone = hut.removesuffix("'s hut")
    renamed = others.with_columns(pl.col("place").str.replace("zebedee", someone))
    assert_frame_equal(after.beliefs(), renamed, check_row_order=False)
    assert after.team_yield().select("no", "stamps", "missed").row(0) == (1, 1, 1)
    assert set(after.epistemics()["viewer"]) == {"agent-1", someone}
    assert set(after.memories()["entity"]) == {"pump", someone}
    assert set(after.ledger("vital_updates")["name"]) == {someone, f"help {someone}"}
    assert "no rule for the tag `unheard of`" in after.query("reasons")["reason"]


@pytest.mark.parametrize("replayed", [False, True])
def test_the_same_input_brings_nobody_back_and_runs_go_on(original, forgotten, tmp_path, replayed):
    store, before = tmp_path / "store", Store(forgotten)
    beliefwax("replay" if replayed else "backup", "--store", forgotten, "--to", store)
    again = write_lines(tmp_path / "again" / "episodes.jsonl", [episode("first")]).parent
    for path in write_events(tmp_path / "copy").iterdir():  # in files that the store does not know
        write_lines(again / path.name, [b"{}", *path.read_bytes().splitlines()])
    write_lines(again / "episodes.jsonl", [episode("next", location_id="zebedee's hut")])
    write_lines(again / "scenes.jsonl", [scene(4, "den", "leave", "zebedee")])
    write_lines(
        again / "deltas.jsonl",
        [delta(3, "agent-1", ("Zebedee", "is kind"), ("pump", "zebedee broke it"))],
    )
    beliefwax("run", again, "--store", store, "--rules", original / "rules.toml")
    assert traces(store) == []
    after = Store(store)
    assert after.beliefs()["episodes"].sum() == before.beliefs()["episodes"].sum() + 2
    assert after.beliefs().filter(pl.col("place").str.ends_with("hut"))["episodes"].to_list() == [2]
    assert after.memories().height == before.memories().height
    assert after.ledger("scene_updates")["type"].to_list().count("leave") == 1
    assert after.team_yield().equals(before.team_yield())


def test_a_killed_erasure_is_finished_by_running_it_again(store, forgotten):
    for step in ("before-commit", "mid-transaction"):
        killed_at(step, "forget", *FLAGS, "--store", store)
    beliefwax("forget", *FLAGS, "--store", store)
    assert traces(store) == []
    assert Store(store).beliefs()["episodes"].sum() == Store(forgotten).beliefs()["episodes"].sum()


def test_a_full_disk_erases_nothing(original, small_disk):
    store = shutil.copytree(original / "store", small_disk / "store")
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 500_000))
    assert "disk is full" in beliefwax("forget", *FLAGS, "--store", store, status=1).stderr
    assert Store(store).beliefs().equals(Store(original / "store").beliefs())
    assert verify(StoreFolder(store), store / "state")[1] == []


def test_the_next_backup_loses_the_names_too(store, forgotten, tmp_path):
    for source in (store, forgotten):
        backup(StoreFolder(source), source / "state", StoreFolder(tmp_path / "copy"))
    assert traces(tmp_path / "copy") == []


def test_it_tells_a_misspelt_name_from_one_that_is_forgotten(forgotten):
    names = ("--agent", "zebedee", "--agent", "agent-l", "--agent", "agent-1")
    said = beliefwax("forget", *names, "--store", forgotten, "--dry-run").stderr
    assert "The agent `zebedee` was forgotten already" in said
    assert "the agent `agent-l`; check its spelling. Its events would be ignored" in said
    assert "agent `agent-1`" not in said


def test_a_pruned_store_with_its_state_elsewhere(store, tmp_path):
    state = ("--state-dir", shutil.move(store / "state", tmp_path / "state"))
    beliefwax("prune", "--before", "2026-12-01", "--store", store, *state)
    beliefs = Store(store).beliefs().filter(pl.col("agent").str.starts_with("agent-"))
    beliefwax("forget", *FLAGS, "--store", store, *state)
    backup(StoreFolder(store), tmp_path / "state", StoreFolder(copy := tmp_path / "copy"))
    shutil.move(tmp_path / "state", store / "state")
    assert traces(store) == traces(copy) == []
    assert verify(StoreFolder(copy), copy / "state")[1] == []
    is_unchanged = ~pl.col("place").str.contains("hut|Yarrow")
    assert_frame_equal(
        Store(copy).beliefs().filter(is_unchanged, pl.col("agent") != "zebedee2"),
        beliefs.filter(is_unchanged),
    )


def test_an_engineer_stays_out_of_a_store_that_imports_their_logs_again(tmp_path):
    homes = dict.fromkeys(("HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"), str(tmp_path / "home"))
    store = tmp_path / "store"

    def import_call(engineer, session, call, file, *flags):
        used = {"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": file}}
        line = {"type": "assistant", "sessionId": session, "uuid": call, "cwd": "/srv/shop"}
        line |= {"timestamp": "2026-03-02T09:00:00Z", "message": {"content": [used]}}
        result = {"content": [{"type": "tool_result", "tool_use_id": call, "content": "read"}]}
        answer = line | {"type": "user", "uuid": f"{call}-result", "message": result}
        log = write_lines(tmp_path / f"{session}.jsonl", [line, answer])
        given = ("import", "claude-code", log, "--engineer", engineer, "--store", store, *flags)
        return beliefwax(*given, env=os.environ | homes).stderr

    import_call("eng-quillon", "sess-xanthe", "t1", PRIVATE)
    assert PRIVATE in traces(store)
    beliefwax("forget", "--engineer", "eng-quillon", "--store", store)
    assert traces(store) == []
    assert "warning" not in import_call("eng-quillon", "sess-xanthe", "t2", PRIVATE)
    assert traces(store) == []
    import_call("eng-quillon", "sess-xanthe", "t3", PRIVATE, "--fresh")
    import_call("eng-a", "s", "t4", "notes/eng-quillon.md")
    assert traces(store) == []
    assert Store(store).ledger("events_episodes")["episode_id"].to_list() == ["t4"]


def test_a_store_of_format_1(tmp_path):
    store = shutil.copytree(FORMAT_1 / "store", tmp_path / "store")
    agent = Store(store).beliefs()["agent"].max()
    others = Store(store).beliefs().filter(pl.col("agent") != agent)
    beliefwax("forget", "--agent", agent, "--store", store)
    beliefwax("run", FORMAT_1 / "before", "--store", store)
    assert_frame_equal(Store(store).beliefs(), others)
    assert agent.encode() not in everything_in(store)


def test_it_needs_the_store_to_itself_and_sends_tombstones(broker, prefix, tmp_path):
    create_topic(broker.address, f"{prefix}episodes", 1)
    produce(broker.address, f"{prefix}episodes", [episode(), episode(owner_agent_id="zebedee")])
    where = ("--store", tmp_path / "store", "--kafka", broker.address, "--topic-prefix", prefix)
    with Flow(*where, "--publish", "--create-topics", "--checkpoint-every", 0.2) as flow:
        flow.until(lambda: flow.metric("beliefwax_records_total") == 2)
        assert "another run" in beliefwax("forget", "--agent", "zebedee", *where, status=1).stderr
        flow.stop()
    beliefwax("forget", "--agent", "zebedee", *where)
    last = {
        json.loads(key)["agent"]: value
        for key, value in consume(broker.address, f"{prefix}beliefs")
    }
    assert last["zebedee"] is None and last["agent-1"]["episodes"] == 1


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("ann", "Ann, annual, joann, x-ann_y", "X, annual, joann, x-X_y"),
        ("Zoë Q", "ZOË Q or Zo\\u00eb Q or zoë q.", "X or X or X."),
        ("Zoë", "Zoe\u0308, \\u201cZoë\\u201d, to%20Zoë", "X, \\u201cX\\u201d, to%20X"),
        ("loop", "loop", "loop"),
        ("7", "7 of 77", "7 of 77"),
    ],
)
def test_a_mention_is_a_whole_word_in_any_case(name, text, expected):
    subject = subject_of("salt", "agent", name)
    assert Mentions("salt", [subject]).value(text) == expected.replace("X", subject.placeholder)


def test_a_cell_that_should_be_json_and_is_not_is_read_as_text():
    subject = subject_of("salt", "agent", "ann")
    rows = Mentions("salt", [subject]).rows(pa.record_batch({"value": ["ann {", '["ann"]']}))
    assert rows["value"].to_pylist() == [f"{subject.placeholder} {{", f'["{subject.placeholder}"]']
