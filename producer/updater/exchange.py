"""What the updater reads: one turn between a user and an agent."""

import re
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from xxhash import xxh3_128_hexdigest

from beliefwax.schemas.decoding.records import Decoder
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Event, doc
from beliefwax.schemas.fields import Name


class Exchange(Event, kw_only=True, rename="camel"):
    """One turn between a user and an agent. Its `id`, `agent` and time go into its deltas."""

    stream: ClassVar[str] = "exchanges"

    id: Annotated[Name | None, doc("With the agent, its identity; by default, a hash.")] = None
    agent: Annotated[Name, doc("The agent whose memory it changes.")]
    prompt: Annotated[str, doc("What the user said.")]
    response: Annotated[str, doc("What the agent answered.")]
    tool_actions: Annotated[Any, doc("The tools that it called, as any JSON.")] = None
    memory_action: Annotated[
        Literal["model_create", "model_update", "session_only"] | None,
        doc("`session_only` changes no model. When absent, the updater decides."),
    ] = None
    memory_targets: Annotated[
        Any, doc("The entities that it is about: names, or objects with `name` and `type`.")
    ] = None
    failure: Annotated[
        str | None, doc("Why it was not distilled before. With this, it is tried again.")
    ] = None

    def key(self) -> str:
        return self.agent

    def target_names(self) -> list[str]:
        given = self.memory_targets
        names = (
            each.get("name") or each.get("entity") if isinstance(each, dict) else each
            for each in (given if isinstance(given, list) else [given])
        )
        return [name for name in names if isinstance(name, str)]


_decoder = Decoder(Exchange)
_FIELDS = {name.lower(): name for name in Exchange.__struct_encode_fields__}


def read_exchange(record: bytes, agent: str | None = None) -> Exchange:
    """With an `id`, which is the same whenever the record is read. Raises `InvalidEvent`.

    `agent` is for a record that names none.
    """
    exchange = _decoder.one(_respelt(record, {} if agent is None else {"agent": agent}))
    if isinstance(targets := exchange.memory_targets, str) and targets.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):  # a CSV's cell holds JSON as text
            exchange.memory_targets = msgspec.json.decode(targets)
    if not (exchange.prompt.strip() or exchange.response.strip() or exchange.tool_actions):
        raise InvalidEvent("prompt: empty, as is the response, so there is nothing to distill")
    if exchange.id is None:
        content = msgspec.structs.replace(exchange, failure=None)
        exchange.id = "exchange-" + xxh3_128_hexdigest(msgspec.json.encode(content, order="sorted"))
    return exchange


def _respelt(record: bytes, defaults: dict[str, Any]) -> bytes:
    """Or `tool_actions` would be passed over as unknown. A bad record is left to the decoder."""
    try:
        given = msgspec.json.decode(record, type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        return record
    spelt = {_FIELDS.get(re.sub("[ _-]", "", name).lower(), ""): it for name, it in given.items()}
    spelt.pop("", None)
    exact = {name: given[name] for name in spelt if name in given}
    return msgspec.json.encode(defaults | spelt | exact)
