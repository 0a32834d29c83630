"""`LiveStore` answers as a plain `Store` does, whatever happens to the store between its calls."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from fastapi.testclient import TestClient
from polars.testing import assert_frame_equal

from beliefwax.analytics import Store
from beliefwax.analytics.warnings import collecting_warnings
from beliefwax.service import limits
from beliefwax.service.app import build_app
from beliefwax.service.errors import Refusal
from beliefwax.service.live import LiveStore, index
from tests.model_cases import random_records, random_scenes, random_vitals
from tests.service.growing import GrowingStore
from tests.service.test_changes import events
from tests.support import beliefwax, episode, wait_for, write_lines
from tests.upkeep.pruning import pruned

AGENTS, PLACES = [f"agent-{n}" for n in range(12)], ["depot", "mess", "gate", "well"]
START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def merging_early(monkeypatch):
    monkeypatch.setattr(index, "MERGE_FROM", 4)
    monkeypatch.setattr(index, "PARTS", 4)


def episodes(chance, numbers):
    return [
        episode(
            number,
            owner_agent_id=chance.choice(AGENTS),
            location_id=chance.choice(PLACES),
            tags=[chance.choice(["queue_served", "queue_denied", "queue_fight"])],
            time=(START + timedelta(hours=number)).isoformat(),
        )
        for number in numbers
    ]


def assert_agree(live, name, **options):
    with collecting_warnings() as warnings:
        expected = Store(live.path).query(name, **options)
    found = live.answer(name, **options)
    assert_frame_equal(found.rows, expected)
    assert found.warnings == warnings
    return found.rows


@pytest.mark.parametrize("seed", range(2))
def test_it_equals_a_plain_store_as_ledgers_grow(tmp_path, seed):
    chance, store = random.Random(seed), GrowingStore(tmp_path)
    live, rows_seen = LiveStore(tmp_path), 0
    others = {
        "deltas": (random_records(seed, 30), "memories"),
        "vitals": (random_vitals(seed, 30), "competence"),
        "scenes": (random_scenes(seed, 1), "epistemics"),
    }
    for step in range(24):
        for burst in range(chance.choice([0, 1, 1, 1, 2, 7])):
            first = 1000 * step + 100 * burst
            new = episodes(chance, range(first, first + chance.choice([1, 3, 40])))
            store.publish("episodes", new, writer=chance.randrange(2))
            if chance.random() < 0.4:
                store.begin_new_files()
        if chance.random() < 0.4:
            live.catch_up()
        some = {"agent": chance.sample([*AGENTS, "agent-x"], chance.choice([1, 1, 3]))}
        offered = {"place": chance.sample([*PLACES, "deopt"], 2)}
        asked = [("beliefs", some), ("best", some), ("best", some | offered), ("beliefs", {})]
        for name, options in chance.sample([*asked, ("track-record", {})], 2):
            rows_seen += assert_agree(live, name, **options).height
        if step % 2:
            stream = chance.choice(list(others))
            waiting, name = others[stream]
            store.publish(stream, [waiting.pop(0) for _ in range(min(4, len(waiting)))])
            assert_agree(live, name)
    assert rows_seen > 300


def test_each_reader_sees_whole_checkpoints_and_all_that_came_before_it(tmp_path):
    store, published, is_over = GrowingStore(tmp_path), 0, threading.Event()
    live = LiveStore(tmp_path)

    def read():
        while not is_over.is_set():
            least = published
            counts = live.beliefs(agent=AGENTS)["episodes"]
            assert counts.n_unique() <= 1
            assert counts.sum() >= least * len(AGENTS)
            live.catch_up()

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(read) for _ in range(3)]
        try:
            for number in range(30):
                store.publish("episodes", [episode(number, owner_agent_id=a) for a in AGENTS])
                published += 1
        finally:
            is_over.set()
    assert [reader.exception() for reader in readers] == [None] * 3
    assert live.beliefs()["episodes"].to_list() == [30] * len(AGENTS)


def test_a_read_only_server_follows_prune_forget_and_fresh(tmp_path):
    chance, path, log = random.Random(3), tmp_path / "store", tmp_path / "episodes.jsonl"
    live = LiveStore(path)

    def after_a_rewrite(last_id):
        for name, options in (("beliefs", {}), ("track-record", {}), ("best", {"agent": AGENTS})):
            assert assert_agree(live, name, **options).height
        [reset] = events(client, last_id)
        assert reset.name == "reset"
        return reset.id

    with TestClient(build_app(live), base_url="http://localhost") as client:
        assert client.get("/v1/results/beliefs").status_code == 503
        beliefwax("run", write_lines(log, episodes(chance, range(200))), "--store", path)
        wait_for(lambda: client.get("/readyz").is_success)
        last_id = after_a_rewrite("00000000")

        pruned(path, START + timedelta(hours=120))
        last_id = after_a_rewrite(last_id)
        assert live.beliefs()["episodes"].sum() == 200 > live.ledger("belief_updates").height

        beliefwax("forget", "--agent", "agent-3", "--store", path)
        last_id = after_a_rewrite(last_id)
        assert client.get("/v1/results/beliefs?agent=agent-3").json() == []

        log.unlink()
        beliefwax("run", write_lines(log, episodes(chance, range(300))), "--store", path, "--fresh")
        after_a_rewrite(last_id)


def test_a_store_in_mid_change_is_a_503_that_names_no_path(tmp_path):
    store = GrowingStore(tmp_path)
    client = TestClient(build_app(LiveStore(tmp_path)), base_url="http://localhost")
    store.folder.transaction_file.touch()
    refused = client.get("/v1/results/beliefs")
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert refused.json()["error"].startswith("the store: a backup, forget or prune")
    store.folder.transaction_file.unlink()
    assert client.get("/v1/results/beliefs").json() == []


def test_slow_queries_hold_up_only_their_like_and_their_queue_is_bounded(shared_store, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING", 8)
    live, may_end = LiveStore(shared_store), threading.Event()

    async def flood():
        async with anyio.create_task_group() as tasks:
            try:
                for _ in range(9):
                    tasks.start_soon(lambda: live.compute(may_end.wait, kind="slow"))
                await anyio.wait_all_tasks_blocked()
                with anyio.fail_after(60):
                    with pytest.raises(Refusal, match="too many"):
                        await live.compute(may_end.wait, kind="slow")
                    assert (await live.ask("ranking")).rows.height

                    for kind in range(1, limits.OTHERS_AT_ONCE + 1):
                        tasks.start_soon(lambda kind=kind: live.compute(may_end.wait, kind=kind))
                    await anyio.wait_all_tasks_blocked()
                    assert (await live.ask("best", agent="agent-1")).rows.height == 1
            finally:
                may_end.set()

    anyio.run(flood)
