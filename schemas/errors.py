"""The two ways in which beliefwax says no."""


class BeliefwaxError(Exception):
    """A failure that the user can mend. Its one line gives the place, the cause and the way out."""


class InvalidEvent(BeliefwaxError, ValueError):
    """One record cannot be applied. The message becomes its dead letter's reason."""
