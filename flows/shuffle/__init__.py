"""How the processes of a run share its work, and keep its order.

A batch that a process has read is dealt out in parts to be decoded. Each part is then scattered to
the processes that hold its shards, and each of those gathers the parts in their first order. So a
shard gets the batches that it would get in one process.
"""

from collections.abc import Callable, Iterable
from typing import Any

import bytewax.operators as op
from bytewax.dataflow import Stream
from bytewax.operators import StatefulBatchLogic

from beliefwax.flows.shuffle.parts import Addressed, Dealer, Gatherer, Part, Scatterer
from beliefwax.flows.shuffle.placement import key_of, process_of

Step = Callable[[str, Stream[Any], Callable[..., Iterable[Any]]], Stream[Any]]

_IN_FLIGHT = 2  # batches, so that the other processes have one to decode while the next is read


class Shuffle:
    """One process's end of it. It holds nothing when an epoch ends, so it saves nothing."""

    def __init__(self, index: int, processes: int, shards: int, step: Step) -> None:
        self._index, self._processes, self._step = index, processes, step
        holders = [process_of(str(shard), processes) for shard in range(shards)]
        self._dealer = Dealer(index, processes)
        self._scatterer = Scatterer(index, processes, holders)
        self._gatherer = Gatherer()

    def is_full(self) -> bool:
        """Bytewax never holds a source back within an epoch, so the sources must ask."""
        return self._dealer.dealt - self._gatherer.gathered[self._index] >= _IN_FLIGHT

    def deal(self, read: Stream[Any]) -> Stream[Part]:
        return self._send("deal", self._step("deal", read, self._dealer))

    def gather(self, prepared: Stream[Part]) -> Stream[Any]:
        """The batches for this process's shards, and the other items of the parts it prepared."""
        scattered = self._step("scatter", prepared, self._scatterer)
        return self._step("gather", self._send("scatter", scattered), self._gatherer)

    def _send(self, name: str, up: Stream[Addressed]) -> Stream[Any]:
        """What stays in this process passes only stateless steps, as signals must."""
        own = self._step(f"{name}_here", up, self._own)
        if self._processes == 1:
            return own
        keys = [key_of(process, self._processes) for process in range(self._processes)]
        others = self._step(
            f"{name}_away",
            up,
            lambda items: [(keys[to], (to, item)) for to, item in items if to != self._index],
        )
        arrived = op.stateful_batch(f"{name}_across", others, lambda _: _Arrivals())
        return op.merge(f"{name}_merge", own, self._step(f"{name}_there", arrived, self._arrived))

    def _own(self, items: list[Addressed]) -> list[Any]:
        return [item for to, item in items if to == self._index]

    def _arrived(self, items: list[tuple[str, Addressed]]) -> list[Any]:
        own = self._own([addressed for _, addressed in items])
        assert len(own) == len(items), "this Bytewax does not place keys as `process_of` says"
        return own


class _Arrivals(StatefulBatchLogic[Addressed, Addressed, None]):
    """Only a stateful step moves an item to a chosen process."""

    def on_batch(self, values: list[Addressed]) -> tuple[Iterable[Addressed], bool]:
        return values, StatefulBatchLogic.DISCARD

    def snapshot(self) -> None:
        return None
