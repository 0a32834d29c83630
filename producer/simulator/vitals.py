"""Agents report on themselves, in rounds: each round refreshes every domain of every agent."""

import math
from collections.abc import Iterator

from beliefwax.producer.simulator.stage import Fields, Script, Stage
from beliefwax.producer.simulator.story import CAPABILITIES, MODULES, agent_name

EVENTS_PER_REPORT = len(MODULES) + len(CAPABILITIES) + 3
MIN_ROUNDS = 30
"""A trend needs 20 outcomes, so a short story watches fewer agents, not for fewer rounds."""
TREND_OUTCOMES = 100
LAST_ROUND_MS = 4000
"""Resources, the first domain to go stale, do so after 5 seconds."""

NOMINAL = {"tokens": 200_000, "memory_mb": 4096}
SLA_MS = 250
DIARY = ("Finished a delivery", "Queued for rations", "Traded a spare part", "Mapped a new route")


def vitals(stage: Stage) -> Script:
    while True:
        for agent in range(_watched(stage)):
            for fields in _report(stage, agent):
                yield "vitals", {"id": stage.new_id("t"), "agent": agent_name(agent), **fields}


def age_ms(stage: Stage, span_ms: int) -> float:
    """How long before the end the next event falls. Rounds quicken, so the last one is fresh."""
    power = math.log(span_ms / LAST_ROUND_MS, max(2, _rounds(stage)))
    return span_ms * math.pow(1 - stage.progress, power)


def _watched(stage: Stage) -> int:
    return max(1, min(stage.agents, stage.length // (EVENTS_PER_REPORT * MIN_ROUNDS)))


def _rounds(stage: Stage) -> float:
    return stage.length / (_watched(stage) * EVENTS_PER_REPORT)


def _report(stage: Stage, agent: int) -> Iterator[Fields]:
    story, rng = stage.story, stage.rng
    ailing = agent_name(agent) == story.ailing_agent
    # From 0 to 1 over the outcomes that a trend looks back on.
    rounds_left = _rounds(stage) * max(0, 1 - stage.progress)
    decline = max(0, 1 - rounds_left / min(_rounds(stage), TREND_OUTCOMES)) if ailing else 0
    broken = decline > 0.5

    for module, needs in MODULES.items():
        failing = broken and module == story.unhealthy_module
        requests = rng.randint(40, 200)
        heartbeat = {
            "type": "heartbeat",
            "module": module,
            "requests": requests,
            "errors": round(requests * (rng.uniform(0.9, 1) if failing else rng.uniform(0, 0.03))),
            "p99_ms": rng.randint(3000, 6000) if failing else rng.randint(60, SLA_MS + 20),
            "sla_ms": SLA_MS,
        }
        yield heartbeat | {"depends_on": needs} if needs else heartbeat
    for index, capability in enumerate(CAPABILITIES):
        level = 0.7 + 0.05 * ((agent + index) % 4)
        level -= 0.55 * decline if capability == story.declining_capability else 0
        outcome = stage.between(level - 0.12, level + 0.12)
        yield {"type": "outcome", "capability": capability, "outcome": outcome}
    peer = (agent + rng.randint(1, 3)) % max(stage.agents, 4)
    yield {"type": "trust", "peer": agent_name(peer), "trust": stage.between(0.4, 0.95)}
    yield {"type": "history", "entry": rng.choice(DIARY)}
    if broken:
        yield {"type": "history", "entry": f"Restarted {story.unhealthy_module}, to no effect"}
    else:
        budgets = {name: round(full * rng.uniform(0.6, 1)) for name, full in NOMINAL.items()}
        yield {"type": "resources", "budgets": budgets, "nominal": NOMINAL}
