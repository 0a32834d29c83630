"""One shard's states by key, for the models that take one event at a time."""

from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Generic, TypeVar

import msgspec
import pyarrow as pa
import zstandard

S = TypeVar("S", bound=msgspec.Struct)

Packed = tuple[bytes, int]
"""An LZ4 frame of MessagePack, and its size when unpacked.

It maps keys to their states, to null for a state that is gone, or to a patch (`_PATCH`).
"""

_LARGE_BYTES = 2048
_PATCH = 1
"""The extension type of a Zstandard frame whose dictionary is the state as it was saved before."""
_EXTENSION_MARKS = b"\xc7\xc8\xc9\xd4\xd5\xd6\xd7\xd8"  # how MessagePack begins one
_MOST_PATCHES = 32  # in a row, which bounds the time to restore

_encode = msgspec.msgpack.Encoder().encode
_GONE = _encode(None)


class KeyStates(Generic[S]):
    """A state is an object while it is in use, and otherwise encoded, at a fifth of the size."""

    def __init__(self, kind: type[S], saved: Iterable[Packed]) -> None:
        self._kind, self._empty = kind, kind()
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._open: dict[str, S] = {}
        self._small: str | None = None
        self._encoded: dict[str, bytes] = {}  # out of date for a key that is open
        self._as_saved: dict[str, bytes] = {}  # of the keys that were opened since
        patches: dict[str, list[bytes]] = {}
        for packed in saved:
            self._load(packed, patches)
        self._patches = {key: len(own) for key, own in patches.items()}
        for key, own in patches.items():
            for patch in own:
                decompressor = zstandard.ZstdDecompressor(_as_dictionary(self._encoded[key]))
                self._encoded[key] = decompressor.decompress(patch)

    def __len__(self) -> int:
        return len(self._encoded)

    def names(self) -> list[str]:
        return list(self._encoded)

    def __getitem__(self, key: str) -> S:
        """The state to change until another is asked for. It is empty for a new key.

        One small state is open at a time. Large ones stay open, as they are slow to open again.
        """
        state = self._open.get(key)
        if state is None:
            if self._small is not None:
                self._close(self._small)
            encoded = self._encoded.setdefault(key, b"")
            self._as_saved.setdefault(key, encoded)
            state = self._open[key] = self._decode(encoded) if encoded else self._kind()
            self._small = key if len(encoded) < _LARGE_BYTES else None
        return state

    def rewrite(self, change: Callable[[str, bytes], tuple[str, bytes] | None]) -> None:
        """Map each key and its encoded state to new ones, or to None. Save it whole after this."""
        self._close_all()
        self._encoded = dict(filter(None, starmap(change, self._encoded.items())))

    def save(self) -> Packed:
        self._close_all()
        self._as_saved, self._patches = {}, {}
        return _pack(self._encoded)

    def save_changes(self) -> Packed:
        self._close_all()
        before, self._as_saved = self._as_saved, {}
        changed = (key for key, old in before.items() if self._encoded.get(key, b"") != old)
        return _pack({key: self._change(key, before[key]) for key in changed})

    def _change(self, key: str, old: bytes) -> bytes:
        patches = self._patches.pop(key, 0)
        if key not in self._encoded or len(old) < _LARGE_BYTES or patches >= _MOST_PATCHES:
            return self._encoded.get(key, _GONE)
        self._patches[key] = patches + 1
        return _encode(msgspec.msgpack.Ext(_PATCH, _patch(old, self._encoded[key])))

    def _load(self, packed: Packed, patches: dict[str, list[bytes]]) -> None:
        whole = pa.decompress(*packed, "lz4")
        for key, raw in msgspec.msgpack.decode(whole, type=dict[str, msgspec.Raw]).items():
            state = bytes(raw)
            if state[0] in _EXTENSION_MARKS:
                patches.setdefault(key, []).append(bytes(msgspec.msgpack.decode(state).data))
                continue
            patches.pop(key, None)
            if state == _GONE:
                del self._encoded[key]
            else:
                self._encoded[key] = state

    def _close_all(self) -> None:
        for key in list(self._open):
            self._close(key)
        self._small = None

    def _close(self, key: str) -> None:
        if (state := self._open.pop(key)) != self._empty:
            self._encoded[key] = _encode(state)
        else:
            del self._encoded[key]


def _pack(states: dict[str, bytes]) -> Packed:
    whole = _encode({key: msgspec.Raw(state) for key, state in states.items()})
    return pa.compress(whole, "lz4").to_pybytes(), len(whole)


def _patch(old: bytes, new: bytes) -> bytes:
    """The window and the tables must span both, or most of a large state would go unmatched."""
    span = min(max((len(old) + len(new)).bit_length(), 12), 27)
    parameters = zstandard.ZstdCompressionParameters.from_level(
        3, window_log=span, hash_log=span - 2, chain_log=span - 2
    )
    compressor = zstandard.ZstdCompressor(
        dict_data=_as_dictionary(old), compression_params=parameters
    )
    return compressor.compress(new)


def _as_dictionary(state: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(state, zstandard.DICT_TYPE_RAWCONTENT)
