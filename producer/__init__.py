"""Sends events to Kafka. Importing this loads neither Bytewax nor Polars."""

from beliefwax.producer.client import Producer
from beliefwax.producer.delivery import DeliveryError
from beliefwax.schemas.errors import BeliefwaxError, InvalidEvent
from beliefwax.schemas.places import Emotion, Episode
from beliefwax.schemas.queen import Answer, Merge, Veto

__all__ = [
    "Answer",
    "BeliefwaxError",
    "DeliveryError",
    "Emotion",
    "Episode",
    "InvalidEvent",
    "Merge",
    "Producer",
    "Veto",
]
