"""The self model: competence and the graph of modules.

Health, staleness and trends are computed when reading, so no history is kept here.
"""

from collections.abc import Iterable
from itertools import filterfalse
from typing import cast

import pyarrow as pa
from msgspec import Struct

from beliefwax.operators.runtime.per_event import EventModel, Verdict
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Instant
from beliefwax.schemas.fields import json_text
from beliefwax.schemas.vitals import (
    DOMAINS,
    MAX_DEPENDENCIES,
    VITAL_UPDATES,
    Vital,
    VitalRules,
    VitalUpdate,
)


class Agent(Struct, array_like=True, gc=False):
    seen_time: int = 0
    competence: dict[str, tuple[float, int]] = {}
    """Each capability's score, and its number of outcomes."""
    depends_on: dict[str, tuple[str, ...]] = {}
    dependents: dict[str, int] = {}
    """How many modules need each one."""
    dependencies: int = 0


class Vitals(EventModel[Vital, Agent]):
    name = "vitals"
    state_type = Agent
    ledger = VITAL_UPDATES

    def __init__(self, rules: VitalRules, domains: Iterable[str]) -> None:
        self._rules = rules
        self._added_domains = set(domains) - set(DOMAINS.values())

    def keys(self, events: pa.RecordBatch) -> pa.Array:
        return events["agent"]

    def apply(self, state: Agent, event: Vital, time: Instant | None) -> Verdict:
        time = cast(Instant, time)  # this stream refuses an event without one
        seen = Instant(max(state.seen_time, time))
        domain = DOMAINS.get(event.type) or self._added_domain(event)
        row = VitalUpdate(event.agent, event.id, time, seen, domain)
        match event.type:
            case "heartbeat":
                row.name, row.requests, row.errors = event.module, event.requests, event.errors
                row.p99_ms, row.sla_ms = event.p99_ms, event.sla_ms
                if event.depends_on is not None:
                    row.depends_on = _rewire(state, cast(str, event.module), event.depends_on)
            case "outcome":
                row.name, row.outcome = event.capability, float(cast(float, event.outcome))
                row.score, row.outcomes = self._learn(state, cast(str, row.name), row.outcome)
            case "resources":
                row.value, row.nominal = json_text(event.budgets), json_text(event.nominal)
            case "trust":
                row.name, row.score = event.peer, event.trust
            case "history":
                row.value = json_text(event.entry)
            case "refresh" if event.value is not None:
                row.value = json_text(event.value)
        state.seen_time = seen
        return [row]

    def _learn(self, agent: Agent, capability: str, outcome: float) -> tuple[float, int]:
        alpha = self._rules.alpha
        score, outcomes = agent.competence.get(capability, (self._rules.initial, 0))
        after = agent.competence[capability] = alpha * outcome + (1 - alpha) * score, outcomes + 1
        return after

    def _added_domain(self, event: Vital) -> str:
        domain = cast(str, event.domain).upper()
        if domain in self._added_domains or event.value is None:  # `check` allows few without one
            return domain
        for kind, built_in in DOMAINS.items():
            if domain == built_in:
                raise InvalidEvent(f"domain: {domain} is built in; use the type `{kind}`")
        raise InvalidEvent(
            f"domain: `{domain[:40]}` is unknown; add it under [query.staleness] in the rules"
        )


def _rewire(agent: Agent, module: str, given: tuple[str, ...]) -> tuple[str, ...] | None:
    """Set a module's dependencies. Gives them if they changed."""
    before = agent.depends_on.get(module, ())
    if given == before or (after := tuple(dict.fromkeys(given))) == before:
        return None
    total = agent.dependencies + len(after) - len(before)
    if total > MAX_DEPENDENCIES:
        raise InvalidEvent(f"depends_on: over the limit of {MAX_DEPENDENCIES:,} for one agent")
    # Only a new dependency closes a cycle, and only at a module that something needs.
    new = tuple(filterfalse(set(before).__contains__, after))
    if (module in agent.dependents or module in new) and (cycle := _cycle(agent, module, new)):
        shown = cycle if len(cycle) <= 8 else [*cycle[:4], "...", *cycle[-3:]]
        raise InvalidEvent(f"depends_on: it would close a cycle, {' -> '.join(shown)}")
    for name in before:
        agent.dependents[name] -= 1
        if not agent.dependents[name]:
            del agent.dependents[name]
    for name in after:
        agent.dependents[name] = agent.dependents.get(name, 0) + 1
    agent.depends_on[module], agent.dependencies = after, total
    return after


def _cycle(agent: Agent, module: str, depends_on: tuple[str, ...]) -> list[str]:
    """The way from `module` back to itself, if there is one. Chains may be too deep to recurse."""
    reached_from = dict.fromkeys(depends_on, module)
    waiting = list(depends_on)
    while waiting and module not in reached_from:
        needed = agent.depends_on.get(current := waiting.pop(), ())
        if module in needed:
            reached_from[module] = current
        # Modules that need nothing are dead ends, and most of a large graph.
        for name in filter(agent.depends_on.__contains__, needed):
            if name not in reached_from:
                reached_from[name] = current
                waiting.append(name)
    if module not in reached_from:
        return []
    way = [module, reached_from[module]]
    while way[-1] != module:
        way.append(reached_from[way[-1]])
    return way[::-1]
