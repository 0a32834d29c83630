"""A shard as a Bytewax logic, whose snapshots cost what has changed."""

from collections.abc import Iterable, Iterator
from typing import Any

from bytewax.operators import StatefulBatchLogic

from beliefwax.connectors.store.changelog import Changelog
from beliefwax.connectors.store.folder import Manifest, StoreFolder
from beliefwax.operators.runtime.model import Model
from beliefwax.operators.runtime.shard import Addressed, Output, Saved, Shard
from beliefwax.schemas.rules import Rules

Snapshot = dict[str, Any]
"""Version 1 holds the shard's state. Version 2 is a `Pointer` to it."""


class ShardLogic(StatefulBatchLogic[Addressed, Output, Snapshot]):
    def __init__(
        self,
        folder: StoreFolder,
        manifest: Manifest,
        rules: Rules,
        model: Model[Any],
        snapshot: Snapshot | None,
    ) -> None:
        self._log, saved = open_snapshot(folder, snapshot)
        self.shard = Shard(model, manifest.shards, rules, saved)
        self._model = model.name
        self._run = manifest.runs
        self._snapshots = 0

    def on_batch(self, values: list[Addressed]) -> tuple[Iterable[Output], bool]:
        # No source is polled until the last snapshot is durable, so a batch shows that it is.
        self._log.committed()
        return self.shard.take(values), StatefulBatchLogic.RETAIN

    def snapshot(self) -> Snapshot:
        self._snapshots += 1
        name = f"{self._model}-{self.shard.number:02}-{self._run:06}-{self._snapshots}"
        if self._log.wants_whole:
            self._log.start_afresh()
            self._log.add(self.shard.save(), name)
        elif (changes := self.shard.save_changes()) is not None:
            self._log.add(changes, name)
        return {"version": 2, **self._log.pointer}


def open_snapshot(folder: StoreFolder, snapshot: Any) -> tuple[Changelog, Iterator[Saved]]:
    """The log to go on with, and what the shard has saved, for a snapshot of any version."""
    if snapshot is None:
        return Changelog(folder), iter([])
    if snapshot["version"] == 2:
        log = Changelog(folder, snapshot)
        return log, log.read()
    # Version 1 took digests in another way, and a digest of 0 is one that is not known.
    records, young, young_digests, old, old_digests = snapshot["window"]
    window = (records, young, bytes(len(young_digests)), old, bytes(len(old_digests)))
    return Changelog(folder), iter([(snapshot["rows"], 0, snapshot["state"], window)])
