"""The updater: a language model reads an exchange, and proposes the deltas for an agent's memory.

It only makes events. Its caller hands it the existing models, and sends what comes back.
"""

from collections.abc import Mapping
from typing import Any

from beliefwax.producer.updater.endpoint import Endpoint, EndpointError
from beliefwax.producer.updater.exchange import Exchange, read_exchange
from beliefwax.producer.updater.replies import NotDistilled, propose
from beliefwax.schemas.endpoint_defaults import RETRIES, TIMEOUT
from beliefwax.schemas.memory import Delta
from beliefwax.schemas.python_values import to_json

__all__ = ["EndpointError", "Exchange", "NotDistilled", "distill"]


def distill(
    exchange: Exchange | Mapping[str, Any],
    existing: Any = None,
    *,
    model: str,
    base_url: str | None = None,
    timeout: float = TIMEOUT,
    retries: int = RETRIES,
    max_tokens: int | None = None,
) -> Delta:
    """Ask an OpenAI-compatible endpoint what an exchange changes. Nothing is stored.

    `existing` is the agent's rows of the result `memories`, as a frame or as dicts; by default,
    the exchange's own `existingModel`. The key is read from `OPENAI_API_KEY`, and `base_url`
    defaults to `OPENAI_BASE_URL`.

    Raises `InvalidEvent` for the exchange, `NotDistilled` if the second reply does not fit either,
    and `EndpointError` if no reply comes.
    """
    if existing is None and isinstance(exchange, Mapping):
        existing = exchange.get("existingModel")
    with Endpoint(model, base_url, timeout, retries, max_tokens) as endpoint:
        return propose(endpoint, read_exchange(to_json(exchange)), existing)
