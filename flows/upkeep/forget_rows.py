"""One erasure of subjects from ledgers' files, and what it has done so far."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.connectors.store.staging import parquet_writer
from beliefwax.connectors.store.transaction import Transaction
from beliefwax.operators.forgetting import Traces
from beliefwax.operators.models.memory_ids import text_id
from beliefwax.schemas.forgetting.eraser import Eraser, Mask
from beliefwax.schemas.forgetting.subjects import Kind, Subject, subject_of
from beliefwax.schemas.memory import plain_text
from beliefwax.schemas.queen import VERDICT_OF_LINE

Named = Sequence[tuple[Kind, str]]

_BATCH_ROWS = 65_536
_QUOTES = {
    "queen_lines": ("engineer", "text"),
    "events_answers": ("answered_by", "answer"),
    "events_vetoes": ("engineer", "correction"),
}
"""The columns that say who spoke, and what."""


class Erasure:
    def __init__(self, ledgers: Ledgers, named: Named, salt: str) -> None:
        self._declared = ledgers.declared
        engineers = [name for kind, name in named if kind == "engineer"]
        self.named = [*named, *(("session", name) for name in _sessions_of(ledgers, engineers))]
        self.names = [name for _, name in self.named]
        self.subjects = [_subject(ledgers, salt, *each) for each in self.named]
        self._placeholders = {
            name: each.placeholder for name, each in zip(self.names, self.subjects, strict=True)
        }
        self.eraser = Eraser(salt, self.subjects, ledgers.rules.places.tags)
        self.traces = Traces(quoted=_quoted(ledgers, engineers))
        self._emptied = (
            _records_about(ledgers, self.eraser)
            if any(kind == "entity" for kind, _ in named)
            else set()
        )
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

    def file(self, ledger: str, path: Path, changes: Transaction | None) -> int:
        """Gives the count of rows that go. A file with nothing to erase is left as it is."""
        dropped, changed = self.dropped[ledger], self.changed[ledger]
        with pq.ParquetFile(path) as old:
            batches = self.batches(ledger, old.iter_batches(_BATCH_ROWS, use_threads=False))
            if changes is None:
                sum(map(len, batches))
                return self.dropped[ledger] - dropped
            with parquet_writer(
                changes.replace(path), self._declared[ledger], old.schema_arrow
            ) as new:
                for batch in filter(len, batches):
                    new.write_batch(batch)
        if (dropped, changed) == (self.dropped[ledger], self.changed[ledger]):
            changes.keep(path)
        return self.dropped[ledger] - dropped

    def batches(self, ledger: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            kept, gone = self.eraser.others(self._unquoted(ledger, batch))
            if ledger == "memory_changes" and self._emptied:
                gone |= _among(batch, ("agent", "id"), self._emptied)
                kept = batch.filter(~gone)
            before, after = batch.filter(~gone), self.eraser.mentions.rows(kept, note_spared=True)
            is_changed = _differs(before, after)
            self.dropped[ledger] += int(gone.sum())
            self.changed[ledger] += int(is_changed.sum())
            if ledger == "belief_updates":
                self.traces.beliefs |= _beliefs(batch.filter(gone))
                self.renamed_beliefs |= _beliefs(before.filter(is_changed)) - _beliefs(
                    after.filter(is_changed)
                )
            yield after

    def _unquoted(self, ledger: str, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Another's question or miss stays, with its verdict but without the subject's words."""
        quoted = self.traces.quoted
        if (
            ledger not in _QUOTES
            or not (is_quote := _among(batch, ("session", "id"), quoted)).any()
        ):
            return batch
        if ledger == "queen_lines":
            is_quote &= pc.not_equal(batch["line"], "raised").to_numpy(zero_copy_only=False)
        rows, (who, words) = batch.to_pylist(), _QUOTES[ledger]
        for row in compress(rows, is_quote):
            if ledger == "events_answers" and row[words] is not None:
                row["verdict"] = quoted[row["session"], row["id"]]
            row |= {who: self._placeholders.get(row[who], row[who]), words: None}
        return pa.RecordBatch.from_pylist(rows, batch.schema)

    def elsewhere(self) -> "Erasure":
        """The same erasure, for a copy of the rows, which must not be counted twice."""
        other = copy(self)
        other.dropped, other.changed = Counter(), Counter()
        return other


