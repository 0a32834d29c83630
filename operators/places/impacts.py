"""What the rules make of episodes: all the work that needs no state.

Every step of a moving average is `score * keep + add`, and so is any run of them. Each episode
therefore comes down to a count of steps and one addend in each dimension.
"""

from collections import defaultdict
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefwax.operators.batch import Arrays, Indices
from beliefwax.operators.hashing import combine, hash_texts
from beliefwax.operators.places.beliefs import Floats
from beliefwax.operators.places.episodes import Episodes, Kind
from beliefwax.schemas.places import Impact, PlaceRules, tag_name


class Meaning(NamedTuple):
    """What the rules say of one kind of episode."""

    tags: list[str]
    channel: str
    role: str
    multiplier: float
    scale: float
    pace: int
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
        self._decays = (1 - self._alphas[:, None]) ** np.arange(len(rules.tags) + 1)
        self._too_light = f"it weighs under {rules.min_weight}"
        self._meaning = lru_cache(maxsize=16384)(self._interpret)

    def decay(self, pace: NDArray[np.int8], steps: NDArray[np.int16]) -> Floats:
        """What is left of a score after `steps` steps."""
        rows = pace.astype(np.intp) * self._decays.shape[1]
        left: Floats = self._decays.take(rows[:, None] + steps)
        return left

    def of(self, episodes: Episodes) -> tuple[Arrays, dict[str, pa.Array]]:
        """The arrays and labels of a prepared batch."""
        numbers, kind = episodes.numbers, episodes.numbers["kind"]
        meanings = [self._meaning(each) for each in episodes.kinds]
        table = dict(zip(Meaning._fields, zip(*meanings, strict=True), strict=True))

        def per_episode(field: str, dtype: type) -> NDArray[Any]:
            return np.array(table[field], dtype).take(kind)

        weight = numbers["importance"] * numbers["reliability"] * per_episode("multiplier", float)
        weight *= 0.5 + 0.5 * numbers["arousal"]
        pace = per_episode("pace", np.int8)
        alpha = self._alphas.take(pace)
        steps, add = self._steps(meanings, numbers, weight * per_episode("scale", float), alpha)

        first, second, places = _places(episodes, per_episode("target_is_place", bool))
        why_ignored = per_episode("why_ignored", object)
        has_rule = np.array([why is None for why in table["why_ignored"]]).take(kind)
        why_ignored[has_rule & (weight < self._rules.min_weight)] = self._too_light
        why_ignored[has_rule & (places == 0)] = "it names no place"
        places *= has_rule & (weight >= self._rules.min_weight)

        agent = numbers["agent"]
        place_hashes = hash_texts([place or "" for place in episodes.places])
        beliefs = combine(agent[:, None], place_hashes.take(np.stack([first, second], axis=1)))
        content = [beliefs[:, 0], beliefs[:, 1], weight, add.sum(axis=1), numbers["own_time"]]
        arrays = {
            "key": agent,
            "identity": combine(agent, numbers["tick"], numbers["id"]),
            "digest": combine(per_episode("digest", np.uint64), *content, agent).astype(np.uint16),
            "places": places,
            "why_ignored": why_ignored,
            "belief": beliefs,
            "pace": pace,
            "steps": steps,
            "add": add,
            "clock": np.stack([numbers["time"], numbers["tick"]], axis=1),
        }
        place_names = pa.array(episodes.places, pa.string())
        labels = {
            "episode_id": episodes.ids,
            "agent": episodes.agents,
            "place": place_names.take(first),
            "second_place": place_names.take(second),
            "tags": pa.array(table["tags"], pa.list_(pa.string())).take(kind),
            "channel": pa.array(table["channel"]).take(kind),
            "role": pa.array(table["role"]).take(kind),
            "weight": pa.array(weight),
            "alpha": pa.array(alpha),
        }
        return arrays, labels

    def _steps(
        self, meanings: list[Meaning], numbers: Arrays, strength: Floats, alpha: Floats
    ) -> tuple[NDArray[np.int16], Floats]:
        kinds_firing = defaultdict(list)
        for kind, meaning in enumerate(meanings):
            for index in meaning.fired:
                kinds_firing[index].append(kind)
        steps = np.zeros((len(self._rules.dimensions), len(alpha)), np.int16)
        add = np.zeros(steps.shape)
        for index, kinds in sorted(kinds_firing.items()):
            _, dimension, impact = self._impacts[index]
            fires = np.zeros(len(meanings), np.bool_)
            fires[kinds] = True
            rows = np.flatnonzero(fires.take(numbers["kind"]))
            size = _size(impact, numbers, rows)
            if not size.all():
                rows, size = rows[size != 0], size[size != 0]
            pull = alpha[rows]
            add[dimension][rows] = add[dimension][rows] * (1 - pull) + size * strength[rows] * pull
            steps[dimension][rows] += 1
        return np.ascontiguousarray(steps.T), np.ascontiguousarray(add.T)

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
            channel,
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
    if impact.detail is not None:
        bounds = np.array([band.up_to for band in impact.bands[:-1]], np.float64)
        bands = bounds.searchsorted(numbers[f"details.{impact.detail}"][rows])
        return np.array([band.impact for band in impact.bands], np.float64)[bands]
    if impact.emotion is not None:
        felt: Floats = numbers[impact.emotion][rows] * impact.factor
        return felt
    return np.full(len(rows), impact.impact, np.float64)


def _places(
    episodes: Episodes, target_is_place: NDArray[np.bool_]
) -> tuple[Indices, Indices, NDArray[np.int8]]:
    """Each episode's first and second place, and how many of those two are real."""
    location, target = episodes.numbers["location"], episodes.numbers["target"]
    named = np.array([bool(place) for place in episodes.places])
    has_location = named.take(location)
    has_target = named.take(target) & target_is_place & (target != location)
    first = np.where(has_location, location, target)
    return first, np.where(has_target, target, first), has_location.astype(np.int8) + has_target
