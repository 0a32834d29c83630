"""Tables into Kafka as Arrow frames, each row on the partition that its key has."""

from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import murmur2

from beliefwax.producer.delivery import Delivery
from beliefwax.schemas.arrays import Indices, stable_sort
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding import arrow_values
from beliefwax.schemas.decoding.layout import Layout
from beliefwax.schemas.decoding.matched import leaves
from beliefwax.schemas.decoding.normalise import plain
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.frames.converting import pieces
from beliefwax.schemas.frames.packing import pack
from beliefwax.schemas.python_values import id_text

_UNHASHED = (pa.decimal32(1).id, pa.decimal64(1).id)
_FRAME_BYTES = 1_000_000  # larger ones gain nothing, and would not fit one fetch


class FrameSender:
    """For one stream."""

    def __init__(self, delivery: Delivery, stream: str, topic: str) -> None:
        self._delivery = delivery
        self._stream = stream
        self._topic = topic
        self.room = delivery.room_for_frames(topic)

    def send(self, table: Any) -> None:
        """Raises `InvalidEvent`, which says so if some rows have been sent."""
        sent = 0
        try:
            for rows in pieces(table, self._stream):
                for partition, frame in self._frames(rows, sent):
                    self._delivery.send_frame(self._topic, partition, frame, self.room)
                sent += len(rows)
        except InvalidEvent as refusal:
            if sent:
                raise InvalidEvent(f"{refusal}; only the first {sent:,} rows were sent") from None
            raise

    def _frames(self, rows: pa.RecordBatch, first: int) -> list[tuple[int, bytes]]:
        count = self._delivery.partitions(self._topic)
        partitions, order = stable_sort(partitions_of(self._keys(rows), count))
        starts = np.searchsorted(partitions, np.arange(count + 1))
        frames = []
        for partition in np.flatnonzero(np.diff(starts)).tolist():
            own = order[starts[partition] : starts[partition + 1]]
            done = 0
            for frame, size in pack(rows.take(own), min(self.room, _FRAME_BYTES)):
                if len(frame) > self.room:
                    raise InvalidEvent(
                        f"row {first + own[done]:,} takes {len(frame):,} bytes by itself, and the "
                        f"topic {self._topic} has room for {self.room:,}; shorten it, or raise "
                        "the topic's max.message.bytes"
                    )
                frames.append((partition, frame))
                done += size
        return frames

    def _keys(self, rows: pa.RecordBatch) -> pa.Array:
        found = list(leaves(self._stream, rows.schema))
        layout = Layout(self._stream, [name for name, _ in found])
        if layout.missing:
            raise InvalidEvent(f"the frame has no column for {', '.join(layout.missing)}")
        key = (_key_field(self._stream),)
        name, (at, *inner) = next(found[f.column] for f in layout.fields if f.path == key)
        keys = pc.struct_field(rows.column(at), inner) if inner else rows.column(at)
        if pa.types.is_nested(keys.type) or keys.type.id in _UNHASHED:
            raise InvalidEvent(f"{name}: expected text or whole numbers, got {keys.type}")
        return keys


def partitions_of(keys: pa.Array, count: int) -> Indices:
    """As for single events: by the key's text, once decoded. A bad key may go anywhere."""
    storage = keys.storage if isinstance(keys, pa.ExtensionArray) else keys
    encoded = storage.dictionary_encode(null_encoding="encode")
    if keys.type == pa.string():
        texts = encoded.dictionary.view(pa.binary()).fill_null(b"").to_pylist()
    else:
        cells = arrow_values.python_values(encoded.dictionary.cast(keys.type))
        texts = [id_text(plain(cell)).encode() for cell in cells]
    of_distinct = np.fromiter(map(murmur2, texts, repeat(count)), np.intp, len(texts))
    codes: Indices = encoded.indices.to_numpy()
    return of_distinct[codes]


class _FieldNames:
    def __getattr__(self, name: str) -> str:
        return name


def _key_field(stream: str) -> str:
    """The field that the stream's `key` gives."""
    names: Any = _FieldNames()
    return STREAMS[stream].key(names)
