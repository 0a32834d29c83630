"""From a poll's records to columns of episodes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beliefwax.operators.runtime.batch import Arrays
from beliefwax.operators.runtime.hashing import hash_texts
from beliefwax.schemas.arrays import ABSENT, ColumnBuilder, Integers
from beliefwax.schemas.decoding.records import Decoder
from beliefwax.schemas.events import EARLIEST_MS, LATEST_MS
from beliefwax.schemas.messages import Records
from beliefwax.schemas.places import Channel, Episode, PlaceRules, Role, Tier, episode_type

Kind = tuple[tuple[str, ...], Channel, Role | None, Tier | None, str | None]
"""Tags, channel, role, tier and target type: the fields that many episodes share."""


class Episodes(NamedTuple):
    """Among its other fields, `numbers` holds each episode's indices into the three lists.

    Its `worth` is importance times reliability.
    """

    numbers: Arrays
    ids: pa.Array
    agents: list[str]
    kinds: list[Kind]
    places: list[str | None]


class EpisodeReader:
    def __init__(self, rules: PlaceRules) -> None:
        self._decoder = Decoder(episode_type(rules))
        self._details = {
            f"details.{name}": attrgetter(f"details.d{index}")
            for index, name in enumerate(rules.details())
        }

    def read(self, records: Records) -> tuple[Episodes | None, dict[int, str]]:
        """The valid episodes, if any, and the reasons for the rest."""
        refused: dict[int, str] = {}
        columns = _Columns(self._details)
        for chunk in self._decoder.chunks(records.values, refused):
            columns.extend(chunk)
            chunk.clear()  # so that the next chunk takes the same memory
        if not columns.ids:
            return None, refused
        episodes = columns.finish()
        episodes.numbers["time"] = _or_broker_times(episodes.numbers["own_time"], records, refused)
        return episodes, refused


class _Columns:
    """Episodes' fields, gathered chunk by chunk. Each pass costs about 1% of the whole job."""

    def __init__(self, details: Mapping[str, Callable[[Episode], float]]) -> None:
        self.ids: list[str] = []
        self._agents = _numbering()
        self._settings = _numbering()
        self._details = details
        self._columns: dict[str, ColumnBuilder] = {
            **{name: ColumnBuilder() for name in ("agent", "setting", "tick")},
            **{
                name: ColumnBuilder("d")
                for name in ("own_time", "worth", "arousal", "threat", *details)
            },
        }

    def extend(self, episodes: list[Episode]) -> None:
        agents, known = self._agents, self._settings
        fields: dict[str, list[Any]] = {
            "agent": [agents[e.owner_agent_id] for e in episodes],
            "setting": [
                known[e.location_id, e.target_id, e.tags, e.channel, e.role, e.tier, e.target_type]
                for e in episodes
            ],
            "tick": [ABSENT if e.tick is None else e.tick for e in episodes],
            # A float holds every microsecond up to the year 2255.
            "own_time": [e.instant() if e.time else (e.ms or 0.0) * 1000.0 for e in episodes],
            "worth": [e.importance * e.reliability for e in episodes],
            "arousal": [e.emotion.arousal for e in episodes],
            "threat": [e.emotion.threat for e in episodes],
            **{name: list(map(get, episodes)) for name, get in self._details.items()},
        }
        for name, values in fields.items():
            self._columns[name].extend(values)
        self.ids += [e.episode_id for e in episodes]

    def finish(self) -> Episodes:
        numbers = {name: column.array() for name, column in self._columns.items()}
        kinds, places = _numbering(), _numbering()
        table = [(places[each[0]], places[each[1]], kinds[each[2:]]) for each in self._settings]
        indices = np.array(table).T.take(numbers.pop("setting"), axis=1)
        numbers |= zip(("location", "target", "kind"), indices, strict=True)
        own = np.rint(numbers["own_time"]).astype(np.int64)
        numbers |= {"own_time": np.where(own > 0, own, ABSENT), "id": hash_texts(self.ids)}
        ids = pa.array(self.ids, pa.string())
        return Episodes(numbers, ids, list(self._agents), list(kinds), list(places))


def _numbering() -> dict[Any, int]:
    """Gives each new key the next number."""
    return defaultdict(count().__next__)


def _or_broker_times(times: Integers, records: Records, refused: Iterable[int]) -> Integers:
    if records.broker_times is None or times.min() != ABSENT:
        return times
    ms = np.delete(records.broker_times, list(refused))
    usable = (times == ABSENT) & (ms >= EARLIEST_MS) & (ms <= LATEST_MS)
    return np.where(usable, ms * 1000, times)
