"""A seeded population of agents, with a story worth finding in its events."""

from beliefwax.producer.simulator.play import simulate
from beliefwax.producer.simulator.story import Story, queue_front

__all__ = ["Story", "queue_front", "simulate"]
