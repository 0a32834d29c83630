"""A simulation whose agents pick a depot by what they have come to believe.

    python examples/choose_depot.py episodes.jsonl
    beliefwax run episodes.jsonl --store depots && beliefwax query shifts --store depots

`PlaceBeliefs` is the flow's own place model, so the scores that the agents act on are those that
a run over the file gives.
"""

import random
import sys
from collections import Counter
from pathlib import Path

import msgspec

from beliefwax.operators import PlaceBeliefs
from beliefwax.producer import Episode

AGENTS = [f"agent-{number}" for number in range(1, 21)]
DEPOTS = ["north", "south", "west"]
TICKS = 200
CURIOSITY = 0.15  # how often an agent tries any depot, whatever it believes


def odds_of_denial(depot: str, tick: int) -> float:
    """The north depot is the best until it runs out of stock, half way through."""
    return {"north": 0.02 if tick < TICKS / 2 else 0.7, "south": 0.25, "west": 0.5}[depot]


def visit(agent: str, depot: str, tick: int, rng: random.Random) -> Episode:
    is_denied = rng.random() < odds_of_denial(depot, tick)
    return Episode(
        episode_id=f"visit-{tick}",
        owner_agent_id=agent,
        tick=tick,
        location_id=depot,
        tags=("queue_denied" if is_denied else "queue_served",),
        importance=0.8,
        reliability=0.9,
    )


def main(path: Path) -> None:
    rng, beliefs, visits = random.Random(1), PlaceBeliefs(), Counter[str]()
    with path.open("wb") as log:
        for tick in range(1, TICKS + 1):
            episodes = []
            for agent in AGENTS:
                is_curious = rng.random() < CURIOSITY
                depot = rng.choice(DEPOTS) if is_curious else beliefs.best(agent, DEPOTS)
                visits[depot] += 1
                episodes.append(visit(agent, depot, tick, rng))
            beliefs.apply(episodes)
            log.write(msgspec.json.Encoder().encode_lines(episodes))  # or Producer.send, for Kafka
            if tick % 50 == 0:
                print(f"to tick {tick}:", ", ".join(f"{d} {n}" for d, n in visits.most_common()))
                visits.clear()


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "episodes.jsonl"))
