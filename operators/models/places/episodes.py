"""A batch of episodes as NumPy columns, with each distinct name and kind listed once."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beliefwax.operators.models.places.meanings import KIND_FIELDS, Kind
from beliefwax.operators.runtime.batch import Arrays
from beliefwax.schemas.arrays import ABSENT, Indices, Integers
from beliefwax.schemas.decoding.records import Decoder
from beliefwax.schemas.places import PlaceRules, details_type


class Episodes(NamedTuple):
    """`numbers` holds, as `agent`, `kind`, `location` and `target`, indices into the three lists.

    A detail that is absent is NaN there.
    """

    numbers: Arrays
    agents: pa.Array
    kinds: list[Kind]
    places: pa.Array


class EpisodeReader:
    def __init__(self, rules: PlaceRules) -> None:
        self._details = rules.details()
        self._decoder = Decoder(details_type(rules))

    def read(self, events: pa.RecordBatch) -> tuple[Episodes, dict[int, str]]:
        """Also gives, by row, the reason for each episode with a detail that is not a number."""
        agent, agents = _distinct(events["owner_agent_id"])
        place, places = _distinct(pa.concat_arrays([events["location_id"], events["target_id"]]))
        kind, kinds = _kinds(events)
        details, refused = self._read_details(events["details"])
        time = _integers(events["time"])
        numbers = {
            "agent": agent,
            "location": place[: len(events)],
            "target": place[len(events) :],
            "kind": kind,
            "tick": _integers(events["tick"]),
            "time": time,
            "own_time": np.where(events["dated_by_kafka"].to_numpy(False), ABSENT, time),
            "worth": events["importance"].to_numpy() * events["reliability"].to_numpy(),
            "arousal": events["emotion.arousal"].to_numpy(),
            "threat": events["emotion.threat"].to_numpy(),
        }
        return Episodes(numbers | details, agents, kinds, places), refused

    def _read_details(self, column: pa.Array) -> tuple[Arrays, dict[int, str]]:
        if not self._details:
            return {}, {}
        index, texts = _distinct(column)
        records = pc.binary_join_element_wise('{"details":', texts.fill_null("{}"), "}", "")
        read, reasons = self._decoder.many(records.view(pa.binary()).to_pylist())
        table = np.full((len(self._details), len(texts)), np.nan)
        is_read = np.ones(len(texts), np.bool_)
        is_read[list(reasons)] = False
        for number, row in enumerate(table):
            row[is_read] = [getattr(each.details, f"d{number}") for each in read]
        refused = {row: reasons[index[row]] for row in np.flatnonzero(~is_read[index]).tolist()}
        names = (f"details.{name}" for name in self._details)
        return dict(zip(names, table.take(index, axis=1), strict=True)), refused


def _distinct(column: pa.Array) -> tuple[Indices, pa.Array]:
    """Each value's index among the distinct values, null among them."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.intp), column[:1]
    encoded = column.dictionary_encode("encode")
    return encoded.indices.to_numpy().astype(np.intp), encoded.dictionary


def _kinds(events: pa.RecordBatch) -> tuple[Indices, list[Kind]]:
    combined = np.zeros(len(events), np.intp)
    for name in KIND_FIELDS:
        index, values = _distinct(_as_bytes(events[name]) if name == "tags" else events[name])
        combined = combined * len(values) + index
    kind, distinct = _distinct(pa.array(combined))
    examples = np.empty(len(distinct), np.intp)
    examples[kind] = np.arange(len(kind))
    tags, *others = (events[name].take(examples).to_pylist() for name in KIND_FIELDS)
    return kind, list(zip(map(tuple, tags), *others, strict=True))


def _as_bytes(lists: pa.Array) -> pa.Array:
    """Equal where the lists are. Arrow finds the distinct values of bytes, but not of lists."""
    items, _ = _distinct(lists.flatten())
    ends = lists.offsets.to_numpy().astype(np.int64)
    buffers = [None, pa.py_buffer((ends - ends[0]) * items.itemsize), pa.py_buffer(items)]
    return pa.Array.from_buffers(pa.large_binary(), len(lists), buffers)


def _integers(column: pa.Array) -> Integers:
    numbers: Integers = column.view(pa.int64()).fill_null(ABSENT).to_numpy()
    return numbers
