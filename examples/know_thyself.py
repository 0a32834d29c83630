"""An agent that consults its self model before each task, on a simulated clock.

    python examples/know_thyself.py vitals.jsonl
    beliefwax run vitals.jsonl --store agent && beliefwax query self --store agent

It hands over the tasks that it has become bad at, and rests while it cannot read its budget.
"""

import random
import sys
from collections.abc import Iterator
from pathlib import Path
from time import time

import msgspec

from beliefwax.embedded import SelfModel, Snapshot

SECONDS = 300
TASK_TOKENS = 10
RESERVE = 6000
METER_DOWN = range(200, 240)


class Worker:
    def __init__(self) -> None:
        self.second, self.tokens = 0, 10_000
        self._rng = random.Random(1)
        self._outcomes: list[tuple[str, bool]] = []

    def work(self, task: str) -> None:
        odds = 0.1 if task == "search" and self.second > 60 else 0.9  # its index goes bad
        self._outcomes.append((task, self._rng.random() < odds))
        self.tokens -= TASK_TOKENS

    def budgets(self) -> dict[str, int]:
        if self.second in METER_DOWN:
            raise ConnectionError("the meter does not answer")
        return {"tokens": self.tokens}

    def new_outcomes(self) -> Iterator[tuple[str, bool]]:
        while self._outcomes:
            yield self._outcomes.pop(0)


def plan(me: Snapshot) -> str:
    if me["RESOURCE"].value["tokens"] < RESERVE:
        return "rest"
    return "hand over" if me["COMPETENCE"].value.get("search", 1) < 0.3 else "search"


def main(path: Path) -> None:
    worker, began, last = Worker(), time() - SECONDS, None
    with path.open("wb") as log:
        me = SelfModel(
            "worker",
            {"RESOURCE": worker.budgets, "COMPETENCE": worker.new_outcomes},
            nominal={"tokens": 10_000},
            send=lambda vital: log.write(msgspec.json.encode(vital) + b"\n"),  # or Producer.send
            clock=lambda: began + worker.second,
        )
        for worker.second in range(0, SECONDS, 2):
            me.refresh_stale()  # on a real clock, `with me:` does this on a thread
            if (choice := plan(me.snapshot())) != last:
                print(f"{worker.second:3} s: {(last := choice)}")
            if choice == "search":
                worker.work(choice)
        me.refresh()
        print(msgspec.json.encode(me.snapshot().to_dict()).decode())


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "vitals.jsonl"))
