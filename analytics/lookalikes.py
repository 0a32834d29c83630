"""Agents and places that look alike across a whole store. A worker sees only its own run's."""

import polars as pl
import pyarrow as pa

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.results.places import latest_beliefs
from beliefwax.analytics.results.quality import PROGRESS
from beliefwax.schemas.decoding.lookalikes import Lookalikes


def lookalike_ids(ledgers: Ledgers) -> list[str]:
    """Those that no run has warned of."""
    beliefs, lookalikes = ledgers.present(latest_beliefs(ledgers)), Lookalikes()
    warnings = []
    for column, field in (("agent", "owner_agent_id"), ("place", "location_id")):
        ids = beliefs.select(pl.col(column).unique().sort())
        batch = pa.record_batch({field: ids.collect()[column].to_arrow().cast(pa.string())})
        warnings += lookalikes.check(batch)
    said = ledgers.present(PROGRESS).filter(outcome="warning").collect()["reason"].to_list()
    known = set(map(_ids_in, said))
    return [warning for warning in warnings if _ids_in(warning) not in known]


def _ids_in(warning: str) -> frozenset[str]:
    return frozenset(warning.split("`")[1:4:2])
