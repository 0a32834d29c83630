"""The live simulation, paced, into Kafka."""

import time
from collections.abc import Iterator

import msgspec

from beliefwax.producer.delivery import Delivery
from beliefwax.producer.simulator.play import STREAMS, live
from beliefwax.producer.simulator.stage import Fields

_TURN_SECONDS = 0.02
_KEY_FIELDS = ("owner_agent_id", "session", "room", "agent")  # an event has just one of them


def feed(
    delivery: Delivery, *, rate: float, events: int | None, agents: int, seed: int
) -> Iterator[int]:
    """Send `rate` events a second, up to `events` if given, yielding the count many times a second.

    After a stall it sends one second's worth at most, not all that it has missed.
    """
    topics = delivery.topics(STREAMS)
    script = live(rate=rate, agents=agents, seed=seed)
    sent, due, clock = 0, 1.0, time.monotonic()
    while sent != events:
        while due >= 1 and sent != events:
            stream, event = next(script)
            delivery.send(topics[stream], msgspec.json.encode(event), _key(event))
            sent, due = sent + 1, due - 1
        delivery.poll()
        yield sent
        time.sleep(_TURN_SECONDS)
        before, clock = clock, time.monotonic()
        due += rate * min(clock - before, 1)


def _key(event: Fields) -> str:
    return next(str(event[field]) for field in _KEY_FIELDS if field in event)
