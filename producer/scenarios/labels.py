"""What may be asked of the generator."""

from itertools import product
from typing import NamedTuple

from beliefwax.schemas.errors import BeliefwaxError

OF_SELF = ("KNOWS_X", "BELIEVES_X")
OF_OTHERS = ("KNOWS_TRUTH", "BELIEVES_TRUTH", "BELIEVES_FALSE", "UNKNOWN")


class Labels(NamedTuple):
    """What the viewer makes of itself and of the two others, when the scenario ends."""

    self: str
    teammate: str
    opponent: str


def possible_labels(
    self: str | None = None,
    teammate: str | None = None,
    opponent: str | None = None,
    *,
    reentry: bool = False,
) -> list[Labels]:
    """Every combination that has the given labels, and that a scenario can end with."""
    choices = (
        _choices("self", self, OF_SELF),
        _choices("teammate", teammate, OF_OTHERS),
        _choices("opponent", opponent, OF_OTHERS),
    )
    found = [
        labels
        for labels in map(Labels._make, product(*choices))
        if labels.self == "KNOWS_X" or not {"BELIEVES_TRUTH", "BELIEVES_FALSE"} & set(labels)
    ]
    if not found:
        raise BeliefwaxError(
            "a self that is BELIEVES_X has left, and cannot tell whether another's belief is "
            "true; the others can be KNOWS_TRUTH or UNKNOWN"
        )
    if reentry:
        found = [labels for labels in found if labels[:2] == ("BELIEVES_X", "UNKNOWN")]
    if not found:
        raise BeliefwaxError("re-entry needs a self that is BELIEVES_X and an UNKNOWN teammate")
    return found


def _choices(role: str, given: str | None, known: tuple[str, ...]) -> tuple[str, ...]:
    if given is None:
        return known
    label = given.strip().upper().replace(" ", "_").replace("-", "_")
    if label not in known:
        raise BeliefwaxError(f"{role}: `{given[:40]}` is not one of {', '.join(known)}")
    return (label,)
