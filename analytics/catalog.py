"""Every named result, in one list."""

from beliefwax.analytics import memory, places, quality, queen, scenes, vitals
from beliefwax.analytics.ledgers import Ledgers, Reduction
from beliefwax.analytics.query import Result

_EVERY = (
    *places.RESULTS,
    *queen.RESULTS,
    *scenes.RESULTS,
    *memory.RESULTS,
    *vitals.RESULTS,
    *quality.RESULTS,
)

RESULTS: dict[str, Result] = {result.name: result for result in _EVERY}


def reductions(ledgers: Ledgers) -> list[Reduction]:
    """What queries for the present read in place of history."""
    return [
        places.latest_beliefs(ledgers),
        queen.DAILY_LINES,
        scenes.SCENES,
        memory.latest_items(ledgers),
        memory.EVIDENCE,
        *vitals.reductions(ledgers),
        quality.PROGRESS,
    ]
