"""The models in your own process, with no flow, store or broker."""

from beliefwax.embedded.models import Models, Outcome
from beliefwax.embedded.self_model import NullSelfModel, SelfModel
from beliefwax.embedded.snapshot import Snapshot
from beliefwax.operators import PlaceBeliefs

__all__ = ["Models", "NullSelfModel", "Outcome", "PlaceBeliefs", "SelfModel", "Snapshot"]
