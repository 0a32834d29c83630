"""Every named result, in one list."""

from beliefwax.analytics import places, quality, queen
from beliefwax.analytics.query import Result

_EVERY = (
    *places.RESULTS,
    *queen.RESULTS,
    *quality.RESULTS,
)

RESULTS: dict[str, Result] = {result.name: result for result in _EVERY}
