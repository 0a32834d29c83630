"""From a poll's records to columns of episodes."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefwax.operators.batch import ABSENT
from beliefwax.operators.hashing import hash_texts
from beliefwax.schemas.decoding import Decoder
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import EARLIEST_MS, LATEST_MS, instant_of
from beliefwax.schemas.messages import Records
from beliefwax.schemas.places import Channel, Episode, PlaceRules, Role, Tier, episode_type

Kind = tuple[tuple[str, ...], Channel, Role | None, Tier | None, str | None]
"""Tags, channel, role, tier and target type: the fields that many episodes share."""

_CHUNK = 1000  # decoded episodes stay in cache while their fields are pulled out


class Episodes(NamedTuple):
    """`numbers` holds each episode's indices into `kinds` and `places`, among its other fields."""

    numbers: dict[str, NDArray[Any]]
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
        kinds: dict[Kind, int] = defaultdict(count().__next__)
        places: dict[str | None, int] = defaultdict(count().__next__)
        refused: dict[int, str] = {}
        chunks: list[dict[str, NDArray[Any]]] = []
        ids, agents = [], []
        for start in range(0, len(records.values), _CHUNK):
            episodes, reasons = self._decode(records.values[start : start + _CHUNK])
            refused |= {start + index: reason for index, reason in reasons.items()}
            if not episodes:
                continue
            id_texts = [e.episode_id for e in episodes]
            agent_texts = [e.owner_agent_id for e in episodes]
            ids.append(pa.array(id_texts, pa.string()))
            agents.append(pa.array(agent_texts, pa.string()))
            hashes = {"id": hash_texts(id_texts), "agent": hash_texts(agent_texts)}
            chunks.append(hashes | self._numbers(episodes, kinds, places))
        if not chunks:
            return None, refused
        numbers = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        numbers["time"] = _or_broker_times(numbers["own_time"], records, refused)
        texts = pa.concat_arrays(ids), pa.concat_arrays(agents)
        return Episodes(numbers, *texts, list(kinds), list(places)), refused

    def _decode(self, values: Sequence[bytes]) -> tuple[list[Episode], dict[int, str]]:
        episodes, refused = self._decoder.many(values)
        years = [e.time.year for e in episodes if e.time]
        if all(1990 < year < 2200 for year in set(years)):
            return episodes, refused
        indices = [index for index in range(len(values)) if index not in refused]
        for index, episode in zip(indices, episodes, strict=True):
            try:
                episode.instant()
            except InvalidEvent as refusal:
                refused[index] = str(refusal)
        return [
            e for index, e in zip(indices, episodes, strict=True) if index not in refused
        ], refused

    def _numbers(
        self, episodes: list[Episode], kinds: dict[Kind, int], places: dict[str | None, int]
    ) -> dict[str, NDArray[Any]]:
        kind = [kinds[e.tags, e.channel, e.role, e.tier, e.target_type] for e in episodes]
        return {
            "kind": _column("q", kind),
            "location": _column("q", [places[e.location_id] for e in episodes]),
            "target": _column("q", [places[e.target_id] for e in episodes]),
            "importance": _column("d", [e.importance for e in episodes]),
            "reliability": _column("d", [e.reliability for e in episodes]),
            "arousal": _column("d", [e.emotion.arousal for e in episodes]),
            "threat": _column("d", [e.emotion.threat for e in episodes]),
            "tick": _column("q", [ABSENT if e.tick is None else e.tick for e in episodes]),
            "own_time": _times(episodes),
            **{name: _column("d", list(map(get, episodes))) for name, get in self._details.items()},
        }


def _column(code: str, values: list[Any]) -> NDArray[Any]:
    """Twice as fast as any NumPy constructor."""
    return np.frombuffer(struct.pack(f"{len(values)}{code}", *values), code)


def _times(episodes: list[Episode]) -> NDArray[np.int64]:
    if any([e.time for e in episodes]):  # noqa: C419 (a list is faster)
        return _column("q", [instant_of("time", e.time, e.ms) or ABSENT for e in episodes])
    ms = _column("d", [e.ms or 0.0 for e in episodes])
    return np.where(ms > 0, np.rint(ms * 1000).astype(np.int64), ABSENT)


def _or_broker_times(
    times: NDArray[np.int64], records: Records, refused: Iterable[int]
) -> NDArray[np.int64]:
    if records.broker_times is None or times.min() != ABSENT:
        return times
    ms = np.delete(_column("q", list(records.broker_times())), list(refused))
    usable = (times == ABSENT) & (ms >= EARLIEST_MS) & (ms <= LATEST_MS)
    return np.where(usable, ms * 1000, times)
