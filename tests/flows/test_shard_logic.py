"""Checkpoints cost what has changed, and give back the same state."""

import random

import numpy as np
import pytest

from beliefwax.connectors.store.changelog import check_files, drop_unused
from beliefwax.connectors.store.folder import FORMAT, Manifest, StoreFolder
from beliefwax.flows.shard_logic import ShardLogic
from beliefwax.operators.catalog import build_models
from beliefwax.operators.runtime.decode import DecodeStep
from beliefwax.operators.runtime.routing import route_step
from beliefwax.schemas.catalog import MODEL_OF
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.messages import Records
from beliefwax.schemas.rules import rules_from
from tests.support import encode, episode

RULES = rules_from({"duplicates": {"window": 1500}})
MODELS = build_models(RULES)


def a_belief(n):
    return episode(n, owner_agent_id=f"agent-{n % 4000}")


def a_memory(n):
    """All of one agent, whose state grows large."""
    value = random.Random(n).randbytes(40).hex()
    change = {"entity": f"thing {n % 50}", "additions": {"attributes": {f"key {n}": value}}}
    return {"id": n, "agent": "a", "sessionAction": "", "deltas": [change]}


def a_scene(n):
    return {"id": n, "room": f"room {n % 3999}", "type": ("enter", "close")[n % 7 == 0], "actor": n}


EVENTS = {"episodes": a_belief, "deltas": a_memory, "scenes": a_scene}


class OneShard:
    def __init__(self, path, stream):
        self.folder, self.stream, self.runs, self.snapshot = StoreFolder(path), stream, 0, None
        self.folder.checkpoints.mkdir(parents=True)
        self.restart()

    def restart(self):
        self.runs += 1
        manifest = Manifest(FORMAT, "", 0, 1, self.runs, [], {})
        model = MODELS[MODEL_OF[self.stream]]
        self.logic = ShardLogic(self.folder, manifest, RULES, model, self.snapshot)

    def feed(self, numbers):
        values = [encode(EVENTS[self.stream](n)) for n in numbers]
        polled = [Records(self.stream, "", values, np.arange(len(values)))]
        routed = route_step(MODELS, 1, list(DecodeStep()(polled)))
        self.logic.on_batch([item for model, _, item in routed if model])

    def checkpoint(self):
        """The bytes that it adds."""
        before = self.snapshot or {"file": None, "size": 0}
        self.snapshot = self.logic.snapshot()
        kept = before["size"] if before["file"] == self.snapshot["file"] else 0
        return self.snapshot["size"] - kept + len(self.snapshot["tail"])


@pytest.mark.parametrize("stream", EVENTS)
def test_a_small_change_to_a_large_state_is_a_small_checkpoint(tmp_path, stream):
    shard = OneShard(tmp_path, stream)
    shard.feed(range(4000))
    whole, costs = shard.checkpoint(), []
    for n in range(4000, 4020):
        shard.feed([n])
        costs.append(shard.checkpoint())
    assert max(costs) < 4500 < whole / 10


@pytest.mark.parametrize("stream", EVENTS)
def test_crashes_between_checkpoints_leave_the_state_of_an_undisturbed_shard(tmp_path, stream):
    calm, crashing = (OneShard(tmp_path / name, stream) for name in "ab")
    rng, done = random.Random(1), 0
    for _ in range(60):
        numbers = range(done, done := done + rng.choice([1, 1, 20, 300]))
        if rng.random() < 0.3:  # a snapshot is written, and never committed
            crashing.feed(range(10**6, 10**6 + 100))
            crashing.logic.snapshot()
            crashing.restart()
        for shard in (calm, crashing):
            shard.feed(numbers)
        crashing.checkpoint()
    crashing.restart()
    ours, theirs = (shard.logic.shard for shard in (crashing, calm))
    assert ours.save()[:2] == theirs.save()[:2] and ours.save()[3] == theirs.save()[3]
    if stream == "episodes":
        assert ours.state.save() == theirs.state.save()
    else:
        assert ours.state._encoded == theirs.state._encoded
    drop_unused(crashing.folder, [crashing.snapshot])
    assert [path.name for path in crashing.folder.checkpoints.iterdir()] == [
        crashing.snapshot["file"]
    ]


def test_the_log_starts_afresh_and_its_old_file_goes_only_once_that_is_committed(tmp_path):
    shard = OneShard(tmp_path, "episodes")
    files = set()
    for start in range(0, 12_000, 1000):
        shard.feed(range(start, start + 1000))
        assert len(list(shard.folder.checkpoints.iterdir())) <= 1
        committed = shard.snapshot
        shard.checkpoint()
        check_files(shard.folder, filter(None, [committed, shard.snapshot]))
        files.add(shard.snapshot["file"])
    assert 2 < len(files) < 8


def test_damage_is_named(tmp_path):
    shard = OneShard(tmp_path, "episodes")
    shard.feed(range(500))
    shard.checkpoint()
    path = shard.folder.checkpoints / shard.snapshot["file"]
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(BeliefwaxError, match="checksum"):
        shard.restart()
    path.write_bytes(b"")
    with pytest.raises(BeliefwaxError, match="cut short"):
        check_files(shard.folder, [shard.snapshot])
