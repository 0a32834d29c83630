"""The models, as state and functions with no I/O, and the operator that hosts them."""

from beliefwax.operators.lockstep import PlaceBeliefs

__all__ = ["PlaceBeliefs"]
