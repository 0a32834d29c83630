"""Changes the models' saved state from outside a run."""

from collections.abc import Container, Iterator
from typing import Any

from beliefwax.connectors.store.changelog import Changelog
from beliefwax.connectors.store.folder import Manifest, StoreFolder
from beliefwax.connectors.store.recovery import Committed
from beliefwax.connectors.store.transaction import Transaction
from beliefwax.operators.catalog import build_models
from beliefwax.operators.runtime.shard import Shard
from beliefwax.schemas.catalog import MODEL_EVENTS


def rewritten_states(
    folder: StoreFolder,
    manifest: Manifest,
    committed: Committed,
    changes: Transaction,
    suffix: str,
    wanted: Container[str] = MODEL_EVENTS,
) -> Iterator[tuple[str, Any]]:
    """Gives each shard's model and state, and saves the state once the caller has changed it.

    It goes whole into a new file, since the old one holds every earlier version too.
    """
    rules = manifest.pinned_rules()
    models = build_models(rules)
    for (model, number), snapshot in committed.shards.items():
        if model in wanted:
            shard = Shard(models[model], manifest.shards, rules, Changelog(folder).resume(snapshot))
            yield model, shard.state
            name = f"{model}-{number:02}-{suffix}"
            committed.shards[model, number] = Changelog(folder).start_with(
                shard.save(), name, changes
            )
            if snapshot.get("file"):
                changes.delete(folder.checkpoints / snapshot["file"])
