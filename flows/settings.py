"""What a run was asked to do, and what its leader decided."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec

from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.kafka.admin import Offsets
from beliefwax.connectors.kafka.positions import Subscription
from beliefwax.connectors.mapping.spec import Map
from beliefwax.connectors.reader import Reader
from beliefwax.connectors.store.folder import StoreFolder, require_local
from beliefwax.schemas.rules import Rules


@dataclass(frozen=True)
class RunSettings:
    folder: StoreFolder
    files: tuple[str, ...] = ()
    follow: bool = False
    map: Map = field(default_factory=dict)
    backslash_quotes: bool = False
    subscription: Subscription | None = None
    publish: bool = False
    export_to: str | None = None
    create_topics: bool = False
    rules_file: Path | None = None
    rules: Rules | None = None
    """In place of a file."""
    replayed: Reader | None = None
    """Another store's events, for a run of one process."""
    takes_posts: bool = False
    """A server appends to the inbox, so the run lasts until it is stopped."""
    fresh: bool = False
    is_disposable: bool = False
    """`fresh` may erase the store even if its input cannot be read again."""
    checkpoint_every: float = 5.0
    keep: float | None = None
    """Seconds of history."""
    state_dir: Path | None = None
    processes: int = 1
    addresses: tuple[str, ...] = ()
    """Every process of a cluster of hosts; empty for a local run."""
    process_id: int = 0
    peer_timeout: float = 30.0
    """How long to wait for the other processes, at start and at stop."""
    metrics_address: tuple[str, int] | None = None

    def __post_init__(self) -> None:
        require_local(self.state)

    @cached_property
    def inputs(self) -> FileInputs:
        return FileInputs(self.files, self.map, self.follow, self.backslash_quotes)

    @property
    def maps(self) -> dict[str, str]:
        """Each stream's map, by its fingerprint."""
        return {stream: mapped.fingerprint for stream, mapped in self.map.items()}

    @property
    def state(self) -> Path:
        return self.state_dir or self.folder.state

    @property
    def inbox(self) -> Path:
        """Where piped and posted records wait for their checkpoint."""
        return self.state / "inbox"


class Plan(msgspec.Struct, frozen=True):
    """One start of the flow. The leader leaves it in the store for the workers: no secrets."""

    run: int
    addresses: tuple[str, ...]
    files: dict[str, list[bytes]]
    """Each stream's paths, as the file system spells them."""
    file_bytes: int
    kafka_ends: list[tuple[str, int, int]]
    maps: dict[str, str] = {}
    file_seconds: float | None = None
    """How long a ledger file may grow, since `keep` deletes only whole ones."""

    def ends(self) -> Offsets:
        return {(topic, partition): end for topic, partition, end in self.kafka_ends}


def plan_file(folder: StoreFolder) -> Path:
    return folder.locks / "plan.json"


def stop_file(folder: StoreFolder) -> Path:
    """Whoever is told to stop creates it, and so the word reaches every process on every host."""
    return folder.locks / "stop"
