"""What the dataflow needs of a source."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from beliefwax.connectors.mapping.rows import Batch
from beliefwax.schemas.messages import Counters, Events


class Reader(Protocol):
    @property
    def done(self) -> bool:
        """Nothing more is to be read in this run."""

    @property
    def behind(self) -> bool:
        """More is waiting, so another poll is worth making at once."""

    def poll(self, counters: Counters, enough: Mapping[str, int]) -> Sequence[Batch | Events]:
        """The next records, if any, without waiting long. Notes in `counters` what it read.

        `enough` says, by stream, how many records it need not go far beyond: one or more.
        """

    def snapshot(self) -> Any:
        """The position after the last poll, as a copy in plain values."""

    def committed(self) -> None:
        """The last snapshot is durable."""

    def close(self) -> None: ...
