"""The models in your own process, with no flow, store or broker."""

from beliefwax.embedded.models import Models, Outcome
from beliefwax.operators import PlaceBeliefs

__all__ = ["Models", "Outcome", "PlaceBeliefs"]
