"""How each event of a shard's batch ended."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefwax.operators.runtime.batch import Arrays
from beliefwax.operators.runtime.model import Applied
from beliefwax.schemas.arrays import Indices
from beliefwax.schemas.messages import Counters

_NAMES = ("refused", "applied", "ignored", "duplicate")
_REFUSED, _APPLIED, _IGNORED, _DUPLICATE = range(len(_NAMES))


class Outcomes:
    """An event counts as refused until it is noted."""

    def __init__(self, events: int) -> None:
        self._ended = np.full(events, _REFUSED, np.int8)
        self._reasons = np.empty(events, np.object_)
        self._ignored: Counter[str] = Counter()

    @property
    def arrays(self) -> Arrays:
        return {"ended": self._ended, "why_ignored": self._reasons}

    def note(self, indices: Indices, applied: Applied, is_repeat: NDArray[np.bool_]) -> None:
        """`indices` are those of the events that the model was given."""
        ended = np.where(is_repeat, _DUPLICATE, _APPLIED)
        named = (
            (_DUPLICATE, applied.duplicates),
            (_IGNORED, applied.ignored),
            (_REFUSED, applied.refused),
        )
        for outcome, which in named:
            if which:
                ended[list(which)] = outcome
        self._ended[indices] = ended
        if applied.ignored:
            self._reasons[indices[list(applied.ignored)]] = np.fromiter(
                applied.ignored.values(), np.object_
            )
            self._ignored.update(applied.ignored.values())

    def count(self, stream: str, counters: Counters) -> None:
        """Dead letters are counted where they are made."""
        counts = np.bincount(self._ended, minlength=len(_NAMES)).tolist()
        counters.count(stream, "applied", counts[_APPLIED])
        counters.count(stream, "duplicates", counts[_DUPLICATE])
        for reason, records in self._ignored.items():
            counters.count(stream, "ignored", records, reason)


def outcome_columns(arrays: Arrays, table: pa.RecordBatch) -> dict[str, Any]:
    ended = arrays["ended"]
    reasons = (
        pa.array(arrays["why_ignored"], pa.string())
        if _IGNORED in ended
        else pa.nulls(len(ended), pa.string())
    )
    return {"ended": pa.array(_NAMES).take(ended), "why_ignored": reasons}
