"""Place beliefs, on columns: per-event Python state would cost most of the time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefwax.operators.models.places.beliefs import Beliefs
from beliefwax.operators.models.places.episodes import EpisodeReader
from beliefwax.operators.models.places.impacts import Impacts
from beliefwax.operators.runtime.batch import Arrays, Batch
from beliefwax.operators.runtime.hashing import hash_texts
from beliefwax.operators.runtime.model import Applied, Layout, NewRows, Prepared
from beliefwax.operators.runtime.window import Repeats
from beliefwax.schemas.places import PlaceRules, belief_updates

_AT_PLACES = np.array([[False, False], [True, False], [True, True]])


class Places:
    name = "places"
    batch_size = 100_000
    apply_may_refuse = False

    def __init__(self, rules: PlaceRules) -> None:
        self._rules = rules
        self._layout = Layout(belief_updates(rules), self._columns)
        self._reader = EpisodeReader(rules)
        self._impacts = Impacts(rules)

    def prepare(self, stream: str, events: pa.RecordBatch) -> Prepared:
        episodes, refused = self._reader.read(events)
        return Prepared(*self._impacts.of(episodes, hash_texts(events["episode_id"])), refused)

    def apply(self, state: Beliefs, batch: Batch, repeats: Repeats) -> Applied:
        places, is_first = batch["places"], ~repeats.mask
        result = Applied()
        if len(ignored := np.flatnonzero((places == 0) & is_first)):
            reasons = batch.table["why_ignored"].take(batch.rows[ignored]).to_pylist()
            result.ignored = dict(zip(ignored.tolist(), reasons, strict=True))
        places = places * is_first
        if places.any():
            result.rows = self._update(state, batch, places)
            if self._impacts.absences:
                counts = batch["absent"][places > 0].sum(axis=0).tolist()
                result.warnings.update(dict(zip(self._impacts.absences, counts, strict=True)))
        return result

    def _update(self, state: Beliefs, batch: Batch, places: NDArray[np.int8]) -> NewRows:
        # An update is one episode at one of its places: 2 * episode, plus 1 for its second place.
        updates = _AT_PLACES.take(places, axis=0).ravel().nonzero()[0]
        order, chains = state.locate(batch["belief"].ravel()[updates])
        updates = updates[order]
        origins, is_second = updates >> 1, (updates & 1).astype(np.bool_)
        if self._rules.initial:
            table = batch.table.take(batch.rows[origins[chains.new_heads]])
            names = _place(table, is_second[chains.new_heads]).to_pylist()
            self._set_initial(state, chains.new_slots.tolist(), names)
        decay, add, clock = (
            batch[name].take(origins, axis=0) for name in ("decay", "add", "clock")
        )
        scores, counts, seen = state.fold(chains, self._impacts.kept.take(decay), add, clock)
        arrays: Arrays = {"is_second": is_second, "scores": scores, "counts": counts, "seen": seen}
        return NewRows(self._layout, origins, arrays)

    def _set_initial(self, state: Beliefs, slots: list[int], places: list[str]) -> None:
        for slot, place in zip(slots, places, strict=True):
            if initial := self._rules.initial.get(place):
                state.scores[slot] = [initial.get(name, 0.0) for name in self._rules.dimensions]

    def _columns(self, arrays: Arrays, table: pa.RecordBatch) -> dict[str, Any]:
        columns = {"place": _place(table, arrays["is_second"]), "episodes": arrays["counts"]}
        columns |= {
            "agent": table["owner_agent_id"],
            "tags": table["tag_names"],
            "role": table["role_taken"],
        }
        columns["seen_time"], columns["seen_tick"] = arrays["seen"].T
        return columns | dict(zip(self._rules.dimensions, arrays["scores"].T, strict=True))

    def restore(self, saved: Sequence[Sequence[bytes]]) -> Beliefs:
        return Beliefs(len(self._rules.dimensions), saved)


def _place(table: pa.RecordBatch, is_second: NDArray[np.bool_]) -> pa.Array:
    if not is_second.any():
        return table["place"]
    return pc.if_else(is_second, table["second_place"], table["place"])
