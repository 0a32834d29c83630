"""Nested beliefs, and scenarios that test whether a player can follow them.

    python examples/who_knows_what.py

First a story with a spy and a lie. Then generated scenarios are put to a player who believes that
everybody knows the truth; put your own language model in its place.
"""

import json
import subprocess
from collections import Counter
from typing import Any

from beliefwax.embedded import Models

STORY = [
    {"type": "enter", "actor": "scout"},
    {"type": "enter", "actor": "guard"},
    {"type": "enter", "actor": "cook"},
    {"type": "put", "item": "key", "container": "box"},
    {"type": "leave", "actor": "scout"},
    {"type": "put", "actor": "guard", "item": "key", "container": "bag", "spied_by": ["scout"]},
    {"type": "leave", "actor": "guard"},
    {"type": "put", "actor": "cook", "item": "key", "container": "pot"},
    {"type": "tell", "actor": "cook", "item": "key", "container": "jar", "heard_by": ["guard"]},
]
CHAINS = [[], ["scout"], ["guard"], ["guard", "scout"], ["guard", "cook"], ["scout", "guard"]]


def follow_the_story() -> None:
    models = Models({"scenes": {"containers": "opaque", "capacity": "many"}})
    models.apply("scenes", [{"id": n, "room": "hall", **step} for n, step in enumerate(STORY)])
    for chain in CHAINS:
        container = models.query("whereabouts", item="key", chain=chain)["container"].item()
        print("".join(f"{name} thinks " for name in chain) + f"the key is in the {container}")


def naive_player(scenario: dict[str, Any], question: dict[str, Any]) -> str:
    """A real one would read `scenario["story"]` and `question["question"]`."""
    last_item = [event["item"] for event in scenario["events"] if event["type"] == "put"][-1]
    return next(c for c in question["choices"] if c == last_item or c.startswith("KNOWS"))


def score_a_player() -> None:
    command = ["beliefwax", "scenarios", "--count", "40", "--seed", "1"]
    made = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    asked, right = Counter[str](), Counter[str]()
    for scenario in map(json.loads, made.stdout.splitlines()):
        label = scenario["labels"]["teammate"]
        for question in scenario["questions"]:
            asked[label] += 1
            right[label] += naive_player(scenario, question) == question["answer"]
    for label in sorted(asked):
        print(f"teammate {label}: {right[label]} of {asked[label]} right")


if __name__ == "__main__":
    follow_the_story()
    score_a_player()
