"""The step that `prune` and `--keep` share: old rows are summarised, for the next generation."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.pruned import summaries, windows
from beliefwax.analytics.summary import Summary
from beliefwax.connectors.store.checkpoint import whole_file
from beliefwax.connectors.store.durable import replacing
from beliefwax.connectors.store.folder import Manifest
from beliefwax.schemas.events import as_instant, as_time
from beliefwax.schemas.ledgers import Ledger
from beliefwax.schemas.wording import iso_time

OldRows = Callable[[], Iterator[pl.DataFrame]]
"""Reads the rows that go from one ledger, about in their order. It may be called several times."""

_ROWS_AT_ONCE = 100_000
_KEYS_AT_ONCE = 120_000
_TEXT = {pa.large_string(): pa.string(), pa.large_list(pa.large_string()): pa.list_(pa.string())}


def clock_of(ledger: Ledger) -> str | None:
    """The column that dates a row. `seen_time` never falls, so a key loses only its first rows."""
    names = [column.name for column in ledger.columns]
    return next((name for name in ("seen_time", "time") if name in names), None)


def next_generation(
    view: Ledgers, before: datetime, counts: Mapping[str, int], old: Mapping[str, OldRows]
) -> Manifest:
    """Write the new summaries. They are no part of the store until this manifest is saved."""
    manifest, was = view.manifest, view.manifest.pruned
    if not any(counts.values()):
        return replace(manifest, pruned=replace(was, generation=was.generation + 1))
    cut = max(as_instant(before), was.before or as_instant(before))
    names, generation = dict(was.summaries), was.generation + 1
    for ledger, summary in summaries(view, as_time(cut)).items():
        if counts.get(ledger):
            names[ledger] = f"{ledger}-{generation:06}.parquet"
            earlier = was.summaries.get(ledger)
            saved = view.folder.pruned / earlier if earlier else None
            parts = _parts(summary, saved, old[ledger], counts[ledger])
            _write(view.folder.pruned / names[ledger], parts)
    sizes = windows(view.rules) if counts.get("vital_updates") else was.windows
    pruned = replace(
        was,
        generation=generation,
        before=cut,
        rows=dict(Counter(was.rows) + Counter(counts)),
        summaries=names,
        windows={rule: min(size, was.windows.get(rule, size)) for rule, size in sizes.items()},
    )
    left_out = manifest.events_left_out
    if any(name.startswith("events_") or name == "dead_letters" for name in pruned.rows):
        left_out = f"those from before {iso_time(as_time(cut))} were pruned"
    return replace(manifest, pruned=pruned, events_left_out=left_out)


def _parts(summary: Summary, saved: Path | None, old: OldRows, rows: int) -> Iterator[pl.DataFrame]:
    """Some keys at a time, so that memory does not grow with them. Each part reads all rows."""

    def earlier() -> Iterator[pl.DataFrame]:
        return map(pl.DataFrame, whole_file(saved).batches() if saved else ())

    key = pl.struct(summary.key).hash() if summary.key else pl.lit(0)
    keys = whole_file(saved).rows if saved else 0
    if summary.key and keys + rows > _KEYS_AT_ONCE:
        keys = max(keys, _distinct(key, old()))
    parts = keys // _KEYS_AT_ONCE + 1 if summary.key else 1
    for part in range(parts):
        is_own = key % parts == part
        held = [frame.filter(is_own) for frame in earlier()]
        waiting = 0
        for frame in old():
            held.append(summary.start(frame.lazy().filter(is_own)).collect())
            if (waiting := waiting + len(held[-1])) >= _ROWS_AT_ONCE:
                held, waiting = [_reduced(summary, held)], 0
        yield summary.finish(_reduced(summary, held).lazy()).collect()


def _reduced(summary: Summary, frames: list[pl.DataFrame]) -> pl.DataFrame:
    return summary.reduce(pl.concat(frames, how="diagonal", rechunk=False).lazy()).collect()


def _distinct(key: pl.Expr, frames: Iterator[pl.DataFrame]) -> int:
    """About how many, from a sample of the hashes."""
    one_in, seen = 256, set[int]()
    for frame in frames:
        hashes = frame.select(key).to_series()
        seen.update(hashes.filter(hashes % one_in == 0).unique())
    return len(seen) * one_in


def _write(path: Path, parts: Iterator[pl.DataFrame]) -> None:
    first = next(parts).to_arrow()
    schema = pa.schema((field.name, _TEXT.get(field.type, field.type)) for field in first.schema)
    with (
        replacing(path) as scratch,
        pq.ParquetWriter(scratch, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        writer.write_table(first.cast(schema))
        del first
        for part in parts:
            writer.write_table(part.select(schema.names).to_arrow().cast(schema))
