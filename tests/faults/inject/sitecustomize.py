"""Loaded through PYTHONPATH into every process of a run, so that the product needs no hooks.

KILL_AT=step:n   kill -9 the whole run the n-th time that a process reaches this step.
NO_TOUCH=1       leave out the first epoch's touch of all state.
"""

import os
import signal
from importlib import import_module
from itertools import count

# The function to wrap, whether to die before it runs, and which calls count.
STEPS = {
    "source-snapshot": ("flows.source:SourcePartition.snapshot", "after", None),
    "shard-snapshot": ("flows.shard_logic:ShardLogic.snapshot", "after", None),
    "mid-changelog": ("connectors.store.changelog:Changelog.add", "after", None),
    "before-staging": ("connectors.store.staging:GrowingFile.stage", "before", lambda f: f._buffer),
    "mid-staging": ("connectors.store.staging:GrowingFile.stage", "after", lambda f: f._buffer),
    "staged": ("connectors.store.sink:LedgerWriter.snapshot", "after", lambda w: w._counters),
    "committed": ("connectors.store.sink:publish", "before", lambda _, staged: staged),
    "mid-publish": ("connectors.store.sink:publish", "midway", lambda _, staged: staged),
    "published": ("connectors.store.sink:publish", "after", lambda _, staged: staged),
    "resume": ("flows.preflight:publish", "midway", None),
    "final-publish": ("flows.run:recover", "before", None),
}
UPKEEP_STEPS = {
    "exported": ("connectors.lake:LakeTable.append", "after", None),
    "before-commit": ("connectors.store.transaction:sync", "after", None),
    "after-commit": (
        "connectors.store.transaction:finish",
        "before",
        lambda folder: folder.transaction_file.exists(),
    ),
    "mid-transaction": ("connectors.store.transaction:_put_in_place", "after", None),
}


def kill_at(step, nth):
    target, when, counts = (STEPS | UPKEEP_STEPS)[step]
    module, _, path = target.partition(":")
    *owners, name = path.split(".")
    owner = import_module(f"beliefwax.{module}")
    for each in owners:
        owner = getattr(owner, each)
    original, calls = getattr(owner, name), count(1)

    def wrapper(*arguments):
        if (counts and not counts(*arguments)) or next(calls) < nth:
            return original(*arguments)
        if when == "midway":
            original(arguments[0], list(arguments[1])[:1])
        elif when == "after":
            original(*arguments)
        return os.killpg(0, signal.SIGKILL)

    setattr(owner, name, wrapper)


def leave_out_touch():
    partition = import_module("beliefwax.flows.source").SourcePartition
    original = partition.__init__

    def untouching(self, *arguments):
        original(self, *arguments)
        self._signals.clear()

    partition.__init__ = untouching


if "KILL_AT" in os.environ:
    step, nth = os.environ["KILL_AT"].split(":")
    kill_at(step, int(nth))
if os.environ.get("NO_TOUCH") and __name__ == "sitecustomize":
    leave_out_touch()
