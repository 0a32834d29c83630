"""Takes forgotten subjects out of a batch: of events on their way in, or of a ledger's rows."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beliefwax.schemas.decoding.arrow_values import Mask as Mask
from beliefwax.schemas.decoding.arrow_values import mask
from beliefwax.schemas.forgetting.columns import OWNERS
from beliefwax.schemas.forgetting.mentions import Mentions
from beliefwax.schemas.forgetting.subjects import Kind, Subject, digest
from beliefwax.schemas.frames import MARKER
from beliefwax.schemas.memory import plain_text

ERASED = "(erased, since it may be about a forgotten subject)"


class Eraser:
    def __init__(
        self, salt: str, subjects: Sequence[Subject], kept_words: Iterable[str] = ()
    ) -> None:
        self._salt = salt
        self.mentions = Mentions(salt, subjects, kept_words)
        self._names: dict[Kind, set[str]] = {}
        for subject in subjects:
            self._names.setdefault(subject.kind, set()).update(subject.names)
        self._met: set[str] = set()

    def is_subject(self, name: object, *kinds: Kind) -> bool:
        hashed = digest(self._salt, str(name).encode())
        if name is None or not any(hashed in self._names.get(kind, ()) for kind in kinds):
            return False
        self._met.add(hashed)
        return True

    def has_met(self, subject: Subject) -> bool:
        """Whether anything that it has looked at was the subject's own."""
        return not self._met.isdisjoint(subject.names)

    def is_entity(self, name: str) -> bool:
        return self.is_subject(plain_text(name), "entity")

    def _owned(self, batch: pa.RecordBatch) -> Mask:
        """The rows that are a subject's own."""
        found = np.zeros(len(batch), np.bool_)
        for kind in self._names:
            for name in set(OWNERS[kind]) & set(batch.column_names):
                found |= self._equal(batch[name], kind)
        return found

    def others(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Mask]:
        """Less the subjects' own rows, which the mask marks, and their parts of shared ones."""
        gone = np.zeros(len(batch), np.bool_)
        if "target_id" in batch.column_names:
            if "place" in self._names:
                batch, gone = self._places(batch)
            if "engineer" in self._names:
                gone |= self._calls(batch)
        elif "deltas" in batch.column_names and "entity" in self._names:
            batch, gone = self._deltas(batch)
        elif "record" in batch.column_names and "reason" in batch.column_names:
            batch = self.dead_letters(batch)
        gone |= self._owned(batch)
        return batch.filter(~gone) if gone.any() else batch, gone

    def _equal(self, column: pa.Array, kind: Kind) -> Mask:
        encoded = column.dictionary_encode(null_encoding="encode")
        is_subject = [self.is_subject(name, kind) for name in encoded.dictionary.to_pylist()]
        found: Mask = np.array(is_subject, np.bool_)[encoded.indices.to_numpy()]
        return found

    def _calls(self, episodes: pa.RecordBatch) -> Mask:
        """An imported call says whose it was."""
        found = pc.extract_regex(episodes["details"], r'"engineer":(?P<name>"(?:[^"\\]|\\.)*")')
        encoded = pc.struct_field(found, "name").dictionary_encode(null_encoding="encode")
        names = [text and msgspec.json.decode(text) for text in encoded.dictionary.to_pylist()]
        return self._equal(pa.array(names, pa.string()).take(encoded.indices), "engineer")

    def _places(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Mask]:
        """An episode at two places still counts for the other."""
        sort = pc.utf8_upper(pc.utf8_trim_whitespace(batch["target_type"].fill_null("PLACE")))
        is_place = mask(pc.is_in(sort, pa.array(["PLACE", ""])))
        here = self._equal(batch["location_id"], "place")
        there = self._equal(batch["target_id"], "place") & is_place
        for name, is_own in (("location_id", here), ("target_id", there)):
            if is_own.any():
                batch = with_column(batch, name, pc.if_else(is_own, None, batch[name]))
        is_left = _is_given(batch["location_id"]) | (_is_given(batch["target_id"]) & is_place)
        return batch, (here | there) & ~is_left

    def _deltas(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Mask]:
        """A record about the entity alone goes whole. Another loses that part."""
        texts, gone = batch["deltas"].to_pylist(), np.zeros(len(batch), np.bool_)
        for at, deltas in enumerate(map(msgspec.json.decode, texts)):
            others = [delta for delta in deltas if not self._is_about_entity(delta)]
            if len(others) < len(deltas):
                texts[at], gone[at] = msgspec.json.encode(others).decode(), not others
        column = pa.array(texts, batch["deltas"].type)
        if not column.equals(batch["deltas"]):
            batch = with_column(batch, "deltas", column)
        return batch, gone

    def _is_about_entity(self, delta: dict[str, Any]) -> bool:
        if model := delta.get("modelId"):
            return self.is_subject(model, "entity")
        return self.is_entity(str(delta.get("entity", "")))

    def dead_letters(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The row stays, since it was counted."""
        records, reasons = batch["record"].to_pylist(), batch["reason"].to_pylist()
        is_own = np.fromiter(map(self._may_be_own, records), np.bool_)
        may_quote = np.fromiter(map(self._may_quote, records, reasons), np.bool_)
        for name, which, blank in ("record", is_own, b""), ("reason", is_own & may_quote, ERASED):
            if which.any():
                column = pc.if_else(which, pa.scalar(blank, batch[name].type), batch[name])
                batch = with_column(batch, name, column)
        return batch

    def _may_quote(self, record: bytes, reason: str) -> bool:
        """The reason for refusing a whole frame has no cell in it."""
        return not record.startswith(MARKER) or self.mentions.is_in(reason.encode())

    def _may_be_own(self, record: bytes) -> bool:
        """One that cannot be parsed does not say whose it is, so there a mention is enough."""
        if record.startswith(MARKER):  # a whole Arrow frame, which cannot even be searched
            return True
        with suppress(ValueError, RecursionError):
            fields = msgspec.json.decode(record, type=dict[str, Any])
            owners = [
                (fields[n], kind) for kind, names in OWNERS.items() for n in names if n in fields
            ]
            if any(self.is_subject(*owner) for owner in owners):
                return True
            if owners and not self._may_name_its_owner_elsewhere(fields):
                return False
        return self.mentions.is_in(record)

    def _may_name_its_owner_elsewhere(self, fields: dict[str, Any]) -> bool:
        is_call = "engineer" in self._names and "details" in fields
        has_second_place = "place" in self._names and "target_id" in fields
        return is_call or has_second_place or "deltas" in fields


def as_counted(reason: str) -> str:
    """A dead letter's reason, as the progress ledger has it."""
    return reason.partition(" (byte ")[0]


def with_column(batch: pa.RecordBatch, name: str, column: pa.Array) -> pa.RecordBatch:
    index = batch.schema.get_field_index(name)
    return batch.set_column(index, batch.field(index), column)


def _is_given(column: pa.Array) -> Mask:
    return mask(pc.not_equal(column, ""))
