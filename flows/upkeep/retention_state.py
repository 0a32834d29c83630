"""The part of `--keep` that runs in the workers: it drops old sessions from the queen's state."""

from typing import Any

from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.operators.models.queen import Queen
from beliefwax.operators.models.queen.pruning import prune_sessions
from beliefwax.operators.runtime.shard import Shard
from beliefwax.schemas.events import Instant


class StatePruner:
    """The leader sets the cut in the manifest, where workers on every host find it."""

    def __init__(self, folder: StoreFolder, model: str) -> None:
        self._folder = folder
        self._has_sessions = model == Queen.name
        self._before: Instant | None = None

    def prune(self, shard: Shard[Any]) -> bool:
        """Whether the cut has moved, so that the shard must be saved whole."""
        manifest = self._folder.manifest() if self._has_sessions and len(shard.state) else None
        before = manifest.pruned.sessions_before if manifest else None
        if before is None or before == self._before:
            return False
        prune_sessions(shard.state, before)
        self._before = before
        return True
