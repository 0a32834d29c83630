"""The place model for one episode at a time, where a NumPy call would cost more than it saves.

It rounds exactly as `Impacts` and `Beliefs` do, and a property test holds them to that.
"""

import math
from bisect import bisect_left
from typing import Any

from beliefwax.operators.models.places.meanings import Meaning, Meanings
from beliefwax.schemas.places import Episode, Impact, PlaceRules

Scores = dict[str, list[float]]
"""One agent's, by place."""


class SingleEpisodes:
    def __init__(self, rules: PlaceRules) -> None:
        self._rules = rules
        self.meanings = Meanings(rules)
        self._alphas: list[float] = self.meanings.alphas.tolist()
        self._kept: list[list[float]] = self.meanings.kept.tolist()
        self._field_of = {name: f"d{index}" for index, name in enumerate(rules.details())}

    def meaning(self, episode: Episode) -> Meaning:
        kind = (episode.tags, episode.channel, episode.role, episode.tier, episode.target_type)
        return self.meanings.of(kind)

    def initial(self, place: str) -> list[float]:
        given = self._rules.initial.get(place, {})
        return [given.get(name, 0.0) for name in self._rules.dimensions]

    def apply(self, scores: Scores, episode: Episode, meaning: Meaning, details: Any) -> None:
        """`details` is as `details_type` decodes them."""
        weight = episode.importance * episode.reliability * meaning.multiplier
        weight *= 0.5 + 0.5 * episode.emotion.arousal
        if meaning.why_ignored or weight < self._rules.min_weight:
            return
        strength, rate = weight * meaning.scale, self._alphas[meaning.tier]
        moves: dict[int, tuple[int, float]] = {}
        for index in meaning.fired:
            _, dimension, impact = self.meanings.impacts[index]
            if size := self._size(impact, episode, details):
                steps, add = moves.get(dimension, (0, 0.0))
                moves[dimension] = steps + 1, add * (1 - rate) + size * strength * rate
        target = episode.target_id if meaning.target_is_place else None
        for place in filter(None, {episode.location_id, target}):
            own = scores.get(place) or scores.setdefault(place, self.initial(place))
            for dimension, (steps, add) in moves.items():
                own[dimension] = own[dimension] * self._kept[meaning.tier][steps] + add

    def _size(self, impact: Impact, episode: Episode, details: Any) -> float | None:
        if impact.emotion is not None:
            felt: float = getattr(episode.emotion, impact.emotion) * impact.factor
            return felt
        if impact.detail is None:
            return impact.impact
        value: float | None = getattr(details, self._field_of[impact.detail])
        if (value := impact.default if value is None or math.isnan(value) else value) is None:
            return None
        if impact.worst is not None and impact.best is not None:
            low, high = sorted((impact.worst, impact.best))
            return (min(max(value, low), high) - impact.worst) / (
                impact.best - impact.worst
            ) * 2 - 1
        bounds = [band.up_to or 0.0 for band in impact.bands[:-1]]
        return impact.bands[bisect_left(bounds, value)].impact
