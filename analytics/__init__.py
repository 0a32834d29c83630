"""Named results, computed from the ledgers with Polars."""

from beliefwax.analytics.store import Store
from beliefwax.schemas.errors import BeliefwaxError

__all__ = ["BeliefwaxError", "Store"]
