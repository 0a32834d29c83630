"""A store's kept events, as a source for the flow."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beliefwax.connectors.store.checkpoint import Checkpoint
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.event_fields import VERDICT, events_ledger
from beliefwax.schemas.ledgers import DEAD_LETTERS, PROGRESS
from beliefwax.schemas.messages import Counters, Events, Origin, Records
from beliefwax.schemas.tables import arrow_schema

_POLL_ROWS = 16_384
_NO_EVENT = "the store that was replayed kept no event for it"


class KeptEvents:
    """A `Reader` with no position: a replay that is cut short begins again.

    It also hands over the records that never became events, and how far each input was read, so
    that the new store accounts for every record as the old one does.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._handed_over: Counter[str] = Counter()
        self._items = self._read()
        self.done = False

    @property
    def behind(self) -> bool:
        return not self.done

    def poll(self, counters: Counters, enough: Mapping[str, int]) -> list[Events | Records]:
        item = next(self._items, None)
        if item is None:
            self.done = True
            self._account_for_the_rest(counters)
            return []
        self._handed_over[item.stream] += len(item)
        counters.bytes_read += len(item)
        return [item]

    def snapshot(self) -> None:
        return None

    def committed(self) -> None:
        pass

    def close(self) -> None:
        pass

    def _read(self) -> Iterator[Events | Records]:
        for stream, event in STREAMS.items():
            ledger = events_ledger(event)
            schema = pa.schema(list(arrow_schema(ledger))[: -len(VERDICT)])
            for table in self._tables(ledger.name, schema.names):
                for batch in table.cast(schema).to_batches(_POLL_ROWS):
                    yield Events(stream, batch)
        for table in self._tables(DEAD_LETTERS.name):
            if "decoded" in table.column_names:
                letters = table.filter(~pc.field("decoded")).to_pylist()
                for (stream, source), own in groupby(letters, itemgetter("stream", "source")):
                    yield _refused_again(stream, source, list(own))

    def _account_for_the_rest(self, counters: Counters) -> None:
        read = Counter[str]()
        for table in chain(self._checkpoint.summary(PROGRESS.name), self._tables(PROGRESS.name)):
            for row in table.filter(pc.field("outcome") == "read").to_pylist():
                origin = Origin(row["stream"], row["source"], row["partition"])
                counters.read(origin, row["records"], row["offset"], row["lag"])
                read[row["stream"]] += row["records"]
        for stream, records in (read - self._handed_over).items():
            counters.count(stream, "ignored", records, _NO_EVENT)

    def _tables(self, ledger: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        for file in self._checkpoint.ledgers[ledger]:
            yield from file.groups(columns)


def _refused_again(stream: str, source: str, letters: list[dict[str, Any]]) -> Records:
    values, offsets, partitions, reasons = (
        [letter[name] for letter in letters] for name in ("record", "offset", "partition", "reason")
    )
    in_topic = None if None in partitions else np.array(partitions)
    rows = np.array([-1 if letter["row"] is None else letter["row"] for letter in letters])
    refused = dict(enumerate(reasons))
    return Records(stream, source, values, np.array(offsets), in_topic, refused=refused, rows=rows)
