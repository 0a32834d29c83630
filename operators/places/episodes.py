"""From a poll's records to columns of episodes."""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefwax.operators.batch import ABSENT, Arrays
from beliefwax.operators.hashing import hash_texts
from beliefwax.schemas.decoding import Decoder
from beliefwax.schemas.events import EARLIEST_MS, LATEST_MS, instant_of
from beliefwax.schemas.messages import Records
from beliefwax.schemas.places import Channel, Episode, PlaceRules, Role, Tier, episode_type

Kind = tuple[tuple[str, ...], Channel, Role | None, Tier | None, str | None]
"""Tags, channel, role, tier and target type: the fields that many episodes share."""

_CHUNK = 512  # decoded episodes stay in cache while their fields are pulled out


class Episodes(NamedTuple):
    """`numbers` holds each episode's indices into `kinds` and `places`, among its other fields."""

    numbers: Arrays
    ids: pa.Array
    agents: pa.Array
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
        for episodes in self._decoder.chunks(records.values, _CHUNK, refused):
            columns.extend(episodes)
            episodes.clear()  # so that the next chunk takes the same memory
        if not columns.ids:
            return None, refused
        numbers = columns.numbers()
        numbers["time"] = _or_broker_times(numbers["own_time"], records, refused)
        texts = pa.array(columns.ids, pa.string()), pa.array(columns.agents, pa.string())
        return Episodes(numbers, *texts, list(columns.kinds), list(columns.places)), refused


class _Columns:
    """Episodes' fields, gathered chunk by chunk."""

    def __init__(self, details: Mapping[str, Callable[[Episode], float]]) -> None:
        self.kinds: dict[Kind, int] = defaultdict(count().__next__)
        self.places: dict[str | None, int] = defaultdict(count().__next__)
        self.ids: list[str] = []
        self.agents: list[str] = []
        self._details = details
        self._packed: dict[tuple[str, str], bytearray] = defaultdict(bytearray)

    def extend(self, episodes: list[Episode]) -> None:
        kinds, places = self.kinds, self.places
        integers: dict[str, list[Any]] = {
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
        for code, fields in (("q", integers), ("d", floats)):
            pack = struct.Struct(f"{len(episodes)}{code}").pack  # twice as fast as NumPy
            for name, values in fields.items():
                self._packed[name, code] += pack(*values)
        self.ids += [e.episode_id for e in episodes]
        self.agents += [e.owner_agent_id for e in episodes]

    def numbers(self) -> Arrays:
        numbers = {name: np.frombuffer(data, code) for (name, code), data in self._packed.items()}
        ms, iso = numbers.pop("ms"), numbers.pop("iso_time")
        own = np.where((iso == ABSENT) & (ms > 0), np.rint(ms * 1000).astype(np.int64), iso)
        hashes = {"id": hash_texts(self.ids), "agent": hash_texts(self.agents)}
        return numbers | hashes | {"own_time": own}


def _or_broker_times(
    times: NDArray[np.int64], records: Records, refused: Iterable[int]
) -> NDArray[np.int64]:
    if records.broker_times is None or times.min() != ABSENT:
        return times
    ms = np.delete(np.array(records.broker_times(), np.int64), list(refused))
    usable = (times == ABSENT) & (ms >= EARLIEST_MS) & (ms <= LATEST_MS)
    return np.where(usable, ms * 1000, times)
