"""Place beliefs, on columns: per-event Python state would cost most of the time."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from beliefwax.operators.batch import Batch
from beliefwax.operators.model import Applied, NewRows, Prepared
from beliefwax.operators.places.beliefs import Beliefs
from beliefwax.operators.places.episodes import EpisodeReader
from beliefwax.operators.places.impacts import Impacts
from beliefwax.operators.window import Repeats
from beliefwax.schemas.messages import Records
from beliefwax.schemas.places import PlaceRules, belief_updates


class Places:
    name = "places"

    def __init__(self, rules: PlaceRules) -> None:
        self._rules = rules
        self._ledger = belief_updates(rules)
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

    def _update(self, state: Beliefs, share: Batch, places: np.ndarray[Any, Any]) -> NewRows:
        # An update is one episode at one of its places: 2 * episode, plus 1 for its second place.
        updates = np.flatnonzero(places[:, None] > np.arange(2))
        order, chains = state.locate(share["belief"].reshape(-1)[updates])
        origins, second = np.divmod(updates[order], 2)
        episodes = share.select(origins)

        if second.any():
            both = [share.labels[name].take(episodes.rows) for name in ("place", "second_place")]
            place = pa.concat_arrays(both).take(np.arange(len(second)) + second * len(second))
        else:
            place = share.labels["place"].take(episodes.rows)
        if self._rules.initial:
            self._set_initial(state, chains.new_slots, place.take(chains.new_heads).to_pylist())

        steps, clock = episodes["steps"], episodes["clock"]
        keep = self._impacts.decay(episodes["pace"], steps)
        scores, counts, seen = state.fold(chains, keep, episodes["add"], clock)
        columns = {
            "place": place,
            "episodes": counts,
            "time": clock[:, 0],
            "tick": clock[:, 1],
            "seen_time": seen[:, 0],
            "seen_tick": seen[:, 1],
        }
        for index, dimension in enumerate(self._rules.dimensions):
            columns[dimension] = scores[:, index]
            columns[f"{dimension}_steps"] = steps[:, index]
        return NewRows(self._ledger, origins, columns)

    def _set_initial(self, state: Beliefs, slots: np.ndarray[Any, Any], places: list[str]) -> None:
        for slot, place in zip(slots.tolist(), places, strict=True):
            if initial := self._rules.initial.get(place):
                state.scores[slot] = [initial.get(name, 0.0) for name in self._rules.dimensions]

    def restore(self, snapshot: tuple[bytes, ...] | None) -> Beliefs:
        return Beliefs(len(self._rules.dimensions), snapshot)

    def snapshot(self, state: Beliefs) -> tuple[bytes, ...]:
        return state.snapshot()
