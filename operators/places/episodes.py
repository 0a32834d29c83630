"""From a poll's records to columns of episodes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import count
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beliefwax.operators.batch import Arrays
from beliefwax.operators.hashing import hash_texts
from beliefwax.schemas.arrays import ABSENT, Growing, Integers
from beliefwax.schemas.decoding import Decoder
from beliefwax.schemas.events import EARLIEST_MS, LATEST_MS, instant_of
from beliefwax.schemas.messages import Records
from beliefwax.schemas.places import Channel, Episode, PlaceRules, Role, Tier, episode_type

Kind = tuple[tuple[str, ...], Channel, Role | None, Tier | None, str | None]
"""Tags, channel, role, tier and target type: the fields that many episodes share."""


class Episodes(NamedTuple):
    """Among its other fields, `numbers` holds each episode's indices into the three lists."""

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
        for episodes in self._decoder.chunks(records.values, refused):
            columns.extend(episodes)
            episodes.clear()  # so that the next chunk takes the same memory
        if not columns.ids:
            return None, refused
        numbers = columns.numbers()
        numbers["time"] = _or_broker_times(numbers["own_time"], records, refused)
        ids, tables = pa.array(columns.ids, pa.string()), (columns.kinds, columns.places)
        return Episodes(numbers, ids, list(columns.agents), *map(list, tables)), refused


class _Columns:
    """Episodes' fields, gathered chunk by chunk."""

    def __init__(self, details: Mapping[str, Callable[[Episode], float]]) -> None:
        self.ids: list[str] = []
        self.agents: dict[str, int] = defaultdict(count().__next__)
        self.kinds: dict[Kind, int] = defaultdict(count().__next__)
        self.places: dict[str | None, int] = defaultdict(count().__next__)
        self._details = details
        self._integers: dict[str, Growing] = defaultdict(Growing)
        self._floats: dict[str, Growing] = defaultdict(partial(Growing, "d"))

    def extend(self, episodes: list[Episode]) -> None:
        agents, kinds, places = self.agents, self.kinds, self.places
        integers = {
            "agent": [agents[e.owner_agent_id] for e in episodes],
            "kind": [kinds[e.tags, e.channel, e.role, e.tier, e.target_type] for e in episodes],
            "location": [places[e.location_id] for e in episodes],
            "target": [places[e.target_id] for e in episodes],
            "tick": [ABSENT if e.tick is None else e.tick for e in episodes],
            "iso_time": [instant_of("time", e.time, None) if e.time else ABSENT for e in episodes],
        }
        floats = {
            "importance": [e.importance for e in episodes],
            "reliability": [e.reliability for e in episodes],
            "arousal": [e.emotion.arousal for e in episodes],
            "threat": [e.emotion.threat for e in episodes],
            "ms": [e.ms or 0.0 for e in episodes],
            **{name: list(map(get, episodes)) for name, get in self._details.items()},
        }
        for columns, fields in ((self._integers, integers), (self._floats, floats)):
            for name, values in fields.items():
                columns[name].extend(values)
        self.ids += [e.episode_id for e in episodes]

    def numbers(self) -> Arrays:
        numbers = {name: each.array() for name, each in (self._integers | self._floats).items()}
        ms, iso = numbers.pop("ms"), numbers.pop("iso_time")
        own = np.where((iso == ABSENT) & (ms > 0), np.rint(ms * 1000).astype(np.int64), iso)
        return numbers | {"id": hash_texts(self.ids), "own_time": own}


def _or_broker_times(times: Integers, records: Records, refused: Iterable[int]) -> Integers:
    if records.broker_times is None or times.min() != ABSENT:
        return times
    ms = np.delete(records.broker_times, list(refused))
    usable = (times == ABSENT) & (ms >= EARLIEST_MS) & (ms <= LATEST_MS)
    return np.where(usable, ms * 1000, times)
