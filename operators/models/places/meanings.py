"""What the rules say of each kind of episode."""

from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from beliefwax.operators.runtime.hashing import hash_texts
from beliefwax.schemas.arrays import Floats
from beliefwax.schemas.places import Channel, PlaceRules, Role, Tier, tag_name

Kind = tuple[tuple[str, ...], Channel, Role | None, Tier | None, str | None]
"""The fields that many episodes share."""
KIND_FIELDS = ("tags", "channel", "role", "tier", "target_type")


class Meaning(NamedTuple):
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


class Meanings:
    def __init__(self, rules: PlaceRules) -> None:
        self._rules = rules
        self.impacts = [
            (tag, rules.dimensions.index(dimension), impact)
            for tag in rules.tags
            for dimension, impact in rules.impacts(tag).items()
        ]
        """Each with its tag and the index of its dimension."""
        self.alphas = np.array([rules.alpha, *(rules.tiers[tier] for tier in ("1", "2", "3"))])
        self.kept: Floats = (1 - self.alphas[:, None]) ** np.arange(len(rules.tags) + 1)
        """What is left of a score, by tier and steps. An episode's `decay` indexes it, flat."""
        self.of = lru_cache(maxsize=16384)(self._interpret)

    def _interpret(self, kind: Kind) -> Meaning:
        spelt, channel, role, tier, target_type = kind
        tags = sorted({tag_name(tag) for tag in spelt} - {""})
        role = role or ("owner" if channel == "DIRECT" else "observer")
        fired = [
            index
            for index, (tag, _, impact) in enumerate(self.impacts)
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
            None if self._rules.tags.keys() & tags else self.no_rule(tags),
            int(hash_texts([repr((tags, channel, role, tier))])[0]),
        )

    def no_rule(self, tags: list[str]) -> str:
        if not tags:
            return "it has no tags"
        for tag in tags[:8]:
            for near in get_close_matches(tag[:80], self._rules.tags, n=1, cutoff=0.85):
                return f"no rule for the tag `{tag[:80]}`; did you mean `{near}`?"
        return f"no rule for the tag `{tags[0][:80]}`"