def _subject(ledgers: Ledgers, salt: str, kind: Kind, name: str) -> Subject:
    if kind != "entity":
        return subject_of(salt, kind, name)
    models = _distinct(ledgers.scan("memory_changes").drop_nulls("entity"), "entity", "model_id")
    ids = {model for entity, model in models if plain_text(entity) == plain_text(name)}
    return subject_of(
        salt, kind, name.strip(), [plain_text(name), text_id("model", name), *sorted(ids)]
    )


def _sessions_of(ledgers: Ledgers, engineers: list[str]) -> list[str]:
    """Those that were imported from the engineers' own logs."""
    if not engineers:
        return []
    calls = ledgers.scan("events_episodes").filter(
        pl.col("details").str.contains('"engineer":', literal=True),
        pl.col("details").str.json_path_match("$.engineer").is_in(engineers),
        pl.col("details").str.json_path_match("$.session") == pl.col("owner_agent_id"),
    )
    return sorted(session for (session,) in _distinct(calls, "owner_agent_id"))


def _quoted(ledgers: Ledgers, engineers: list[str]) -> dict[tuple[str, str], str | None]:
    if not engineers:
        return {}
    lines, is_subject = ledgers.scan("queen_lines"), pl.col("engineer").is_in(engineers)
    of_others = lines.filter(pl.col("line") == "raised", ~is_subject.fill_null(False))
    answered = lines.filter(is_subject, sign=1).join(
        of_others, on=("node", "session", "id"), how="semi"
    )
    is_owner = pl.col("owner").is_in(engineers).fill_null(False)
    vetoed = ledgers.scan("events_vetoes").filter(is_subject, ~is_owner)
    verdicts = answered.sort("seq").select("session", "id", "line", "verdict").collect().iter_rows()
    return dict.fromkeys(_distinct(vetoed, "session", "id")) | {
        (session, about): verdict or VERDICT_OF_LINE.get(line)
        for session, about, line, verdict in verdicts
    }


def _records_about(ledgers: Ledgers, eraser: Eraser) -> set[tuple[str, str]]:
    """The agent and id of each record that changed a forgotten entity, and no other."""
    changes = ledgers.scan("memory_changes").drop_nulls("model_id")
    models = [
        model for (model,) in _distinct(changes, "model_id") if eraser.is_subject(model, "entity")
    ]
    records = changes.group_by("agent", "id").agg(is_own=pl.col("model_id").is_in(models).all())
    return _distinct(records.filter("is_own"), "agent", "id")


def _distinct(rows: pl.LazyFrame, *columns: str) -> set[Any]:
    return set(rows.select(columns).unique().collect(engine="streaming").iter_rows())


def _among(
    batch: pa.RecordBatch, columns: Sequence[str], wanted: Collection[tuple[str, str]]
) -> Mask:
    if not wanted:
        return np.zeros(len(batch), np.bool_)
    keys = zip(*(batch[name].to_pylist() for name in columns), strict=True)
    return np.fromiter(map(wanted.__contains__, keys), np.bool_)


def _beliefs(updates: pa.RecordBatch) -> set[tuple[str, str]]:
    return _distinct(pl.DataFrame(updates.select(["agent", "place"])).lazy(), "agent", "place")


def _differs(before: pa.RecordBatch, after: pa.RecordBatch) -> Mask:
    differs = np.zeros(len(before), np.bool_)
    for old, new in zip(before.columns, after.columns, strict=True):
        if not pa.types.is_floating(old.type) and not old.equals(new):
            differs |= pl.Series(old).ne_missing(pl.Series(new)).to_numpy()
    return differs
