"""All five models, through the steps of the flow but with none of its machinery."""

import warnings
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.store import Store
from beliefwax.connectors.store.checkpoint import last_checkpoint
from beliefwax.connectors.store.folder import FORMAT, Manifest, StoreFolder
from beliefwax.connectors.store.sink import progress_rows
from beliefwax.embedded.ledgers import HeldRows, MemoryLedgers
from beliefwax.operators.catalog import build_models
from beliefwax.operators.runtime.decode import DecodeStep
from beliefwax.operators.runtime.forgetting import FORGOTTEN, forget_step
from beliefwax.operators.runtime.outflow import to_arrow
from beliefwax.operators.runtime.routing import route_step
from beliefwax.operators.runtime.shard import SHARDS, Saved, Shard
from beliefwax.schemas.catalog import STREAMS, ledgers
from beliefwax.schemas.decoding.tables import TableRows
from beliefwax.schemas.errors import BeliefwaxError, InvalidEvent
from beliefwax.schemas.frames.converting import is_table, pieces
from beliefwax.schemas.ledgers import DEAD_LETTERS, PROGRESS
from beliefwax.schemas.messages import Counters, Origin, Records, Rows
from beliefwax.schemas.python_values import id_text, plain_value, several, to_json
from beliefwax.schemas.rules import Rules, RulesGiven, load_rules, rules_from, rules_table
from beliefwax.schemas.tables import arrow_rows, arrow_schema, with_schema

_SOURCE = "embedded"


class Outcome(NamedTuple):
    outcome: str
    """`applied`, `ignored`, `duplicate` or `refused`."""
    reason: str | None = None


class Models:
    """The flow's own model code. For the same events and rules, its results equal a run's.

    It holds its ledgers in memory, so it grows with its history. It is for one thread at a time.
    """

    def __init__(self, rules: RulesGiven = None) -> None:
        """`rules` names a rules file, or is a dict of the same shape."""
        table = rules_table(load_rules(rules))
        self._start(Manifest(FORMAT, _SOURCE, 0, SHARDS, 0, [], table), {}, HeldRows())

    @classmethod
    def from_store(
        cls, path: Path | str | Store, *, state_dir: Path | str | None = None
    ) -> "Models":
        """A copy of a store at its last checkpoint, under its rules. The store never changes."""
        folder = path._folder if isinstance(path, Store) else StoreFolder(Path(path))
        return copy_store(folder, Path(state_dir or folder.state), cls)

    def __getstate__(self) -> tuple[Any, ...]:
        saved = {key: [shard.save()] for key, shard in self._shards.items()}
        return self._manifest, saved, self._held, self._read, self._warned

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._start(*state[:3])
        self._read, self._warned = state[3:]

    def apply(self, stream: str, events: Any) -> list[Outcome]:
        """Apply events in order, and give each one's outcome. An invalid one is `refused`.

        `events` is a dict or a typed event, several of them, or a table: a Polars, pandas or
        Arrow frame, NumPy's structured array, or a dict of arrays.
        """
        if stream not in STREAMS:
            raise BeliefwaxError(f"`{stream}` is not a stream; use {', '.join(STREAMS)}")
        first, polled, counters = self._read + 1, self._polled(stream, events), Counters()
        self._read += len(polled)
        counters.read(Origin(stream, _SOURCE), len(polled), self._read, 0)
        outcomes: dict[int, Outcome] = {}
        for item in to_arrow(self._through_the_models(polled)):
            if isinstance(item, Rows):
                outcomes |= _outcomes_in(item)
                if self._keeps_events or not item.ledger.startswith("events_"):
                    self._held.add(item.ledger, item.batch)
            else:
                counters.add(item)
        self._held.add(
            PROGRESS.name, arrow_rows(PROGRESS, progress_rows(counters, self._manifest.runs + 1))
        )
        self._warn(counters)
        return [
            outcomes.get(offset, Outcome("ignored", FORGOTTEN))
            for offset in range(first, self._read + 1)
        ]

    def query(self, name: str, **options: Any) -> pl.DataFrame:
        """As `Store.query`."""
        return self._results.query(name, **_plain(options))

    def explain(self, agent: object, place: object, **options: Any) -> pl.DataFrame:
        """As `Store.explain`."""
        return self._results.explain(id_text(agent), id_text(place), **_plain(options))

    def ledger(self, name: str) -> pl.DataFrame:
        """As `Store.ledger`."""
        return self._results.ledger(name)

    def _start(
        self, manifest: Manifest, saved: dict[tuple[str, int], list[Saved]], held: HeldRows
    ) -> None:
        rules = manifest.pinned_rules()
        self._manifest, self._held, self._keeps_events = manifest, held, rules.events.keep
        self._rules = rules_from({"events": {"keep": True}}, base=rules)  # they hold the outcomes
        self._models, self._decode = build_models(rules), DecodeStep()
        self._shards = {key: self._shard(key[0], own) for key, own in saved.items()}
        self._erasers = manifest.eraser(), manifest.eraser(manifest.replayed_subjects)
        self._results = _Results(manifest, held)
        self._read, self._warned = 0, set[str]()

    def _shard(self, model: str, saved: Iterable[Saved] = ()) -> Shard[Any]:
        return Shard(self._models[model], self._manifest.shards, self._rules, saved)

    def _polled(self, stream: str, events: Any) -> Records | TableRows:
        if is_table(events):
            table = next(pieces(events, stream, whole=True), pa.record_batch({}))
            offsets = np.arange(len(table)) + self._read + 1
            return TableRows(
                stream,
                _SOURCE,
                table,
                offsets,
                lambda at: to_json(table[at : at + 1].to_pylist()[0]),
            )
        values, refused = [], {}
        for index, event in enumerate(several(events)):
            try:
                values.append(to_json(event))
            except InvalidEvent as refusal:
                values.append(repr(event).encode())
                refused[index] = str(refusal)
        return Records(
            stream, _SOURCE, values, np.arange(len(values)) + self._read + 1, refused=refused
        )

    def _through_the_models(self, polled: Records | TableRows) -> Iterator[Any]:
        decoded = list(self._decode([polled] if len(polled) else []))
        wanted = list(forget_step(*self._erasers, decoded))
        for model, _, item in route_step(
            self._models, self._manifest.shards, wanted, self._erasers[0]
        ):
            if model is None:
                yield item
            else:
                if (model, item[0]) not in self._shards:
                    self._shards[model, item[0]] = self._shard(model)
                yield from self._shards[model, item[0]].take([item])

    def _warn(self, counters: Counters) -> None:
        for _, outcome, reason in counters.counts:
            is_news = reason is not None and reason not in self._warned
            if reason and is_news and (outcome == "warning" or reason.startswith("no rule")):
                self._warned.add(reason)
                warnings.warn(reason, stacklevel=3)


