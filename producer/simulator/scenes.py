"""Rooms in which things are put and moved while people come and go."""

from itertools import count

from beliefwax.producer.simulator.stage import Fields, Script, Stage
from beliefwax.producer.simulator.story import agent_name

ITEMS = ("key", "ledger", "map", "permit", "ration", "wrench")
CONTAINERS = ("chest", "crate", "drawer", "locker")

# A room is named after its plot. A, B and C are the viewer, a teammate and an opponent; all
# three are inside at the start. In the first four, B ends up UNKNOWN to A.
PLOTS = {
    "left-early": ("B leave", "C put", "A leave", "C put"),
    "left-before": ("C put", "B leave", "A leave", "C put"),
    "left-after": ("C put", "A leave", "B leave", "C put"),
    "came-back": ("C put", "B leave", "A leave", "C put", "B enter", "B leave"),
    "false-belief": ("B put", "B leave", "C move"),
    "true-belief": ("B put", "B leave"),
    "corrected": ("B put", "B leave", "C remove", "B enter"),
}
CLOSED_AFTER = 3 * len(PLOTS)
"""The newest rooms stay open, so that every plot stands at the end and state stays small."""


def scenes(stage: Stage) -> Script:
    for number in count():
        if number >= CLOSED_AFTER:
            room = _room(stage, number - CLOSED_AFTER)
            yield "scenes", {"id": stage.new_id("n"), "room": room, "type": "close"}
        for action in _act_out(stage, PLOTS[_plot(number)]):
            yield "scenes", {"id": stage.new_id("n"), "room": _room(stage, number), **action}


def _plot(number: int) -> str:
    return tuple(PLOTS)[number % len(PLOTS)]


def _room(stage: Stage, number: int) -> str:
    return f"{stage.mark}{number + 1}-{_plot(number)}"


def _act_out(stage: Stage, plot: tuple[str, ...]) -> list[Fields]:
    cast = dict(zip("ABC", stage.rng.sample(range(max(stage.agents, 3)), 3), strict=True))
    container, elsewhere = stage.rng.sample(CONTAINERS, 2)
    items = stage.rng.sample(ITEMS, 2)
    actions = []
    for step in ("A enter", "B enter", "C enter", *plot):
        role, verb = step.split()
        action = {"type": verb, "actor": agent_name(cast[role])}
        if verb == "put":
            items.reverse()  # so that a second put changes the content
            action |= {"item": items[0], "container": container}
        elif verb == "move":
            action |= {"item": items[0], "from": container, "to": elsewhere}
        elif verb == "remove":
            action |= {"container": container}
        actions.append(action)
    return actions
