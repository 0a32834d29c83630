"""The warning on episodes that come far out of time order, which decides a moving average."""

import numpy as np
import pyarrow as pa

from beliefwax.schemas.messages import Counters, Events

LATE = (
    "a time is over a day behind an earlier record's; a belief weighs the episodes that come last "
    "most, so sort the input, or give `order_by` in a --map, and use another --store"
)
_DAY = 86_400 * 10**6


class TimeOrder:
    """Compares within one file or partition, and within one run: it saves no state."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, int], int] = {}

    def __call__(self, items: list[object]) -> list[object]:
        counters = Counters()
        for item in items:
            if isinstance(item, Events) and item.stream == "episodes":
                counters.count(item.stream, "warning", self._late(item.batch), LATE)
        return [*items, counters] if counters else items

    def _late(self, events: pa.RecordBatch) -> int:
        """Of events from one source."""
        dated = events.select(["time", "partition"])
        dated = dated.filter(dated["time"].is_valid()) if dated["time"].null_count else dated
        times = dated["time"].view(pa.int64()).to_numpy()
        partitions = dated["partition"].fill_null(0).to_numpy()
        late = 0
        for partition in np.flatnonzero(np.bincount(partitions)).tolist():
            where, own = (events["source"][0].as_py(), partition), times[partitions == partition]
            latest = np.maximum.accumulate(own).clip(min=self._latest.get(where, 0))
            self._latest[where] = int(latest[-1])
            late += int(np.count_nonzero(latest - own > _DAY))
        return late
