"""The analytics see only the events, and must find what the simulator planted in them."""

import random
import subprocess

import pytest

from beliefwax.analytics import Store
from beliefwax.analytics.report import survey
from beliefwax.analytics.store import open_ledgers
from beliefwax.producer.simulator import simulate
from tests.analytics.visits import headlines, rated, visit
from tests.model_cases import run, stored
from tests.support import COMMAND, Operator, episode


def simulated(path, streams, **options):
    story, operator = simulate(path / "events", **options), Operator()
    for stream in streams:
        operator.feed(stream, (path / f"events/{stream}.jsonl").read_bytes().splitlines())
    return story, stored(path / "out", operator)


def about(word, lines):
    return [line for line in lines if word in line]


@pytest.mark.parametrize("seed", range(1, 6))
def test_the_planted_story_is_found_and_no_other(tmp_path, seed):
    story, store = simulated(tmp_path, ["episodes", "answers", "vitals"], events=8000, seed=seed)
    found = headlines(store)

    assert "unfair" in about(story.unfair_depot, about("wors", found))[0]
    assert not any(about(place, found) for place in story.steady_places)
    assert story.fair_depot in store.ranking()["place"][0]
    assert about("hearsay", found) == [f"The bad name of {story.rumoured_place} is hearsay"]
    assert about("rubber", found) == [f"{story.stamping_engineer} rubber-stamps"]
    assert about(f"{story.ailing_agent} is getting worse at {story.declining_capability}", found)
    assert about(f"{story.unhealthy_module} module of {story.ailing_agent}", found)
    assert about(f"{story.dangerous_place} turned dangerous", found)
    assert not about("split", found)

    shifts = store.query("shifts")
    assert set(shifts["place"]) == {story.dangerous_place}
    assert shifts.filter(dimension="safety")["tick"].item() == pytest.approx(
        story.danger_tick, abs=50
    )
    assert store.query("shifts", as_of_tick=story.danger_tick - 1).is_empty()


def test_two_camps_are_a_split(tmp_path):
    def visit(n):
        tag = "queue_served" if n % 2 else "queue_denied"
        force = random.Random(n).uniform(0.4, 0.5) * (2 if n % 2 else 0.7)
        return episode(n, owner_agent_id=f"agent-{n % 20}", tags=[tag], importance=force)

    assert "Opinion on depot is split" in headlines(
        run(tmp_path, "episodes", map(visit, range(200)))
    )


def test_commands_carry_the_rules_and_bear_any_name(tmp_path):
    place, rules = "-it's\u202e \\ $odd", tmp_path / "my rules.toml"
    rules.write_text("query.overall.quality = 2")
    rated(tmp_path, [visit(1, place, 0.25)])
    with open_ledgers(Store(tmp_path)) as ledgers:
        command = survey.Survey(ledgers, rules).command
    for line, expected in (
        (command("query", "track-record", "--place", place), "0.5000"),
        (command("explain", "agent-1", place), "0.0500"),
    ):
        assert line.isprintable()
        script = f'beliefwax() {{ {" ".join(COMMAND)} "$@"; }}; {line}'
        assert expected in subprocess.check_output(["bash", "-c", script], text=True)
