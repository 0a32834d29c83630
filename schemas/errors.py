"""The two ways in which beliefwax says no."""

from collections.abc import Iterator
from contextlib import contextmanager


class BeliefwaxError(Exception):
    """A failure that the user can fix. Its one line gives the place, the cause and the way out."""


class InvalidEvent(BeliefwaxError, ValueError):
    """One record cannot be applied. The message becomes its dead letter's reason."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Around the imports of a library that only one feature needs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise BeliefwaxError(
            f"{feature} needs {error.name}, which comes with beliefwax[{extra}]; "
            f"in the project's folder, run: pip install '.[{extra}]'"
        ) from None
