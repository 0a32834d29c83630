"""What the rules make of episodes: all the work that needs no state.

Every step of a moving average is `score * keep + add`, and so is any run of them. Each episode
therefore comes down to a count of steps and one addend in each dimension.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefwax.operators.models.places.episodes import Episodes
from beliefwax.operators.models.places.meanings import Meaning, Meanings
from beliefwax.operators.runtime.batch import Arrays
from beliefwax.operators.runtime.hashing import Hashes, combine, hash_texts
from beliefwax.schemas.arrays import Floats, Indices
from beliefwax.schemas.places import Impact, PlaceRules


class Impacts:
    def __init__(self, rules: PlaceRules) -> None:
        self._rules = rules
        self._meanings = Meanings(rules)
        self._impacts, self.kept = self._meanings.impacts, self._meanings.kept
        self._optional = sorted(
            {
                (at, each.detail)
                for _, at, each in self._impacts
                if each.detail and each.default is None
            }
        )
        self.absences = [
            f"`details.{detail}` is absent, so no step was taken in `{rules.dimensions[dimension]}`"
            for dimension, detail in self._optional
        ]
        """What each column of an episode's `absent` means."""

    def of(self, episodes: Episodes, ids: Hashes) -> tuple[Arrays, dict[str, pa.Array]]:
        """The arrays and columns of a prepared batch."""
        numbers, kind = episodes.numbers, episodes.numbers["kind"]
        meanings = list(map(self._meanings.of, episodes.kinds))
        table = dict(zip(Meaning._fields, zip(*meanings, strict=True), strict=True))

        def per_episode(field: str, dtype: type) -> NDArray[Any]:
            return np.array(table[field], dtype)[kind]

        weight = numbers["worth"] * per_episode("multiplier", float)
        weight *= 0.5 + 0.5 * numbers["arousal"]
        tier = per_episode("tier", np.intp)
        alpha = self._meanings.alphas[tier]
        strength = weight * per_episode("scale", float)
        steps, add, pull, absent = self._steps(meanings, numbers, strength, alpha)
        decay = (tier * self.kept.shape[1]).astype(np.int32) + steps

        first, second, places = _places(episodes, per_episode("target_is_place", bool))
        counted, why_ignored = self._judge(table["why_ignored"], kind, weight, places)
        places *= counted

        agent = hash_texts(episodes.agents)[numbers["agent"]]
        place_hashes = hash_texts(episodes.places.fill_null(""))
        beliefs = [combine(agent, place_hashes[place]) for place in (first, second)]
        content = [*beliefs, weight, add.sum(axis=0), numbers["own_time"]]
        arrays = {
            "key": agent,
            "identity": combine(agent, numbers["tick"], ids),
            "digest": combine(per_episode("digest", np.uint64), *content, agent).astype(np.uint16),
            "places": places,
            "belief": np.stack(beliefs, axis=1),
            "decay": decay.T.copy(),
            "add": add.T.copy(),
            "clock": np.stack([numbers["time"], numbers["tick"]], axis=1),
        }
        if self.absences:
            arrays["absent"] = absent.T.copy()
        columns = {
            "place": episodes.places.take(first),
            "second_place": episodes.places.take(pa.array(second, mask=places < 2)),
            "tag_names": pa.array(table["tags"], pa.list_(pa.string())).take(kind),
            "role_taken": pa.array(table["role"]).take(kind),
            "weight": pa.array(weight),
            "alpha": pa.array(alpha),
            "why_ignored": why_ignored,
        }
        unknown = np.zeros(steps.shape, np.bool_)
        for (dimension, _), rows in zip(self._optional, absent, strict=True):
            unknown[dimension] |= rows & (steps[dimension] == 0)
        for index, name in enumerate(self._rules.dimensions):
            columns[f"{name}_steps"] = pa.array(steps[index])
            mask = unknown[index] if unknown[index].any() else None
            columns[f"pull.{name}"] = pa.array(pull[index], mask=mask)
        return arrays, columns

    def _judge(
        self, by_kind: Sequence[str | None], kind: Indices, weight: Floats, places: NDArray[np.int8]
    ) -> tuple[NDArray[np.bool_], pa.Array]:
        """Which episodes count, and why each of the others is ignored."""
        reasons = [*by_kind, "it names no place", f"it weighs under {self._rules.min_weight}"]
        has_rule = np.array([why is None for why in by_kind])[kind]
        is_light = weight < self._rules.min_weight
        index = np.where(has_rule, len(by_kind) + (places > 0), kind)
        counts = has_rule & (places > 0) & ~is_light
        return counts, pa.array(reasons, pa.string()).take(pa.array(index, mask=counts))

    def _steps(
        self, meanings: list[Meaning], numbers: Arrays, strength: Floats, alpha: Floats
    ) -> tuple[NDArray[np.int16], Floats, Floats, NDArray[np.bool_]]:
        """The steps, addend and pull in each dimension, and where each detail is absent."""
        kinds_firing = defaultdict(list)
        for kind, meaning in enumerate(meanings):
            for index in meaning.fired:
                kinds_firing[index].append(kind)
        steps = np.zeros((len(self._rules.dimensions), len(alpha)), np.int16)
        add, pull = np.zeros(steps.shape), np.zeros(steps.shape)
        absent = np.zeros((len(self._optional), len(alpha)), np.bool_)
        # The impacts of one tag stand together, and mostly fire for the same kinds.
        for kinds, indices in groupby(sorted(kinds_firing), kinds_firing.__getitem__):
            fires = np.zeros(len(meanings), np.bool_)
            fires[kinds] = True
            rows = fires[numbers["kind"]].nonzero()[0]
            strong, rate = strength[rows], alpha[rows]
            for _, dimension, impact in map(self._impacts.__getitem__, indices):
                size = _size(impact, numbers, rows)
                if impact.detail and impact.default is None:
                    absent[self._optional.index((dimension, impact.detail))][rows] |= np.isnan(size)
                    size = np.nan_to_num(size)
                target = size * strong
                keep = 1 - rate if size.all() else np.where(size == 0, 1, 1 - rate)
                add[dimension][rows] = add[dimension][rows] * keep + target * rate
                pull[dimension][rows] = pull[dimension][rows] * keep + target
                steps[dimension][rows] += size != 0
        return steps, add, pull, absent


