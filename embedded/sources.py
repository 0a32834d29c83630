"""From what a domain's source returns to the fields of vitals."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from beliefwax.analytics.results.vitals import Budgets
from beliefwax.schemas.vitals import CUMULATIVE

Source = Callable[[], Any]
Fields = dict[str, Any]


def read(domain: str, source: Source, nominal: Budgets) -> list[Fields]:
    """Never none: that a source has no news is news too."""
    found = source()
    if inspect.iscoroutine(found):
        found = asyncio.run(found)
    match domain:
        case _ if found is None and domain in CUMULATIVE:
            news = []
        case "RESOURCE":
            return [{"type": "resources", "budgets": found, "nominal": nominal}]
        case "COMPETENCE":
            outcomes = found.items() if isinstance(found, Mapping) else found
            news = [{"type": "outcome", "capability": c, "outcome": o} for c, o in outcomes]
        case "ARCHITECTURE":
            news = [{**fields, "type": "heartbeat", "module": m} for m, fields in found.items()]
        case "HISTORY":
            entries = [found] if isinstance(found, str | Mapping) else found
            news = [{"type": "history", "entry": entry} for entry in entries]
        case "SOCIAL":
            news = [{"type": "trust", "peer": p, "trust": trust} for p, trust in found.items()]
        case _:
            return [{"type": "refresh", "domain": domain, "value": found}]
    return news or [{"type": "refresh", "domain": domain}]
