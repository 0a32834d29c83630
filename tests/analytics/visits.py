"""Logs of rated visits, under rules with one dimension of their own."""

from beliefwax.analytics.report import Survey, findings
from beliefwax.analytics.store import open_ledgers
from tests.model_cases import run
from tests.support import episode

STARS = {"detail": "stars", "worst": -1, "best": 1}  # so an episode's pull is its stars
RULES = {"defaults": False, "dimensions": ["quality"], "tags": {"visit": {"quality": STARS}}}


def visit(agent, place, stars, **more):
    return {
        "owner_agent_id": f"agent-{agent}",
        "location_id": place,
        "tags": ["visit"],
        "importance": 1,
        "reliability": 1,
        "emotion": {"arousal": 1},
        "details": {} if stars is None else {"stars": max(-1, min(1, stars))},
        **more,
    }


def rated(path, visits, **rules):
    events = [episode(number, **each) for number, each in enumerate(visits)]
    return run(path, "episodes", events, **{"places": RULES} | rules)


def cards(store):
    with open_ledgers(store) as ledgers:
        return findings(Survey(ledgers))


def headlines(store):
    return [finding.headline for finding in cards(store)]
