"""Writes `store/`, `inputs/` and `expected/`: python -m tests.format_2.write

It needs Java and Maven for Kafka, or BELIEFWAX_TEST_KAFKA. Once a release has written format 2,
they must never be written again: a change that breaks their test needs a migration.
"""

import json
import os
import shutil
import signal
import uuid
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from beliefwax.analytics import Store
from beliefwax.producer.simulator import simulate
from deploy.local.broker import Broker
from tests.serving import serving
from tests.support import NOON, beliefwax, episode, write_lines

HERE = Path(__file__).parent
WORK = Path("/tmp/format-2")  # a store holds its inputs' paths, so they should name nobody

RESULTS = [
    *("beliefs", "track-record", "yield", "waits", "epistemics", "transitions"),
    *("memories", "competence", "health", "freshness", "self"),
]
FORGOTTEN = "agent-3"
PRUNED_BEFORE = "2026-03-08"
UNREAD_POSTS = 2
MAP = """\
[episodes]
order_by = "hour"
owner_agent_id = "guest"
location_id = "inn"
tags = "CASE WHEN stars > 2 THEN 'queue_served' ELSE 'queue_denied' END"
"""


def read_inputs(inputs, store, *flags):
    beliefwax("run", inputs / "events", "--store", store, *flags)
    beliefwax("run", inputs / "visits.csv", "--map", inputs / "visits.toml", "--store", store)


def write_inputs(simulated, inputs, thirds):
    """Each file as it was when it had this much of its records."""

    def grown(records):
        return records[: len(records) * thirds // 3]

    shutil.rmtree(inputs, ignore_errors=True)
    for file in simulated.glob("*.jsonl"):
        write_lines(inputs / "events" / file.name, grown(file.read_bytes().splitlines()))
    episodes = pl.read_ndjson(simulated / "episodes.jsonl", infer_schema_length=None)
    (inputs / "events" / "episodes.jsonl").unlink()
    sheet = episodes[::2].with_columns(
        pl.col("tags").list.join("|"), pl.col("emotion", "details").struct.json_encode()
    )
    grown(sheet).write_csv(inputs / "events" / "episodes-1.csv")
    grown(episodes[1::2]).write_parquet(inputs / "events" / "episodes-2.parquet")
    # So many that the guest's shard is saved in a file under checkpoints/.
    visits = [{"guest": "guest", "inn": "inn", "hour": -n, "stars": n % 5} for n in range(600)]
    pl.DataFrame(grown(visits)).write_csv(inputs / "visits.csv")
    (inputs / "visits.toml").write_text(MAP)


def read_vitals_from_kafka(inputs, store, broker):
    """Their file comes too, and only the saved window can tell that it is old."""
    kafka = ("--kafka", broker, "--topic-prefix", f"{uuid.uuid4().hex[:8]}.")
    beliefwax("send", inputs / "events" / "vitals.jsonl", *kafka, "--create-topics", "--arrow")
    beliefwax("run", *kafka, "--until-caught-up", "--store", store)
    (inputs / "events" / "vitals.jsonl").unlink()


def post_and_crash(store):
    posts = [episode(n, owner_agent_id="poster", ms=NOON + n) for n in range(2 + UNREAD_POSTS)]
    with serving(store) as server:
        server.post("episodes", [*posts[:2], b"{broken"]).raise_for_status()
    with serving(store, "--checkpoint-every", 3600) as server:
        server.post("episodes", posts[2:], wait=False).raise_for_status()
        (flow := server.flow).suspend()  # or it would take a last checkpoint
        server.stop(signal.SIGKILL)
        flow.kill()


def save_results(store, path):
    results = {name: Store(store).query(name) for name in RESULTS}
    results["status"] = counts(store)
    rows = {name: json.loads(frame.write_json()) for name, frame in results.items()}
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(rows, separators=(",", ":")) + "\n")


def counts(store):
    outcomes = ("read", "applied", "ignored", "duplicates", "dead_letters")
    return Store(store).status().select("stream", *outcomes)


def write(broker):
    simulated, inputs, store = WORK / "simulated", WORK / "inputs", WORK / "store"
    simulate(simulated, events=240, agents=4, seed=1)
    write_inputs(simulated, inputs, thirds=2)
    read_vitals_from_kafka(inputs, store, broker)
    read_inputs(inputs, store)
    beliefwax("prune", "--before", PRUNED_BEFORE, "--store", store)
    beliefwax("forget", "--agent", FORGOTTEN, "--store", store)
    post_and_crash(store)

    for name in ("store", "inputs", "expected"):
        shutil.rmtree(HERE / name, ignore_errors=True)
    shutil.copytree(store, HERE / "store", ignore=shutil.ignore_patterns("locks", "*-shm"))
    save_results(store, HERE / "expected" / "opened.json")
    write_inputs(simulated, inputs, thirds=3)
    read_inputs(inputs, store)
    save_results(store, HERE / "expected" / "continued.json")
    shutil.copytree(inputs, HERE / "inputs")


if __name__ == "__main__":
    with ExitStack() as stack:
        WORK.mkdir()
        stack.callback(shutil.rmtree, WORK)
        given = os.environ.get("BELIEFWAX_TEST_KAFKA")
        write(given or stack.enter_context(Broker(WORK / "kafka")).address)
