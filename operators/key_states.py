"""One shard's states by key, for the models that take one event at a time."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import msgspec
import pyarrow as pa

S = TypeVar("S", bound=msgspec.Struct)

Packed = tuple[bytes, int]
"""An LZ4 frame of MessagePack, and its size when unpacked."""

_SMALL_BYTES = 2048
_SMALL_KEPT_OPEN = 128


class KeyStates(Generic[S]):
    """A state is an object while it is in use, and otherwise encoded, at a fifth of the size."""

    def __init__(self, kind: type[S], snapshot: Packed | None) -> None:
        self._kind = kind
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._open: dict[str, S] = {}
        self._small: list[str] = []
        self._encoded: dict[str, msgspec.Raw | None] = {}  # out of date for a key that is open
        if snapshot is not None:
            whole = pa.decompress(*snapshot, "lz4")
            saved = msgspec.msgpack.decode(whole, type=dict[str, msgspec.Raw])
            self._encoded = {key: state.copy() for key, state in saved.items()}

    def __len__(self) -> int:
        return len(self._encoded)

    def __getitem__(self, key: str) -> S:
        """The state to change, which is empty for a new key."""
        state = self._open.get(key)
        if state is None:
            encoded = self._encoded.setdefault(key)
            state = self._open[key] = self._kind() if encoded is None else self._decode(encoded)
            if encoded is None or len(encoded) < _SMALL_BYTES:
                self._small.append(key)
        return state

    def make_room(self) -> None:
        """Call between batches. A large state stays open, as it is slow to open again."""
        if len(self._small) > _SMALL_KEPT_OPEN:
            self._close(self._small)

    def snapshot(self) -> Packed:
        self._close(list(self._open))
        whole = msgspec.msgpack.encode(self._encoded)
        return pa.compress(whole, "lz4").to_pybytes(), len(whole)

    def _close(self, keys: Iterable[str]) -> None:
        empty, encode = self._kind(), msgspec.msgpack.encode
        for key in keys:
            if (state := self._open.pop(key)) != empty:
                self._encoded[key] = msgspec.Raw(encode(state))
            else:
                del self._encoded[key]
        self._small = []
