"""One shard's states by key, for the models that take one event at a time."""

from typing import Generic, TypeVar

import msgspec
import pyarrow as pa

S = TypeVar("S", bound=msgspec.Struct)

Packed = tuple[bytes, int]
"""An LZ4 frame of MessagePack, and its size when unpacked."""

_LARGE_BYTES = 2048

_encode = msgspec.msgpack.Encoder().encode


class KeyStates(Generic[S]):
    """A state is an object while it is in use, and otherwise encoded, at a fifth of the size."""

    def __init__(self, kind: type[S], snapshot: Packed | None) -> None:
        self._kind, self._empty = kind, kind()
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._open: dict[str, S] = {}
        self._small: str | None = None
        self._encoded: dict[str, bytes] = {}  # out of date for a key that is open
        if snapshot is not None:
            whole = pa.decompress(*snapshot, "lz4")
            saved = msgspec.msgpack.decode(whole, type=dict[str, msgspec.Raw])
            self._encoded = {key: bytes(state) for key, state in saved.items()}

    def __len__(self) -> int:
        return len(self._encoded)

    def __getitem__(self, key: str) -> S:
        """The state to change until another is asked for. It is empty for a new key.

        One small state is open at a time. Large ones stay open, as they are slow to open again.
        """
        state = self._open.get(key)
        if state is None:
            if self._small is not None:
                self._close(self._small)
            encoded = self._encoded.setdefault(key, b"")
            state = self._open[key] = self._decode(encoded) if encoded else self._kind()
            self._small = key if len(encoded) < _LARGE_BYTES else None
        return state

    def snapshot(self) -> Packed:
        for key in list(self._open):
            self._close(key)
        self._small = None
        whole = _encode({key: msgspec.Raw(state) for key, state in self._encoded.items()})
        return pa.compress(whole, "lz4").to_pybytes(), len(whole)

    def _close(self, key: str) -> None:
        if (state := self._open.pop(key)) != self._empty:
            self._encoded[key] = _encode(state)
        else:
            del self._encoded[key]
