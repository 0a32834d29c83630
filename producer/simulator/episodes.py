"""Agents queue at places, see others queue, and talk."""

from typing import NamedTuple

from beliefwax.producer.simulator.stage import Fields, Script, Stage
from beliefwax.producer.simulator.story import TICKS, agent_name, queue_front


class Conduct(NamedTuple):
    """How a place treats a visitor: the odds of each mishap, and the longest wait."""

    denied: float
    canceled: float
    fight: float
    wait_ticks: int


FAIR = Conduct(denied=0.01, canceled=0.01, fight=0, wait_ticks=45)
UNFAIR = Conduct(denied=0.62, canceled=0.14, fight=0.02, wait_ticks=400)
STEADY = Conduct(denied=0.08, canceled=0.06, fight=0, wait_ticks=220)
VIOLENT = Conduct(denied=0.08, canceled=0.06, fight=0.65, wait_ticks=260)
SLANDER = Conduct(denied=0.8, canceled=0.1, fight=0.1, wait_ticks=400)

# One draw in twenty each.
CHANNELS = ("DIRECT",) * 13 + ("OBSERVED",) * 4 + ("REPORT", "RUMOR", "PROTOCOL")
TRUST = {"DIRECT": 0.85, "OBSERVED": 0.7, "REPORT": 0.6, "PROTOCOL": 0.8, "RUMOR": 0.5}
TIERS = (2, 1, 2, 3)


def episodes(stage: Stage) -> Script:
    story, rng = stage.story, stage.rng
    depots = {story.fair_depot: FAIR, story.unfair_depot: UNFAIR}
    places = (*depots, story.dangerous_place, story.rumoured_place, *story.steady_places)
    while True:
        agent, place = rng.randrange(stage.agents), rng.choice(places)
        tick = int(stage.progress * TICKS)
        channel, conduct = rng.choice(CHANNELS), depots.get(place, STEADY)
        if place == story.dangerous_place and tick >= story.danger_tick:
            conduct = VIOLENT
        elif place == story.rumoured_place and (channel == "RUMOR" or stage.chance(0.75)):
            channel, conduct = "RUMOR", SLANDER
        event = {
            "episode_id": stage.new_id("e"),
            "owner_agent_id": agent_name(agent),
            "tick": tick,
            "tier": TIERS[agent % len(TIERS)],
            "location_id": place,
            "channel": channel,
            "reliability": stage.between(TRUST[channel], TRUST[channel] + 0.15),
            **_visit(stage, conduct),
        }
        if place in depots:
            event.update(location_id=queue_front(place), target_id=place, target_type="PLACE")
        yield "episodes", event


def _visit(stage: Stage, conduct: Conduct) -> Fields:
    if stage.chance(0.03):  # no rule knows this tag, so the episode is ignored
        return {"tags": ["small_talk"], "importance": stage.between(0.1, 0.3)}
    roll = stage.rng.random()
    if roll < conduct.fight:
        tags = ["queue_fight", "guard_brutal"] if stage.chance(0.25) else ["queue_fight"]
        return _felt(stage, tags, force=0.7, threat=0.9)
    if roll < conduct.fight + conduct.denied:
        return _felt(stage, ["queue_denied"], force=0.55, threat=0.4)
    if roll < conduct.fight + conduct.denied + conduct.canceled:
        return _felt(stage, ["queue_canceled"], force=0.35, threat=0.1)
    waited = {"wait_ticks": stage.rng.randint(1, conduct.wait_ticks)}
    return _felt(stage, ["queue_served"], force=0.3, threat=0) | {"details": waited}


def _felt(stage: Stage, tags: list[str], force: float, threat: float) -> Fields:
    return {
        "tags": tags,
        "importance": stage.between(force, force + 0.3),
        "emotion": {
            "arousal": stage.between(force - 0.2, force + 0.2),
            "threat": stage.between(threat / 2, threat),
        },
    }
