"""Coding agents' calls and questions, as the importers send them."""

import itertools

from tests.model_cases import stored
from tests.support import NOON, Operator

_numbers = itertools.count()


def call(tool="Bash", outcome="ok", session="s0", **details):
    number = next(_numbers)
    details = {"tool": tool, "outcome": outcome, "source": "claude-code", "repo": "shop"} | details
    return {
        "episode_id": f"call-{number}",
        "owner_agent_id": session,
        "ms": NOON + number,
        "location_id": f"tool:{tool}",
        "tags": [f"tool_{outcome}"],
        "importance": 1,
        "reliability": 1,
        "details": details,
    }


def question(kind, verdict, session="s0", **fields):
    number = next(_numbers)
    event = {"id": f"q-{number}", "session": session, "ms": NOON + number, "repo": "shop"}
    return event | {"kind": kind, "verdict": verdict} | fields


def store_of(path, episodes=(), answers=(), vetoes=()):
    operator = Operator()
    for stream, events in (("episodes", episodes), ("answers", answers), ("vetoes", vetoes)):
        if events:
            operator.feed(stream, events)
    assert not operator.outcomes["dead_letters"]
    return stored(path, operator)