def _size(impact: Impact, numbers: Arrays, rows: Indices) -> Floats:
    """NaN where a detail is absent and has no default."""
    if impact.detail is not None:
        values = numbers[f"details.{impact.detail}"][rows]
        if impact.default is not None:
            values = np.nan_to_num(values, nan=impact.default)
        if impact.worst is not None and impact.best is not None:
            held = values.clip(min(impact.worst, impact.best), max(impact.worst, impact.best))
            linear: Floats = (held - impact.worst) / (impact.best - impact.worst) * 2 - 1
            return linear
        bounds = np.array([band.up_to for band in impact.bands[:-1]], np.float64)
        sizes = np.array([band.impact for band in impact.bands], np.float64)
        return np.where(np.isnan(values), np.nan, sizes[bounds.searchsorted(values)])
    if impact.emotion is not None:
        felt: Floats = numbers[impact.emotion][rows] * impact.factor
        return felt
    return np.array([impact.impact], np.float64)


def _places(
    episodes: Episodes, target_is_place: NDArray[np.bool_]
) -> tuple[Indices, Indices, NDArray[np.int8]]:
    """Each episode's first and second place, and how many of those two are real."""
    location, target = episodes.numbers["location"], episodes.numbers["target"]
    named = np.array([bool(place) for place in episodes.places.to_pylist()])
    has_location = named.take(location)
    has_target = named.take(target) & target_is_place & (target != location)
    first = np.where(has_location, location, target)
    return first, np.where(has_target, target, first), has_location.astype(np.int8) + has_target
