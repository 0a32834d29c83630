"""The live simulation, paced, into Kafka."""

import time
from collections.abc import Iterator

import msgspec

from beliefwax.producer.delivery import Delivery
from beliefwax.producer.simulator.play import live
from beliefwax.schemas.catalog import STREAMS

_PAUSE_SECONDS = 0.02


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
            key = msgspec.convert(event, STREAMS[stream]).key()
            delivery.send(topics[stream], msgspec.json.encode(event), key)
            sent, due = sent + 1, due - 1
        yield sent
        time.sleep(_PAUSE_SECONDS)
        before, clock = clock, time.monotonic()
        due += rate * min(clock - before, 1)
