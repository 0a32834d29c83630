"""Puts placeholders where the rows of others mention a forgotten subject."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beliefwax.schemas.decoding.arrow_values import is_bytes, is_text, mask
from beliefwax.schemas.forgetting.columns import FIXED_WORDS, JSON_TEXT, RULED_WORDS, SIBLINGS
from beliefwax.schemas.forgetting.subjects import Finder, Subject, digest
from beliefwax.schemas.forgetting.words import product_words
from beliefwax.schemas.places import tag_name
from beliefwax.schemas.vitals import DOMAINS


class Mentions:
    def __init__(
        self, salt: str, subjects: Sequence[Subject], kept_words: Iterable[str] = ()
    ) -> None:
        """`kept_words` are never replaced where they stand alone, as a tag with a rule does."""
        self._salt = salt
        self._subjects = subjects
        self._kept = {*kept_words, *product_words()}
        self._kept_in_any_case = set(map(tag_name, self._kept))
        self._named = {each.names[0]: each for each in subjects if each.spellings}
        self._everywhere = Finder(salt, subjects)
        self._finder = lru_cache(maxsize=None)(self._finder_for)
        self.spared: set[str] = set()
        """Other names that have a subject's in them, as far as `rows` has been asked to note."""

    def rows(self, batch: pa.RecordBatch, *, note_spared: bool = False) -> pa.RecordBatch:
        """The same object, if nothing is replaced."""
        for index, (name, column) in enumerate(zip(batch.column_names, batch.columns, strict=True)):
            if name == "name" and "domain" in batch.column_names:
                changed = self._vital_names(column, batch["domain"], note_spared)
            else:
                changed = self._column(name, column, note_spared)
            if changed is not column:
                batch = batch.set_column(index, batch.field(index), changed)
        return batch

    def value(self, value: Any, spared: Collection[str] = ()) -> Any:
        """Any plain value, such as JSON or a model's state. The `spared` texts stay."""
        if isinstance(value, str):
            is_kept = value in self._kept or value in spared
            return value if is_kept else self._everywhere.replaced(value.encode()).decode()
        if isinstance(value, dict):
            return {self.value(k, spared): self.value(item, spared) for k, item in value.items()}
        return [self.value(item, spared) for item in value] if isinstance(value, list) else value

    def is_in(self, text: bytes) -> bool:
        return next(self._everywhere.mentions(text), None) is not None

    def _finder_for(self, column: str) -> Finder:
        return Finder(
            self._salt, (each for each in self._subjects if column not in SIBLINGS[each.kind])
        )

    def _vital_names(self, names: pa.Array, domains: pa.Array, note_spared: bool) -> pa.Array:
        """That of a peer is another agent's, and that of a capability or module is text."""
        is_peer = pc.equal(domains, DOMAINS["trust"])
        peers = self._column("peer", pc.if_else(is_peer, names, None), note_spared)
        others = self._column("name", pc.if_else(is_peer, None, names), note_spared)
        changed = pc.coalesce(peers, others)
        return names if changed.equals(names) else changed

    def _column(self, name: str, column: pa.Array, note_spared: bool) -> pa.Array:
        if pa.types.is_list(column.type):
            items = self._column(name, (flat := column.values), note_spared)
            if items is flat:
                return column
            lists = pa.ListArray.from_arrays(column.offsets, items, column.type)
            return lists.take(_unless_null(column))
        if not (is_text(column.type) or is_bytes(column.type)) or column.null_count == len(column):
            return column
        encoded = column.dictionary_encode()
        distinct = encoded.dictionary.cast(pa.large_binary())
        changes = {} if name in FIXED_WORDS else self._changes(name, distinct)
        if note_spared and name not in JSON_TEXT:
            others = set(_mentioning(distinct, self._everywhere)) - changes.keys()
            self.spared.update(distinct[at].as_py().decode(errors="replace") for at in others)
        if not changes:
            return column
        texts = [changes.get(at, text) for at, text in enumerate(distinct.to_pylist())]
        return pa.array(texts, pa.large_binary()).cast(column.type).take(encoded.indices)

    def _changes(self, name: str, distinct: pa.Array) -> dict[int, bytes]:
        finder = self._finder(name)
        replace: Callable[[bytes], bytes] = self._json if name in JSON_TEXT else finder.replaced
        found = {at: distinct[at].as_py() for at in _mentioning(distinct, finder)}
        changes = {at: replace(text) for at, text in found.items() if not self._is_kept(name, text)}
        if any(name in SIBLINGS[each.kind] for each in self._subjects):
            for at, text in enumerate(distinct.to_pylist()):
                subject = self._named.get(digest(self._salt, text))
                if subject is not None and name in SIBLINGS[subject.kind]:
                    changes[at] = subject.placeholder.encode()
        return {at: text for at, text in changes.items() if text != found.get(at)}

    def _is_kept(self, column: str, text: bytes) -> bool:
        return column in RULED_WORDS and tag_name(text.decode()) in self._kept_in_any_case

    def _json(self, text: bytes) -> bytes:
        """By its strings, so that its numbers and its shape stay."""
        try:
            return msgspec.json.encode(self.value(msgspec.json.decode(text)))
        except (msgspec.DecodeError, RecursionError):
            return self._everywhere.replaced(text)


def _mentioning(texts: pa.Array, finder: Finder) -> list[int]:
    """The indices of those with a mention, found in one pass over them all."""
    ended = pc.binary_join_element_wise(
        texts, pa.scalar(b"", texts.type), pa.scalar(b"\0", texts.type)
    )
    ends = pc.binary_length(ended).to_numpy().cumsum()
    starts = [
        mention.start for mention in finder.mentions(ended.buffers()[2].to_pybytes()[: ends[-1]])
    ]
    return sorted(set(ends.searchsorted(starts, side="right").tolist()))


def _unless_null(column: pa.Array) -> pa.Array:
    return pa.array(np.arange(len(column)), mask=mask(column.is_null()))
