"""Place beliefs, on columns: per-event Python state would cost most of the time."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefwax.operators.batch import Arrays, Batch
from beliefwax.operators.model import Applied, Layout, NewRows, Prepared
from beliefwax.operators.places.beliefs import Beliefs
from beliefwax.operators.places.episodes import EpisodeReader
from beliefwax.operators.places.impacts import Impacts
from beliefwax.operators.window import Repeats
from beliefwax.schemas.messages import Records
from beliefwax.schemas.places import PlaceRules, belief_updates


class Places:
    name = "places"
    batch_size = 96_000

    def __init__(self, rules: PlaceRules) -> None:
        self._rules = rules
        self._layout = Layout(belief_updates(rules), self._columns)
        self._reader = EpisodeReader(rules)
        self._impacts = Impacts(rules)

    def prepare(self, records: Records) -> Prepared:
        episodes, refused = self._reader.read(records)
        if episodes is None:
            return Prepared({}, {}, refused)
        return Prepared(*self._impacts.of(episodes), refused)

    def apply(self, state: Beliefs, share: Batch, repeats: Repeats) -> Applied:
        places = share["places"]
        ignored = share.select(np.flatnonzero((places == 0) & ~repeats.mask))
        places[repeats.mask] = 0
        result = Applied(
            applied=int(np.count_nonzero(places)), ignored=Counter(ignored["why_ignored"].tolist())
        )
        if result.applied:
            result.rows.append(self._update(state, share, places))
        return result

    def _update(self, state: Beliefs, share: Batch, places: NDArray[np.int8]) -> NewRows:
        # An update is one episode at one of its places: 2 * episode, plus 1 for its second place.
        updates = np.flatnonzero(np.stack([places > 0, places > 1], axis=1))
        order, chains = state.locate(share["belief"].reshape(-1)[updates])
        updates = updates[order]
        origins, is_second = updates >> 1, (updates & 1).astype(np.bool_)
        episodes = share.select(origins)
        if self._rules.initial:
            labels = share.labels.take(episodes.rows[chains.new_heads])
            names = _place(labels, is_second[chains.new_heads]).to_pylist()
            self._set_initial(state, chains.new_slots.tolist(), names)
        steps, clock = episodes["steps"], episodes["clock"]
        keep = self._impacts.decay(episodes["pace"], steps)
        scores, counts, seen = state.fold(chains, keep, episodes["add"], clock)
        arrays: Arrays = {"is_second": is_second, "steps": steps, "clock": clock}
        arrays |= {"scores": scores, "counts": counts, "seen": seen}
        return NewRows(self._layout, origins, arrays)

    def _set_initial(self, state: Beliefs, slots: list[int], places: list[str]) -> None:
        for slot, place in zip(slots, places, strict=True):
            if initial := self._rules.initial.get(place):
                state.scores[slot] = [initial.get(name, 0.0) for name in self._rules.dimensions]

    def _columns(self, arrays: Arrays, labels: pa.RecordBatch) -> dict[str, Any]:
        columns = {"place": _place(labels, arrays["is_second"]), "episodes": arrays["counts"]}
        columns["time"], columns["tick"] = arrays["clock"].T
        columns["seen_time"], columns["seen_tick"] = arrays["seen"].T
        for index, dimension in enumerate(self._rules.dimensions):
            columns[dimension] = arrays["scores"][:, index]
            columns[f"{dimension}_steps"] = arrays["steps"][:, index]
        return columns

    def restore(self, snapshot: tuple[bytes, ...] | None) -> Beliefs:
        return Beliefs(len(self._rules.dimensions), snapshot)

    def snapshot(self, state: Beliefs) -> tuple[bytes, ...]:
        return state.snapshot()


def _place(labels: pa.RecordBatch, is_second: NDArray[np.bool_]) -> pa.Array:
    if not is_second.any():
        return labels["place"]
    return pc.if_else(is_second, labels["second_place"], labels["place"])
