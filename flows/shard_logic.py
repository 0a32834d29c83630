"""A shard as a Bytewax logic, whose snapshots cost what has changed."""

from collections.abc import Iterable
from typing import Any

from bytewax.operators import StatefulBatchLogic

from beliefwax.connectors.store.changelog import Changelog, Snapshot
from beliefwax.connectors.store.folder import Manifest, StoreFolder
from beliefwax.flows.upkeep.retention_state import StatePruner
from beliefwax.operators.runtime.model import Model
from beliefwax.operators.runtime.shard import Addressed, Output, Shard
from beliefwax.schemas.rules import Rules


class ShardLogic(StatefulBatchLogic[Addressed, Output, Snapshot]):
    def __init__(
        self,
        folder: StoreFolder,
        manifest: Manifest,
        rules: Rules,
        model: Model[Any],
        snapshot: Snapshot | None,
    ) -> None:
        self._log = Changelog(folder)
        saved = self._log.resume(snapshot) if snapshot else []
        self.shard = Shard(model, manifest.shards, rules, saved)
        self._model = model.name
        self._pruner = StatePruner(folder, model.name)
        self._run = manifest.runs
        self._snapshots = 0

    def on_batch(self, values: list[Addressed]) -> tuple[Iterable[Output], bool]:
        # No source is polled until the last snapshot is durable, so a batch shows that it is.
        self._log.committed()
        return self.shard.take(values), StatefulBatchLogic.RETAIN

    def snapshot(self) -> Snapshot:
        self._snapshots += 1
        name = f"{self._model}-{self.shard.number:02}-{self._run:06}-{self._snapshots}"
        if self._pruner.prune(self.shard) or self._log.wants_whole:
            self._log.start_afresh()
            self._log.add(self.shard.save(), name)
        elif (changes := self.shard.save_changes()) is not None:
            self._log.add(changes, name)
        return self._log.snapshot
