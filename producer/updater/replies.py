"""From the model's reply to a record that the flow will take, with one second chance."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from beliefwax.producer.updater.endpoint import Endpoint, Rejected, Reply
from beliefwax.producer.updater.exchange import Exchange
from beliefwax.producer.updater.prompt import Model, correction, first_messages, models_of
from beliefwax.schemas.decoding.records import Decoder
from beliefwax.schemas.errors import BeliefwaxError, InvalidEvent
from beliefwax.schemas.memory import Delta, plain_text

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_REPLY_SHOWN = 4000  # characters, lest the second request be too long

_decoder = Decoder(Delta)


class NotDistilled(BeliefwaxError):
    """Neither reply fitted, or the endpoint rejected this exchange. The message is the reason."""


def propose(endpoint: Endpoint, exchange: Exchange, existing: Any) -> Delta:
    """`exchange` is from `read_exchange`. Raises `NotDistilled` or `EndpointError`."""
    models = models_of(exchange.agent, existing)
    messages = first_messages(exchange, models)
    try:
        reply = endpoint.ask(messages)
        try:
            return _record(reply, exchange, models)
        except InvalidEvent as unfit:
            # Shown a reply that ran on, a small model writes it again.
            shown = "(too long)" if reply.is_cut_short else reply.text[:_REPLY_SHOWN]
            messages += correction(shown, str(unfit))
        return _record(endpoint.ask(messages), exchange, models)
    except InvalidEvent as unfit:
        raise NotDistilled(f"neither reply fitted; the second: {unfit}") from None
    except Rejected as rejection:
        raise NotDistilled(str(rejection)) from None


def _record(reply: Reply, exchange: Exchange, models: list[Model]) -> Delta:
    """Raises `InvalidEvent`, with a reason that the model can act on."""
    fenced = _FENCED.fullmatch(reply.text)
    try:
        proposed = msgspec.json.decode(fenced[1] if fenced else reply.text, type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        if reply.is_cut_short:
            raise InvalidEvent("it was cut off at the limit of tokens, so be briefer") from None
        raise InvalidEvent(f"it is not one JSON object ({error})") from None
    # Whose memory changes, and when, is never the model's to say.
    fields = {name: it for name, it in proposed.items() if name in ("deltas", "sessionAction")}
    fields |= {"id": exchange.id, "agent": exchange.agent, "time": exchange.time, "ms": exchange.ms}
    if exchange.memory_action == "session_only":
        fields["deltas"] = []
    record = _decoder.one(msgspec.json.encode(fields | {"memoryAction": exchange.memory_action}))
    record.check()
    _check_model_ids(record, {model.get("modelId"): model.get("entity") for model in models})
    return record


def _check_model_ids(record: Delta, entities: Mapping[Any, Any]) -> None:
    """The flow goes by the id, so a miscopied one would put the facts on another entity."""
    for index, delta in enumerate(record.deltas):
        if not delta.model_id:
            continue
        if delta.model_id not in entities:
            fault = f"no existing model has the id `{delta.model_id[:40]}`"
        elif (own := entities[delta.model_id]) and _are_different(delta.entity, str(own)):
            fault = f"that is the id of `{own}`, and `entity` names another"
        else:
            continue
        raise InvalidEvent(
            f"deltas[{index}].modelId: {fault}; "
            "give null, and the model is found or made by `entity`"
        )


def _are_different(name: str, other: str) -> bool:
    """`the boiler` may stand for `boiler`, and no name for any."""
    name, other = plain_text(name), plain_text(other)
    return name not in other and other not in name
