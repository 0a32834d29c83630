"""Every named result, in one list."""

from collections.abc import Sequence

from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.pruned import heeding_the_cut
from beliefwax.analytics.query import Result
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
