"""What came of posted records, read from the published ledgers like any other answer."""

from collections.abc import Iterable, Sequence

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.connectors.posted import SOURCE
from beliefwax.connectors.store.folder import Mark
from beliefwax.connectors.store.post_log import Entry
from beliefwax.operators.runtime.forgetting import FORGOTTEN
from beliefwax.schemas.catalog import LEDGER_OF, MODEL_OF
from beliefwax.schemas.ledgers import DEAD_LETTERS
from beliefwax.service.intake.receipts import MOST_BELIEFS, Outcome, Receipt

Marks = dict[str, Mark]
"""By ledger, where it ended before a post was made."""

_BELIEFS = LEDGER_OF["places"]


def marks_for(view: Ledgers, streams: Iterable[str]) -> Marks:
    ledgers = {ledger for stream in streams for ledger in _columns(view, stream)}
    return {ledger: view.mark(ledger) for ledger in ledgers}


def receipts_for(view: Ledgers, marks: Marks, entries: Sequence[Entry]) -> list[Receipt]:
    """For published entries of one stream, in order. One read serves them all."""
    stream = entries[0].post.stream
    is_theirs = pl.col("offset").is_between(entries[0].first, entries[-1].last)
    rows = {
        ledger: view.since(ledger, marks[ledger])
        .filter(is_theirs, source=SOURCE)
        .select("offset", *columns)
        .collect(engine="in-memory")
        for ledger, columns in _columns(view, stream).items()
    }
    ended = _endings(view, stream, rows)
    if not view.rules.events.keep:
        otherwise: tuple[str, ...] = ("unchanged",)
    else:  # only these are dropped before they are kept
        otherwise = "ignored", FORGOTTEN
    receipts = []
    for entry in entries:
        records = [
            Outcome(index, *ended.get(entry.first + index, otherwise))
            for index in range(entry.post.size)
        ]
        refused = [record for record in records if record.outcome == "refused"]
        receipts.append(receipt := Receipt(len(records) - len(refused), refused, True, records))
        if _BELIEFS in rows:
            beliefs = _changed(rows[_BELIEFS], entry)
            receipt.beliefs = beliefs.head(MOST_BELIEFS).to_dicts()
            receipt.beliefs_left_out = beliefs.height - len(receipt.beliefs)
    return receipts


def _columns(view: Ledgers, stream: str) -> dict[str, tuple[str, ...]]:
    """The ledgers that tell of a stream's records, and what is read of each."""
    columns: dict[str, tuple[str, ...]] = {DEAD_LETTERS.name: ("reason",)}
    if view.rules.events.keep:
        columns[f"events_{stream}"] = ("ended", "why_ignored")
    else:
        columns[LEDGER_OF[MODEL_OF[stream]]] = ()
    if stream == "episodes":
        columns[_BELIEFS] = ("agent", "place", *view.rules.places.dimensions, "episodes")
    return columns


def _endings(
    view: Ledgers, stream: str, rows: dict[str, pl.DataFrame]
) -> dict[int, tuple[str, str | None]]:
    """By offset, the outcome and its reason."""
    if view.rules.events.keep:
        ended = {at: (how, why) for at, how, why in rows[f"events_{stream}"].iter_rows()}
    else:
        ended = dict.fromkeys(rows[LEDGER_OF[MODEL_OF[stream]]]["offset"], ("applied", None))
    return ended | {at: ("refused", why) for at, why in rows[DEAD_LETTERS.name].iter_rows()}


def _changed(updates: pl.DataFrame, entry: Entry) -> pl.DataFrame:
    own = updates.filter(pl.col("offset").is_between(entry.first, entry.last))
    if own.height > 1:
        own = own.sort("offset").unique(["agent", "place"], keep="last", maintain_order=True)
    return own.drop("offset")
