"""One erasure of subjects from ledgers' files, and what it has done so far."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.connectors.store.staging import parquet_writer
from beliefwax.connectors.store.transaction import Transaction
from beliefwax.flows.upkeep import forget_search as search
from beliefwax.operators.forgetting import QueenKey, without_fragments
from beliefwax.schemas.forgetting.eraser import ERASED, Eraser, Mask, as_counted, with_column
from beliefwax.schemas.forgetting.subjects import Kind
from beliefwax.schemas.forgetting.words import ruled_words
from beliefwax.schemas.rules import rules_table

Named = Sequence[tuple[Kind, str]]

_BATCH_ROWS = 65_536
_QUOTES = {
    "queen_lines": ("engineer", "text"),
    "events_answers": ("answered_by", "answer"),
    "events_vetoes": ("engineer", "correction"),
}
"""The columns that say who spoke, and what."""
_QUOTED_TAG = re.compile("(?<=the tag )`.*`", re.DOTALL)


class Erasure:
    """It must be given the ledgers in their catalog's order, which has `progress` last."""

    def __init__(self, ledgers: Ledgers, named: Named, salt: str) -> None:
        self._declared = ledgers.declared
        engineers = [name for kind, name in named if kind == "engineer"]
        sessions = search.sessions_of(ledgers, engineers)
        self.named = list(dict.fromkeys([*named, *(("session", name) for name in sessions)]))
        self.subjects = [search.find_subject(ledgers, salt, *each) for each in self.named]
        self.placeholders = {
            name: each.placeholder
            for (_, name), each in zip(self.named, self.subjects, strict=True)
        }
        self.eraser = Eraser(salt, self.subjects, ruled_words(rules_table(ledgers.rules)))
        self.traces = search.traces_of(ledgers, engineers)
        has_entity = any(kind == "entity" for kind, _ in named)
        self._emptied = search.records_about(ledgers, self.eraser) if has_entity else set()
        self._others_reasons = {"other reasons"}
        self._earlier = ledgers.manifest.forgotten
        self.dropped: Counter[str] = Counter()
        """Rows, by ledger."""
        self.changed: Counter[str] = Counter()
        self.renamed_beliefs: set[tuple[str, str]] = set()

    @property
    def left(self) -> list[str]:
        """Names of other things that have a subject's name in them, and stay."""
        return sorted(self.eraser.mentions.spared)

    def note_left(self, texts: Iterable[str]) -> None:
        mentions = self.eraser.mentions
        mentions.spared.update(
            each for each in set(texts) if mentions.is_in(each.encode(errors="replace"))
        )

    def unknown(self) -> Iterator[tuple[Kind, str, bool]]:
        """Each subject that had no row of its own, and whether it had been forgotten already."""
        earlier = {(each.kind, each.names[0]) for each in self._earlier}
        for (kind, name), subject in zip(self.named, self.subjects, strict=True):
            if not self.eraser.has_met(subject):
                yield kind, name, (kind, subject.names[0]) in earlier

    def file(self, ledger: str, path: Path, changes: Transaction | None) -> int:
        """Gives the count of rows that go. A file with nothing to erase is left as it is."""
        dropped, changed = self.dropped[ledger], self.changed[ledger]
        with pq.ParquetFile(path) as old:
            batches = self.batches(ledger, old.iter_batches(_BATCH_ROWS, use_threads=False))
            if changes is None:
                for _ in batches:
                    pass
            else:
                scratch, declared = changes.replace(path), self._declared[ledger]
                with parquet_writer(scratch, declared, old.schema_arrow) as new:
                    for batch in filter(len, batches):
                        new.write_batch(batch)
                if (dropped, changed) == (self.dropped[ledger], self.changed[ledger]):
                    changes.keep(path)
        return self.dropped[ledger] - dropped

    def batches(self, ledger: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            kept, gone = self._others(ledger, batch)
            before, after = batch.filter(~gone), self.eraser.mentions.rows(kept, note_spared=True)
            is_changed = _differs(before, after)
            self.dropped[ledger] += int(gone.sum())
            self.changed[ledger] += int(is_changed.sum())
            if ledger == "belief_updates":
                self.traces.beliefs |= _beliefs(batch.filter(gone))
                old, new = (_beliefs(each.filter(is_changed)) for each in (before, after))
                self.renamed_beliefs |= old - new
            yield after

    def elsewhere(self) -> "Erasure":
        """The same erasure, for a copy of the rows, which must not be counted twice."""
        other = copy(self)
        other.dropped, other.changed = Counter(), Counter()
        return other

    def _others(self, ledger: str, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Mask]:
        """As `Eraser.others`, with what only other rows can tell."""
        gone = np.zeros(len(batch), np.bool_)
        if ledger in _QUOTES:
            batch, gone = self._queen_rows(ledger, batch)
        elif ledger == "memory_changes" and self._emptied:
            records = zip(batch["agent"].to_pylist(), batch["id"].to_pylist(), strict=True)
            gone = np.fromiter((each in self._emptied for each in records), np.bool_)
        elif ledger == "progress":
            batch = self._without_own_reasons(batch)
        kept, is_own = self.eraser.others(batch.filter(~gone) if gone.any() else batch)
        gone[~gone] = is_own
        column = "reason" if ledger == "dead_letters" else "why_ignored"
        if column in kept.column_names:
            reasons = kept[column].unique().drop_null().to_pylist()
            self._others_reasons.update(map(as_counted, reasons))
        return kept, gone

    def _queen_rows(self, ledger: str, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Mask]:
        """Another's question or miss stays, with its verdict but without the subject's words."""
        rows, (who, words) = batch.to_pylist(), _QUOTES[ledger]
        gone, quoted = np.zeros(len(rows), np.bool_), self.traces.quoted
        for at, row in enumerate(rows):
            is_veto = row["kind"] in ("veto", "regret")
            key = QueenKey(row["node"], row["session"], row["id"], is_veto)
            # A row that names the subject goes anyway.
            gone[at] = key in self.traces.asked and row["engineer"] not in self.placeholders
            if key in quoted and row.get("line") != "raised":
                if ledger == "events_answers" and row[words] is not None:
                    row["verdict"] = quoted[key]
                if self.eraser.is_subject(row[who], "engineer"):
                    row[who] = self.placeholders[row[who]]
                row[words] = None
            elif ledger == "queen_lines":
                row[words] = without_fragments(row[words], self.placeholders)
        return pa.RecordBatch.from_pylist(rows, batch.schema), gone

    def _without_own_reasons(self, progress: pa.RecordBatch) -> pa.RecordBatch:
        """A reason may quote its record, so it stays only where another's row has it too."""

        def erased(outcome: str, reason: str | None) -> str | None:
            if reason is None or reason in self._others_reasons or outcome == "warning":
                return reason
            return ERASED if outcome == "dead_letters" else _QUOTED_TAG.sub("`…`", reason)

        if not any(map(self.eraser.has_met, self.subjects)) and ERASED not in self._others_reasons:
            return progress
        reasons = map(erased, progress["outcome"].to_pylist(), progress["reason"].to_pylist())
        return with_column(progress, "reason", pa.array(reasons, progress["reason"].type))


def _beliefs(updates: pa.RecordBatch) -> set[tuple[str, str]]:
    keys = pl.DataFrame(updates.select(["agent", "place"]))
    return set(keys.unique().iter_rows())


def _differs(before: pa.RecordBatch, after: pa.RecordBatch) -> Mask:
    differs = np.zeros(len(before), np.bool_)
    for old, new in zip(before.columns, after.columns, strict=True):
        if not pa.types.is_floating(old.type) and not old.equals(new):
            differs |= pl.Series(old).ne_missing(pl.Series(new)).to_numpy()
    return differs
