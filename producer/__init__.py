"""Sends events to Kafka. Importing this loads neither Bytewax nor Polars.

The parts of a `Delta` are in `beliefwax.schemas.memory`; the updater's own dicts will do too.
"""

from beliefwax.producer.client import Producer
from beliefwax.producer.delivery import DeliveryError
from beliefwax.producer.updater import EndpointError, Exchange, NotDistilled, distill
from beliefwax.schemas.errors import BeliefwaxError, InvalidEvent
from beliefwax.schemas.memory import Delta
from beliefwax.schemas.places import Emotion, Episode
from beliefwax.schemas.queen import Answer, Merge, Veto
from beliefwax.schemas.scenes import Scene
from beliefwax.schemas.vitals import Vital

__all__ = [
    "Answer",
    "BeliefwaxError",
    "DeliveryError",
    "Delta",
    "Emotion",
    "EndpointError",
    "Episode",
    "Exchange",
    "InvalidEvent",
    "Merge",
    "NotDistilled",
    "Producer",
    "Scene",
    "Veto",
    "Vital",
    "distill",
]
