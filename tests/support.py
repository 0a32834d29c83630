"""Events, and ways to run them: through the real command, or through one model in this process."""

import json
import pickle
import subprocess
import sys
import time
from collections import Counter, defaultdict
from itertools import groupby

import msgspec
import numpy as np

from beliefwax.operators.catalog import build_models
from beliefwax.operators.runtime.decode import DecodeStep
from beliefwax.operators.runtime.outflow import to_arrow
from beliefwax.operators.runtime.routing import route_step
from beliefwax.operators.runtime.shard import Shard
from beliefwax.schemas.messages import Counters, Records, Rows
from beliefwax.schemas.rules import load_rules

COMMAND = [sys.executable, "-P", "-m", "beliefwax.cli"]
NOON = 1_780_000_000_000  # any time will do, in epoch milliseconds


def episode(number=0, **changes):
    return {
        "episode_id": f"ep-{number}",
        "owner_agent_id": "agent-1",
        "location_id": "depot",
        "tags": ["queue_served"],
        "importance": 0.8,
        "reliability": 0.9,
        **changes,
    }


def encode(event):
    return event if isinstance(event, bytes) else json.dumps(msgspec.to_builtins(event)).encode()


def write_lines(path, events):
    """Append events, each a dict or raw bytes, to a JSON Lines file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.writelines(encode(event) + b"\n" for event in events)
    return path


def beliefwax(*arguments, status=0, **options):
    """Run the real command, and check its exit status."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=180, **options
    )
    assert done.returncode == status, done.stderr
    return done


def wait_for(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


class Operator:
    """The sharded operator with no dataflow around it. `rows` holds each ledger as dicts."""

    def __init__(self, rules=None, shards=4):
        self.rules = rules or load_rules()
        self.rows = defaultdict(list)
        self.counters = Counters()
        self._models = build_models(self.rules)
        self._count = shards
        self._shards = {}
        self._saved = {}
        self._read = 0

    def feed(self, stream, events):
        """One poll of one stream."""
        values = [encode(event) for event in events]
        offsets = np.arange(self._read, self._read + len(values)) + 1
        self._read += len(values)
        return self.feed_records(Records(stream, "test", values, offsets))

    def feed_records(self, *polls):
        """What a reader's poll gives."""
        items = []
        for model, _, item in route_step(self._models, self._count, list(DecodeStep()(polls))):
            if model is None:
                items.append(item)
                continue
            key = (model, item[0])
            if key not in self._shards:
                self._shards[key] = self._build(model, [])
            items += self._shards[key].take([item])
        for item in to_arrow(items):
            if isinstance(item, Rows):
                self.rows[item.ledger] += item.batch.to_pylist()
            elif isinstance(item, Counters):
                self.counters.add(item)
        return self

    def feed_mixed(self, pairs):
        """(stream, event) pairs, in order."""
        for stream, run in groupby(pairs, key=lambda pair: pair[0]):
            self.feed(stream, [event for _, event in run])
        return self

    def snapshots(self):
        """Each shard's whole state, as bytes."""
        self._saved = {key: [shard.save()] for key, shard in self._shards.items()}
        return {
            key: pickle.dumps({"state": state, "window": window})
            for key, [(_, _, state, window)] in self._saved.items()
        }

    def restart(self):
        """From a whole copy the first time, and after that from it and the changes since."""
        for key, shard in self._shards.items():
            saved = self._saved.setdefault(key, [])
            saved += filter(None, [shard.save_changes() if saved else shard.save()])
            stored = msgspec.msgpack.decode(msgspec.msgpack.encode(saved))
            self._shards[key] = self._build(key[0], stored)
        return self

    @property
    def outcomes(self):
        totals = Counter()
        for (_, outcome, _), records in self.counters.counts.items():
            totals[outcome] += records
        return totals

    def _build(self, model, saved):
        return Shard(self._models[model], self._count, self.rules, saved)
