"""Events for scenes, memory and vitals, and a store written with no flow."""

import itertools
import pickle
import random
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

from beliefwax.analytics import Store
from beliefwax.connectors.store.folder import FORMAT, Manifest, StoreFolder
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.rules import rules_from, rules_table
from beliefwax.schemas.tables import arrow_schema
from tests.support import NOON, Operator

_ids = itertools.count()


def at(seconds):
    return datetime.fromtimestamp(NOON / 1000 + seconds, UTC)


def _id_and_time(seconds):
    return {"id": f"e{next(_ids)}", "ms": NOON + round(seconds * 1000)}


def scene(script, room="hall"):
    """Events a second apart, from a script such as `enter A; put key box; move key box bag`."""
    fields = {
        "enter": ["actor"],
        "leave": ["actor"],
        "put": ["item", "container", "actor"],
        "remove": ["container", "actor"],
        "move": ["item", "from", "to", "actor"],
        "tell": ["actor", "item", "container"],
        "close": [],
    }
    return [
        {
            **_id_and_time(second),
            "room": room,
            "type": kind,
            **dict(zip(fields[kind], rest, strict=False)),
        }
        for second, (kind, *rest) in enumerate(step.split() for step in script.split(";"))
    ]


def record(*deltas, seconds=0, **fields):
    return {
        **_id_and_time(seconds),
        "agent": "a",
        "sessionAction": "talked",
        "deltas": deltas,
        **fields,
    }


def vital(kind, seconds=0, **fields):
    return {**_id_and_time(seconds), "agent": "a", "type": kind, **fields}


def random_scenes(seed, rooms, steps=40):
    """Many of these events are impossible. In every other room, some are missed, spied or told."""
    chance, events = random.Random(seed), []
    pick = chance.choice

    def some(people, most):
        return chance.sample(people, chance.randint(0, min(most, len(people))))

    for room in range(rooms):
        script = []
        for _ in range(steps):
            who, item, one, other = pick("ABCD"), pick("xy"), pick("pqr"), pick("pqr")
            doors = [f"enter {who}", f"leave {who}", f"enter {pick('ABCD')}"]
            acts = [f"put {item} {one}", f"remove {one} {who}", f"move {item} {one} {other}"]
            tells = [f"tell {who} {item} {one}"] * (room % 2)
            script.append(pick((doors + acts + tells) * 14 + ["close"]))
        for event in scene(";".join(script), f"room-{room}"):
            if event["type"] == "tell":
                event["heard_by"] = some("ABCD", 3)
                event["doubted_by"] = some(event["heard_by"], 1)
            if room % 2 and event["type"] in ("put", "move", "tell"):
                event |= {"missed_by": some("ABCD", 1), "spied_by": some("ABCD", pick([0, 2]))}
            events.append(event)
    return events


def random_records(seed, count):
    """Some name a model that does not exist."""
    pick = random.Random(seed).choice

    def word():
        return pick(["oak", "Oak ", "elm", "ash"])

    def delta():
        additions = {
            "schema": [{"key": word()}],
            "attributes": {word(): pick([1, "two", [3]])},
            "beliefs": [{"statement": word(), "conviction": pick([0, 0.6]), "evidence": [word()]}],
            "openLoops": [{"description": word()}],
            "constraints": [{"description": word(), "type": pick(["hard", "soft"])}],
            "relationships": [{"type": word(), "target": word()}],
        }
        removals = ["schemaKeys", "attributeKeys", "beliefIds", "constraintIds", "loopIds"]
        return {
            "entity": word(),
            "modelId": pick([None] * 9 + ["absent"]),
            "additions": additions,
            "deductions": {pick([*removals, "relationshipTargets"]): [word()]},
            "summary": {"spirit": word()},
        }

    return [record(delta(), delta(), seconds=n, agent=pick("ab")) for n in range(count)]


def random_vitals(seed, count):
    """Out of order in time, and some would close a cycle."""
    chance = random.Random(seed)
    pick = chance.choice

    def fields():
        heartbeat = {"module": pick("lmn"), "requests": 9, "errors": pick([0, 4]), "sla_ms": 5}
        heartbeat |= pick([{}, {"p99_ms": pick([3, 8])}]) | pick(
            [{}] * 9 + [{"depends_on": [pick("lmn")]}]
        )
        return pick(
            [
                ("heartbeat", heartbeat),
                ("outcome", {"capability": "c", "outcome": chance.random()}),
                ("resources", {"budgets": {"tokens": pick([1, 2])}, "nominal": {"tokens": 8}}),
                ("trust", {"peer": pick("pq"), "trust": chance.random()}),
            ]
        )

    drawn = enumerate(fields() for _ in range(count))
    return [vital(kind, n + pick([0, -40]), agent=pick("ab"), **rest) for n, (kind, rest) in drawn]


def reasons(operator):
    return [row["reason"] for row in operator.rows["dead_letters"]]


def state(operator):
    return [pickle.loads(saved)["state"] for saved in operator.snapshots().values()]


def stored(path, operator):
    """A store that holds the operator's rows."""
    folder, rules = StoreFolder(path), operator.rules
    for name, ledger in ledgers(rules).items():
        (folder.tables / name).mkdir(parents=True, exist_ok=True)
        if rows := operator.rows[name]:
            table = pa.Table.from_pylist(rows, arrow_schema(ledger))
            pq.write_table(table, folder.tables / name / "00-rows.parquet")
    folder.save(Manifest(FORMAT, "test", NOON, 4, 1, [], rules_table(rules)))
    return Store(path)


def run(path, stream, events, **rules):
    operator = Operator(rules_from(rules)).feed(stream, events)
    assert not reasons(operator)
    return stored(path, operator)
