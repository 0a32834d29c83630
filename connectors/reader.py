"""What the dataflow needs of a source."""

from typing import Any, Protocol

from beliefwax.schemas.messages import Records, Tally
from beliefwax.schemas.places import Episode


def poll_size(stream: str) -> int:
    """Episodes pay a fixed price per poll for their columns. Other events are slower each."""
    return 24_000 if stream == Episode.stream else 4_000


class Reader(Protocol):
    @property
    def done(self) -> bool:
        """Nothing more is to be read in this run."""

    @property
    def behind(self) -> bool:
        """More is waiting, so another poll is worth making at once."""

    def poll(self, tally: Tally) -> list[Records]:
        """The next records, if any, without waiting long. Notes in `tally` what it read."""

    def snapshot(self) -> Any:
        """The position after the last poll, as a copy in plain values."""

    def committed(self) -> None:
        """The last snapshot is durable."""

    def close(self) -> None: ...
