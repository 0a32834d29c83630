"""What the rules make of episodes: all the work that needs no state.

Every step of a moving average is `score * keep + add`, and so is any run of them. Each episode
therefore comes down to a count of steps and one addend in each dimension.
"""

from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefwax.operators.models.places.episodes import Episodes, Kind
from beliefwax.operators.runtime.batch import Arrays
from beliefwax.operators.runtime.hashing import Hashes, combine, hash_texts
from beliefwax.schemas.arrays import Floats, Indices
from beliefwax.schemas.places import Impact, PlaceRules, tag_name


class Meaning(NamedTuple):
    """What the rules say of one kind of episode."""

    tags: list[str]
    role: str
    multiplier: float
    scale: float
    tier: int
    """Indexes the alphas: 0 for no tier, else the tier."""
    target_is_place: bool
    fired: list[int]
    """The impacts that apply, by their place in the rules' order."""
    why_ignored: str | None
    digest: int


class Impacts:
    def __init__(self, rules: PlaceRules) -> None:
        self._rules = rules
        self._impacts = [
            (tag, rules.dimensions.index(dimension), impact)
            for tag in rules.tags
            for dimension, impact in rules.impacts(tag).items()
        ]
        self._alphas = np.array([rules.alpha, *(rules.tiers[tier] for tier in ("1", "2", "3"))])
        self.kept: Floats = (1 - self._alphas[:, None]) ** np.arange(len(rules.tags) + 1)
        """What is left of a score, by tier and steps. An episode's `decay` indexes it, flat."""
        self._optional = [
            (dimension, impact.detail)
            for _, dimension, impact in self._impacts
            if impact.detail and impact.default is None
        ]
        self._optional = list(dict.fromkeys(self._optional))
        self.absences = [
            f"`details.{detail}` is absent, so no step was taken in `{rules.dimensions[dimension]}`"
            for dimension, detail in self._optional
        ]
        """What each column of an episode's `absent` means."""
        self._meaning = lru_cache(maxsize=16384)(self._interpret)

    def of(self, episodes: Episodes, ids: Hashes) -> tuple[Arrays, dict[str, pa.Array]]:
        """The arrays and columns of a prepared batch."""
        numbers, kind = episodes.numbers, episodes.numbers["kind"]
        meanings = [self._meaning(each) for each in episodes.kinds]
        table = dict(zip(Meaning._fields, zip(*meanings, strict=True), strict=True))

        def per_episode(field: str, dtype: type) -> NDArray[Any]:
            return np.array(table[field], dtype)[kind]

        weight = numbers["worth"] * per_episode("multiplier", float)
        weight *= 0.5 + 0.5 * numbers["arousal"]
        tier = per_episode("tier", np.intp)
        alpha = self._alphas[tier]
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

    def _interpret(self, kind: Kind) -> Meaning:
        spelt, channel, role, tier, target_type = kind
        tags = sorted({tag_name(tag) for tag in spelt} - {""})
        role = role or ("owner" if channel == "DIRECT" else "observer")
        fired = [
            index
            for index, (tag, _, impact) in enumerate(self._impacts)
            if tag in tags and (impact.requires is None or tag_name(impact.requires) in tags)
        ]
        return Meaning(
            tags,
            role,
            self._rules.channels[channel],
            self._rules.roles[role],
            tier or 0,
            (target_type or "PLACE").strip().upper() == "PLACE",
            fired,
            None if self._rules.tags.keys() & tags else self._no_rule(tags),
            int(hash_texts([repr((tags, channel, role, tier))])[0]),
        )

    def _no_rule(self, tags: list[str]) -> str:
        if not tags:
            return "it has no tags"
        for tag in tags[:8]:
            for near in get_close_matches(tag[:80], self._rules.tags, n=1, cutoff=0.85):
                return f"no rule for the tag `{tag[:80]}`; did you mean `{near}`?"
        return f"no rule for the tag `{tags[0][:80]}`"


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
