"""Topics under a map."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any, TypedDict

from beliefwax.connectors.mapping.frames import as_text
from beliefwax.connectors.mapping.rows import Batch, InputRows, input_rows
from beliefwax.connectors.mapping.spec import Map, other_map
from beliefwax.connectors.mapping.types import ColumnTypes
from beliefwax.connectors.reader import Reader
from beliefwax.schemas.decoding.tables import TableRows
from beliefwax.schemas.messages import Counters, Events

_KEY = "maps"

Topics = Mapping[str, Iterable[str]]
"""The streams that each topic feeds."""


class _Mapped(TypedDict):
    maps: dict[str, str]
    """The map's fingerprint for each stream that the topic feeds."""
    types: ColumnTypes


class MappedTopics:
    """Wraps a Kafka reader, and adds to its state how each topic was mapped.

    It does so in a run without a map too, which must pass that state on.
    """

    def __init__(
        self, reader: Reader, topics: Topics, maps: Map, saved: Mapping[str, Any] | None
    ) -> None:
        self._reader = reader
        self._maps = maps
        self._topics: dict[str, _Mapped] = deepcopy((saved or {}).get(_KEY, {}))
        for topic, streams in topics.items():
            types = self._topics.get(topic, {"types": {}})["types"]
            self._topics[topic] = _Mapped(maps=_fingerprints(streams, maps), types=types)

    @property
    def done(self) -> bool:
        return self._reader.done

    @property
    def behind(self) -> bool:
        return self._reader.behind

    def poll(self, counters: Counters, enough: Mapping[str, int]) -> Sequence[Batch | Events]:
        polled = self._reader.poll(counters, enough)
        return [self._rows(records) for records in polled] if self._maps else polled

    def snapshot(self) -> dict[str, Any]:
        state: dict[str, Any] = self._reader.snapshot()
        mapped = {name: deepcopy(topic) for name, topic in self._topics.items() if topic["maps"]}
        return state | {_KEY: mapped} if mapped else state

    def committed(self) -> None:
        self._reader.committed()

    def close(self) -> None:
        self._reader.close()

    def _rows(self, records: Any) -> InputRows:
        types = self._topics[records.source]["types"]
        mapped = self._maps[records.stream]
        if isinstance(records, TableRows):
            records = as_text(records, mapped.columns)
        return input_rows(mapped, records, types)


def check_topic_maps(topics: Topics, maps: Map, states: Iterable[Mapping[str, Any] | None]) -> None:
    """Refuse to go on in a topic in another way than the store began. `states` are the readers'."""
    for state in filter(None, states):
        for topic in topics.keys() & {topic for (topic, _), at in state["offsets"].items() if at}:
            saved = state.get(_KEY, {}).get(topic, {}).get("maps", {})
            if saved != _fingerprints(topics[topic], maps):
                raise other_map(f"the topic {topic}", bool(saved), bool(maps))


def _fingerprints(streams: Iterable[str], maps: Map) -> dict[str, str]:
    return {stream: maps[stream].fingerprint for stream in streams if stream in maps}
