"""Who leaves when, so that a scenario ends with the labels that were asked for.

Two items go into one container in turn. A label follows from which of them a character sees, and
from whether the viewer is there to watch.
"""

from collections import defaultdict
from random import Random
from typing import Literal, NamedTuple

from beliefwax.producer.scenarios.labels import Labels
from beliefwax.schemas.scenes import TRANSITIONS

CAST = {"self": "A", "teammate": "B", "opponent": "C"}
HOST = "D"
"""Fills the container, and never leaves."""
WAYS_TO_UNKNOWN = ("before_any_put", "before_self", "after_self")

_VIEWER = CAST["self"]
_LEAVES = {"KNOWS_TRUTH": "never", "BELIEVES_FALSE": "before_self", "BELIEVES_TRUTH": "at_the_end"}


class Step(NamedTuple):
    type: Literal["enter", "leave", "put"]
    actor: str
    item: str | None = None


class Plot(NamedTuple):
    steps: list[Step]
    unknown_by: dict[str, str]
    """For each role that is UNKNOWN, when it leaves."""


def plot(labels: Labels, items: list[str], chance: Random, *, reentry: bool) -> Plot:
    self_leaves = labels.self == "BELIEVES_X"
    # A viewer who stays can judge anybody who saw something, which leaves one way.
    ways = WAYS_TO_UNKNOWN if self_leaves else WAYS_TO_UNKNOWN[:1]
    leaving, unknown_by = defaultdict(list), {}
    for role in chance.sample(["teammate", "opponent"], 2):
        label = getattr(labels, role)
        if label == "UNKNOWN":
            unknown_by[role] = chance.choice(ways)
        leaving[unknown_by.get(role) or _LEAVES[label]].append(Step("leave", CAST[role]))
    if self_leaves:
        is_early = bool(leaving["after_self"]) or chance.random() < 0.5
        leaving["self" if is_early else "at_the_end"].append(Step("leave", _VIEWER))
    steps = [
        *(Step("enter", name) for name in (*CAST.values(), HOST)),
        *leaving["before_any_put"],
        Step("put", HOST, items[0]),
        *leaving["before_self"],
        *leaving["self"],
        *leaving["after_self"],
        Step("put", HOST, items[1]),
        *leaving["at_the_end"],
    ]
    if reentry:
        teammate = CAST["teammate"]
        both_out = max(steps.index(Step("leave", name)) for name in (_VIEWER, teammate))
        at = chance.randint(both_out + 1, len(steps))
        steps[at:at] = [Step("enter", teammate), Step("leave", teammate)]
    return Plot(steps, dict(sorted(unknown_by.items())))


def outcome(steps: list[Step]) -> tuple[dict[str, str], dict[str, int]]:
    """What each character saw last, and the transitions that the viewer could follow.

    Nobody comes back while the viewer is inside, so it sees no knowledge regained.
    """
    inside: set[str] = set()
    seen: dict[str, str] = {}
    content, counts = None, dict.fromkeys(TRANSITIONS, 0)
    for kind, actor, item in steps:
        if kind == "enter":
            inside.add(actor)
        elif kind == "leave":
            inside.remove(actor)
            counts["knowledge_lost"] += actor in seen
        else:
            if _VIEWER in inside:
                counts["belief_falsified"] += len(seen.keys() - inside)
            content = item
        if content is not None:
            seen |= dict.fromkeys(inside, content)
    return seen, counts
