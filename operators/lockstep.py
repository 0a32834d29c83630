"""The place model with no flow around it, for a simulation that needs beliefs at once."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from beliefwax.operators.models.places import Places
from beliefwax.operators.runtime.decode import DecodeStep
from beliefwax.operators.runtime.outflow import to_arrow
from beliefwax.operators.runtime.routing import prepare
from beliefwax.operators.runtime.shard import SHARDS, Shard
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.messages import Counters, Events, Records, Rows
from beliefwax.schemas.places import Episode
from beliefwax.schemas.rules import load_rules, rules_from


class PlaceBeliefs:
    """Beliefs in memory. For the same episodes and rules, its scores equal a run's to the bit."""

    def __init__(self, rules: Path | str | None = None) -> None:
        """`rules` names a rules file."""
        self._rules = load_rules(rules)
        self._model = Places(self._rules.places)
        window = min(self._rules.duplicates.window * SHARDS, 100_000_000)
        one_shard = {"events": {"keep": False}, "duplicates": {"window": window}}
        self._shard = Shard(self._model, 1, rules_from(one_shard, base=self._rules))
        self._scores: dict[tuple[str, str], list[float]] = {}

    def apply(self, episodes: Iterable[Episode | Mapping[str, Any]]) -> None:
        """Apply episodes in order; repeats are dropped. If one is invalid, none is applied.

        A call costs about a millisecond whatever its size, so pass a whole tick's episodes.
        """
        values = [json.dumps(msgspec.to_builtins(episode)).encode() for episode in episodes]
        records = Records(Episode.stream, "", values, np.arange(len(values)))
        for item in list(DecodeStep()([records])):  # dead letters come first
            if isinstance(item, Events):
                batch, letters = prepare(self._model, item, Counters())
                if letters is not None:
                    raise _refusal(letters)
                for output in to_arrow(self._shard.take([(0, batch)])):
                    if isinstance(output, Rows):
                        self._remember(output)
            elif isinstance(item, Rows):
                raise _refusal(item)

    def scores(self, agent: str, place: str) -> dict[str, float]:
        """Each dimension's score. With no episode yet, those that the place starts from."""
        places = self._rules.places
        if (agent, place) in self._scores:
            return dict(zip(places.dimensions, self._scores[agent, place], strict=True))
        return {name: places.initial.get(place, {}).get(name, 0.0) for name in places.dimensions}

    def overall(self, agent: str, place: str) -> float:
        """The scores, weighted as `[query.overall]` says."""
        scores = self.scores(agent, place)
        return sum(scores[name] * weight for name, weight in self._rules.weights().items())

    def best(self, agent: str, places: Iterable[str]) -> str:
        """The place that the agent rates highest overall; the first of them, in a tie."""
        return max(places, key=lambda place: self.overall(agent, place))

    def _remember(self, rows: Rows) -> None:
        names = ("agent", "place", *self._rules.places.dimensions)
        columns = (rows.batch[name].to_pylist() for name in names)
        for agent, place, *scores in zip(*columns, strict=True):
            self._scores[agent, place] = scores


def _refusal(letters: Rows) -> InvalidEvent:
    first = letters.batch.to_pylist()[0]
    return InvalidEvent(f"episode {first['offset']}: {first['reason']}")
