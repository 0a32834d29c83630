"""The place model with no flow around it, for a simulation that needs beliefs at once."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from beliefwax.operators.models.places import Places
from beliefwax.operators.runtime.batch import Batch
from beliefwax.operators.runtime.intake import intake
from beliefwax.operators.runtime.outflow import to_arrow
from beliefwax.operators.runtime.shard import SHARDS, Shard
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.messages import Counters, Records, Rows
from beliefwax.schemas.places import Episode
from beliefwax.schemas.rules import load_rules


class PlaceBeliefs:
    """Beliefs in memory. For the same episodes and rules, its scores equal a run's to the bit."""

    def __init__(self, rules: Path | str | None = None) -> None:
        """`rules` names a rules file."""
        self._rules = load_rules(rules)
        self._model = Places(self._rules.places)
        self._shard = Shard(self._model, 1, self._rules.duplicates.window * SHARDS, None)
        self._scores: dict[tuple[str, str], list[float]] = {}

    def apply(self, episodes: Iterable[Episode | Mapping[str, Any]]) -> None:
        """Apply episodes in order; repeats are dropped. If one is invalid, none is applied.

        A call costs about a millisecond whatever its size, so pass a whole tick's episodes.
        """
        values = [json.dumps(msgspec.to_builtins(episode)).encode() for episode in episodes]
        records = Records(Episode.stream, "", values, np.arange(len(values)))
        for item in list(intake(self._model, records, Counters())):  # dead letters come first
            if isinstance(item, Batch):
                for output in to_arrow(self._shard.on_batch([(0, item)])[0]):
                    if isinstance(output, Rows):
                        self._remember(output)
            else:
                letter = item.batch.to_pylist()[0]
                raise InvalidEvent(f"episode {letter['offset']}: {letter['reason']}")

    def scores(self, agent: str, place: str) -> dict[str, float]:
        """Each dimension's score. With no episode yet, those that the place starts from."""
        places = self._rules.places
        if (agent, place) in self._scores:
            return dict(zip(places.dimensions, self._scores[agent, place], strict=True))
        return {name: places.initial.get(place, {}).get(name, 0.0) for name in places.dimensions}

    def overall(self, agent: str, place: str) -> float:
        """The scores, weighted as `[query.overall]` says."""
        scores = self.scores(agent, place)
        return sum(scores[name] * weight for name, weight in self._rules.query.overall.items())

    def best(self, agent: str, places: Iterable[str]) -> str:
        """The place that the agent rates highest overall; the first of them, in a tie."""
        return max(places, key=lambda place: self.overall(agent, place))

    def _remember(self, rows: Rows) -> None:
        names = ("agent", "place", *self._rules.places.dimensions)
        columns = (rows.batch[name].to_pylist() for name in names)
        for agent, place, *scores in zip(*columns, strict=True):
            self._scores[agent, place] = scores
