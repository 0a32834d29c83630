"""The place model with no flow around it, for a simulation that needs beliefs at once."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from xxhash import xxh3_64_intdigest

from beliefwax.operators.models.places.single import Scores, SingleEpisodes
from beliefwax.operators.runtime.shard import SHARDS
from beliefwax.schemas.decoding.records import Decoder
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.places import Episode, details_type, tag_name
from beliefwax.schemas.python_values import id_text, several, to_json
from beliefwax.schemas.rules import RulesGiven, load_rules, rules_table

Given = Episode | Mapping[str, Any]
Place = TypeVar("Place")

_EPISODES = Decoder(Episode)


class PlaceBeliefs:
    """Beliefs in memory. For the same episodes and rules, its scores equal a run's to the bit.

    An id is text or an integer: agent 7 and agent "7" are one.
    """

    def __init__(self, rules: RulesGiven = None) -> None:
        """`rules` names a rules file, or is a dict of the same shape."""
        self._rules = load_rules(rules)
        places = self._rules.places
        self._model = SingleEpisodes(places)
        self._details = Decoder(details_type(places))
        self._weights = [(places.dimensions.index(n), w) for n, w in self._rules.weights().items()]
        self._scores: dict[str, Scores] = {}
        self._young, self._old = set[int](), set[int]()  # the duplicate window
        required = (impact.requires or "" for *_, impact in self._model.meanings.impacts)
        self._known_tags = {*places.tags, *map(tag_name, required)}

    def __getstate__(self) -> tuple[Any, ...]:
        return rules_table(self._rules), self._scores, self._young, self._old, self._known_tags

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        PlaceBeliefs.__init__(self, state[0])
        self._scores, self._young, self._old, self._known_tags = state[1:]

    def apply(self, episodes: Given | Iterable[Given]) -> None:
        """Apply one episode, or many in order; repeats are dropped.

        If one is invalid, none is applied.
        """
        decoded = [self._decode(*numbered) for numbered in enumerate(several(episodes))]
        for episode, details in decoded:
            if self._is_new(episode):
                meaning = self._model.meaning(episode)
                if not self._known_tags.issuperset(meaning.tags):
                    self._warn_of(meaning.tags)
                scores = self._scores.setdefault(episode.owner_agent_id, {})
                self._model.apply(scores, episode, meaning, details)

    def scores(self, agent: object, place: object) -> dict[str, float]:
        """Each dimension's score. With no episode yet, those that the place starts from."""
        return dict(zip(self._rules.places.dimensions, self._held(agent, place), strict=True))

    def overall(self, agent: object, place: object) -> float:
        """The scores, weighted as `[query.overall]` says."""
        scores = self._held(agent, place)
        return sum([scores[dimension] * weight for dimension, weight in self._weights])

    def best(self, agent: object, places: Iterable[Place]) -> Place:
        """The place that the agent rates highest overall; the first of them, in a tie."""
        return max(places, key=lambda place: self.overall(agent, place))

    def _held(self, agent: object, place: object) -> list[float]:
        name = id_text(place)
        return self._scores.get(id_text(agent), {}).get(name) or self._model.initial(name)

    def _decode(self, number: int, episode: Given) -> tuple[Episode, Any]:
        try:
            record = to_json(episode)
            return _EPISODES.one(record), self._details.one(record).details
        except InvalidEvent as refusal:
            raise InvalidEvent(f"episode {number}: {refusal}") from None

    def _is_new(self, episode: Episode) -> bool:
        named = (episode.owner_agent_id, episode.tick, episode.episode_id)
        identity = xxh3_64_intdigest(repr(named).encode())
        if identity in self._young or identity in self._old:
            return False
        self._young.add(identity)
        if len(self._young) >= self._rules.duplicates.window * SHARDS:
            self._young, self._old = set(), self._young
        return True

    def _warn_of(self, tags: list[str]) -> None:
        for tag in sorted(set(tags) - self._known_tags):
            self._known_tags.add(tag)
            warnings.warn(self._model.meanings.no_rule([tag]), stacklevel=3)
