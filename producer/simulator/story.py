"""What a simulation plants for the analysis to find."""

from dataclasses import dataclass
from random import Random

TICKS = 2000
"""The length of a story."""

DEPOTS = ("north-depot", "south-depot", "east-depot", "west-depot")
OTHER_PLACES = ("canteen", "clinic", "ferry", "market", "pump-house", "workshop")
ENGINEERS = tuple(f"eng-{number}" for number in range(1, 7))
CAPABILITIES = ("navigation", "negotiation", "planning")
MODULES = {  # each with what it depends on
    "memory": (),
    "perception": (),
    "tools": (),
    "planner": ("memory", "perception", "tools"),
}


@dataclass(frozen=True)
class Story:
    """Each of these shows in the results from about 5,000 events up."""

    fair_depot: str
    unfair_depot: str
    """Turns most agents away. Each depot shares its episodes with `queue_front(depot)`."""
    dangerous_place: str
    danger_tick: int
    """Fights break out at the dangerous place from this tick on."""
    rumoured_place: str
    """Serves those who go there; its bad name is hearsay."""
    steady_places: tuple[str, ...]
    stamping_engineer: str
    """Says yes to nearly everything, within seconds."""
    ailing_agent: str
    """Has the declining capability and the unhealthy module, and stops reporting resources."""
    declining_capability: str
    unhealthy_module: str


def plant(seed: int) -> Story:
    rng = Random(f"{seed}:story")
    fair, unfair = rng.sample(DEPOTS, 2)
    dangerous, rumoured, *steady = rng.sample(OTHER_PLACES, 5)
    return Story(
        fair_depot=fair,
        unfair_depot=unfair,
        dangerous_place=dangerous,
        danger_tick=round(TICKS * rng.uniform(0.45, 0.65)),
        rumoured_place=rumoured,
        steady_places=tuple(sorted(steady)),
        stamping_engineer=rng.choice(ENGINEERS),
        ailing_agent=agent_name(0),  # the one agent that every population has
        declining_capability=rng.choice(CAPABILITIES),
        unhealthy_module=rng.choice([name for name, needs in MODULES.items() if not needs]),
    )


def agent_name(index: int) -> str:
    return f"agent-{index + 1}"


def queue_front(depot: str) -> str:
    return f"{depot}:queue-front"
