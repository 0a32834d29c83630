"""The contract between a model and the operator that hosts it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from beliefwax.operators.runtime.batch import Arrays, Batch
from beliefwax.operators.runtime.window import Repeats
from beliefwax.schemas.arrays import Indices
from beliefwax.schemas.ledgers import Ledger


class ShardState(Protocol):
    """What it saves is plain values and bytes: a pickled class would break when renamed."""

    def __len__(self) -> int:
        """Its keys."""

    def save(self) -> Any:
        """A copy of it all."""

    def save_changes(self) -> Any:
        """A copy of what has changed since it was last saved or restored."""


State = TypeVar("State", bound=ShardState)


class Prepared(NamedTuple):
    """What a model makes of events before their shards see them, row for row.

    `arrays` holds `key`, the hash that picks the shard. A model that wants the duplicate window
    adds `identity` and `digest`, a hash of the content.
    """

    arrays: Arrays
    columns: dict[str, pa.Array]
    """They join the events' own, for the ledger's rows."""
    refused: dict[int, str]
    """By row, why the rules refuse an event. `apply` never sees it."""


class Layout(NamedTuple):
    """How a model's arrays become a ledger's columns."""

    ledger: Ledger
    columns: Callable[[Arrays, pa.RecordBatch], dict[str, Any]] = lambda arrays, table: {}
    """Given the rows' arrays and their batch's table, which has any column that this leaves out."""


class NewRows(NamedTuple):
    """Rows for one ledger. They are put together later, for all shards at once."""

    layout: Layout
    origins: Indices
    """For each row, its event's index in the batch."""
    arrays: Arrays
    made: pa.RecordBatch | None = None
    """The columns that are Arrow already."""


@dataclass
class Applied:
    """How the events of a batch ended, by index. One that is not named here was applied."""

    rows: NewRows | None = None
    duplicates: list[int] = field(default_factory=list)
    """Beside those that the window caught."""
    ignored: dict[int, str] = field(default_factory=dict)
    refused: dict[int, str] = field(default_factory=dict)
    warnings: Counter[str] = field(default_factory=Counter)


class Model(Protocol[State]):
    """State and two functions over batches, with no I/O and no clock."""

    name: str
    """Names the model's step in recovery state, so it never changes."""
    batch_size: int
    """The most records of a backlog to read before the shards take their batches."""
    apply_may_refuse: bool
    """Then each event's record goes with it to the shard, for the dead letter."""

    def prepare(self, stream: str, events: pa.RecordBatch) -> Prepared:
        """Do all that needs no state. Called once per poll, before the split into shards."""

    def apply(self, state: State, batch: Batch, repeats: Repeats) -> Applied:
        """Fold a shard's events into its state, in order, passing over `repeats.mask`."""

    def restore(self, saved: Sequence[Any]) -> State:
        """A shard's state, from what it gave at `save` and at each `save_changes` after that."""
