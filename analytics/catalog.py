"""Every named result, in one list."""

from collections.abc import Iterator, Sequence

import polars as pl

from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.pruned import heeding_the_cut
from beliefwax.analytics.query import Result, unknown
from beliefwax.analytics.results import (
    memory,
    places,
    quality,
    queen,
    recall,
    scene_rows,
    scenes,
    shares,
    shifts,
    tools,
    track_record,
    vitals,
    whereabouts,
)
from beliefwax.schemas.vitals import DOMAINS
from beliefwax.schemas.wording import counted

_EVERY = (
    *places.RESULTS,
    *track_record.RESULTS,
    *shares.RESULTS,
    *shifts.RESULTS,
    *queen.RESULTS,
    *tools.RESULTS,
    *scenes.RESULTS,
    *whereabouts.RESULTS,
    *memory.RESULTS,
    *recall.RESULTS,
    *vitals.RESULTS,
    *quality.RESULTS,
)

RESULTS: dict[str, Result] = {result.name: heeding_the_cut(result) for result in _EVERY}

JSON_COLUMNS = {
    "memories": ("attributes",),
    "freshness": ("value",),
    "self": tuple(domain.lower() for domain in DOMAINS.values()),
}
"""Free-form values, which a frame holds as JSON text and JSON Lines can hold as they are."""


def json_columns(result: str, columns: list[str]) -> Sequence[str]:
    """Those, and the columns of the domains that a store's rules add."""
    return vitals.value_columns(columns) if result == "self" else JSON_COLUMNS.get(result, ())


def named(name: str) -> Result:
    """In any case, and with `_` for `-`."""
    if (result := RESULTS.get(name.lower().replace("_", "-"))) is None:
        raise unknown("result", name, RESULTS)
    return result


def caveats(answer: pl.DataFrame) -> Iterator[str]:
    """What a reader should know about these rows."""
    if "merge_unknown" in answer and (vetoes := answer["merge_unknown"].sum()):
        yield (
            f"{counted(int(vetoes), 'veto', 'vetoes')} could not be judged: nothing says whether "
            "the work had merged. Send `merges`, or set `merged` on each veto."
        )


def aggregates(ledgers: Ledgers) -> list[Aggregate]:
    """What queries for the present read in place of history."""
    return [
        places.latest_beliefs(ledgers),
        track_record.pull_sums(ledgers),
        queen.DAILY_LINES,
        scene_rows.SCENES,
        memory.latest_items(ledgers),
        memory.EVIDENCE,
        *vitals.aggregates(ledgers),
        quality.PROGRESS,
    ]
