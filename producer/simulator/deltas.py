"""What an updater proposes as agents learn about the things around them."""

from typing import NamedTuple

from beliefwax.producer.simulator.stage import Fields, Script, Stage
from beliefwax.producer.simulator.story import agent_name


class Entity(NamedTuple):
    name: str
    type: str
    subtype: str
    facts: dict[str, str | int]
    """Learnt in this order. The last never is, and stays an open question."""
    guess: str
    finding: str
    rule: str


ENTITIES = (
    Entity(
        "Cargo Trike",
        "object",
        "vehicle",
        {"keeper": "the workshop", "load_kg": 120, "last_service": "unknown"},
        "The trike's brakes are worn out",
        "The trike's brake cable was only loose",
        "Never ride it on the ferry ramp",
    ),
    Entity(
        "Roof Garden",
        "concept",
        "project",
        {"status": "planting", "beds": 14, "first_harvest": "unknown"},
        "The garden is short of water",
        "The garden's soil drains too fast",
        "Water only after dusk",
    ),
    Entity(
        "Ration Day",
        "event",
        "recurring",
        {"frequency": "weekly", "opens_at_hour": 7, "next_venue": "unknown"},
        "Rations run out by noon",
        "Rations last all day",
        "Bring the permit",
    ),
)
DELTAS_PER_AGENT = 6
"""On average, at least: enough to revise one model and begin another."""


def deltas(stage: Stage) -> Script:
    chapters = (_meet, _learn, _revise)
    told = [0] * min(stage.agents, stage.length // DELTAS_PER_AGENT + 1)
    while True:
        agent = stage.rng.randrange(len(told))
        record = {"id": stage.new_id("d"), "agent": agent_name(agent)}
        if stage.chance(0.12):
            idle = {"memoryAction": "session_only", "sessionAction": "Told the time", "deltas": []}
            yield "deltas", record | idle
            continue
        models, chapter = divmod(told[agent], len(chapters))
        told[agent] += 1
        entity = ENTITIES[(agent + models) % len(ENTITIES)]
        action, changes = chapters[chapter](stage, entity)
        about = {"entity": entity.name, "type": entity.type, "subtype": entity.subtype}
        summary = {"userIntent": f"Asked about the {entity.name}", "spirit": action}
        is_new = chapter == 0 and models < len(ENTITIES)
        proposal = {
            "memoryAction": "model_create" if is_new else "model_update",
            "sessionAction": action,
            "deltas": [about | {"modelId": None, "summary": summary} | changes],
        }
        yield "deltas", record | proposal


def _meet(stage: Stage, entity: Entity) -> tuple[str, Fields]:
    known, wanted, _ = entity.facts
    schema = [
        {
            "key": key,
            "type": "number" if isinstance(value, int) else "string",
            "description": f"The {key.replace('_', ' ')}, for planning around it",
            "required": key == known,
        }
        for key, value in entity.facts.items()
    ]
    additions = {
        "schema": schema,
        "attributes": {known: entity.facts[known]},
        "beliefs": [_belief(entity.guess, stage.between(0.3, 0.7), "Overheard in a queue")],
        "openLoops": [_loop(wanted)],
        "constraints": [{"type": "soft", "description": entity.rule, "source": "A neighbour"}],
    }
    return f"Took first notes on the {entity.name}", {"additions": additions}


def _learn(stage: Stage, entity: Entity) -> tuple[str, Fields]:
    _, learnt, wanted = entity.facts
    loop = _loop(learnt)["description"]
    return f"Filled a gap about the {entity.name}", {
        "additions": {
            "attributes": {learnt: entity.facts[learnt]},
            "beliefs": [_belief(entity.guess, stage.between(0.7, 0.9), "Heard a second time")],
            "openLoops": [_loop(wanted)],
            "relationships": [
                {"type": "found_at", "target": stage.rng.choice(stage.story.steady_places)}
            ],
        },
        "deductions": {
            "loopIds": [loop],
            "loopResolutions": {loop: f"It is {entity.facts[learnt]}"},
        },
    }


def _revise(stage: Stage, entity: Entity) -> tuple[str, Fields]:
    return f"Checked on the {entity.name} in person", {
        "additions": {
            "beliefs": [_belief(entity.finding, stage.between(0.9, 1), "Seen first hand")],
            "constraints": [{"type": "hard", "description": entity.rule, "source": "A notice"}],
        },
        "deductions": {"beliefIds": [entity.guess]},
        "reasoning": "What the agent saw contradicts what it had heard.",
    }


def _belief(statement: str, conviction: float, evidence: str) -> Fields:
    return {"statement": statement, "conviction": conviction, "evidence": [evidence]}


def _loop(key: str) -> Fields:
    subject = key.replace("_", " ")
    return {
        "description": f"Find out the {subject}",
        "trigger": f"Somebody mentions the {subject}",
        "priority": "medium",
    }