class _Results(Store):
    def __init__(self, manifest: Manifest, held: HeldRows) -> None:
        super().__init__()
        self._held_manifest, self._held = manifest, held

    def _manifest(self) -> Manifest:
        return self._held_manifest

    def _ledgers(self, manifest: Manifest, rules: Rules) -> Ledgers:
        return MemoryLedgers(self._held, manifest, rules)


def results_of(models: Models) -> Store:
    """For beliefwax's own code, which opens the ledgers."""
    return models._results


def copy_store(
    folder: StoreFolder, state: Path, kind: type[Models] = Models, only: Container[str] = ()
) -> Models:
    """`only` names the models and ledgers to copy, if not all. The others start empty."""
    models, held = kind.__new__(kind), HeldRows()
    with last_checkpoint(folder, state) as checkpoint:
        for name, ledger in ledgers(checkpoint.manifest.pinned_rules()).items():
            if only and name not in only:
                continue
            for group in (group for file in checkpoint.ledgers[name] for group in file.groups()):
                for batch in with_schema(group, arrow_schema(ledger)).to_batches():
                    held.add(name, batch)
            if summary := list(checkpoint.summary(name)):
                held.summaries[name] = pl.DataFrame(pa.concat_tables(summary))
        shards = (shard for shard in checkpoint.committed.shards if not only or shard[0] in only)
        saved = {shard: checkpoint.saved(shard) for shard in shards}
    models._start(checkpoint.manifest, saved, held)
    return models


def _plain(options: dict[str, Any]) -> dict[str, Any]:
    return {n: plain_value(it) if isinstance(it, np.generic) else it for n, it in options.items()}


def _outcomes_in(rows: Rows) -> dict[int, Outcome]:
    if rows.ledger == DEAD_LETTERS.name:
        letters = rows.batch.select(["offset", "reason"]).to_pydict().values()
        return {offset: Outcome("refused", why) for offset, why in zip(*letters, strict=True)}
    if rows.ledger.startswith("events_"):
        events = zip(
            *rows.batch.select(["offset", "ended", "why_ignored"]).to_pydict().values(), strict=True
        )
        return {offset: Outcome(ended, why) for offset, ended, why in events if ended != "refused"}
    return {}
