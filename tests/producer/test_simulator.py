import json
import time
from collections import Counter
from itertools import islice

import polars as pl
import pytest

from beliefwax.producer.simulator import queue_front, simulate
from beliefwax.producer.simulator.play import END_MS, live
from beliefwax.producer.simulator.story import plant
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError
from tests.support import Operator, beliefwax, episode, write_lines


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def events_in(folder, stream):
    return [json.loads(line) for line in (folder / f"{stream}.jsonl").read_text().splitlines()]


def applied(folder):
    operator = Operator()
    for stream in STREAMS:
        if events := events_in(folder, stream):
            operator.feed(stream, events)
    return operator


@pytest.fixture(scope="module", params=range(1, 6))
def told(request, tmp_path_factory):
    """A story of the least size that promises its findings, and the ledgers that it gives."""
    folder = tmp_path_factory.mktemp("story")
    story = simulate(folder, events=5000, seed=request.param)
    rows = applied(folder).rows
    return story, {name: pl.DataFrame(of, infer_schema_length=None) for name, of in rows.items()}


def test_the_command_and_the_function_write_the_same_bytes_for_a_seed(tmp_path):
    beliefwax("simulate", tmp_path / "a", "--events", 900, "--agents", 7, "--seed", 3)
    simulate(tmp_path / "b", events=900, agents=7, seed=3)
    simulate(tmp_path / "c", events=900, agents=7, seed=4)
    first, other = contents(tmp_path / "a"), contents(tmp_path / "c")
    assert first == contents(tmp_path / "b")
    assert first.keys() == {f"{stream}.jsonl" for stream in STREAMS}
    assert all(first[name] != other[name] for name in first)
    assert len({plant(seed) for seed in range(10)}) == 10


@pytest.mark.parametrize(("events", "agents"), [(1, 1), (37, 2), (4000, 1), (12_000, 100_000)])
def test_exactly_so_many_events_are_in_time_order_valid_and_possible(tmp_path, events, agents):
    simulate(tmp_path, events=events, agents=agents, seed=events)
    for stream in STREAMS:
        times = [event["ms"] for event in events_in(tmp_path, stream)]
        assert times == sorted(times)
    outcomes = applied(tmp_path).outcomes
    assert outcomes["applied"] + outcomes["ignored"] == outcomes.total() == events


def test_the_places_have_their_planted_names(told):
    story, ledgers = told
    updates = ledgers["belief_updates"]
    beliefs = updates.group_by("agent", "place").last()
    scores = beliefs.group_by("place").agg(pl.mean("fairness", "safety"))
    by_fairness = scores.sort("fairness")["place"].to_list()
    assert set(by_fairness[:2]) == {story.unfair_depot, queue_front(story.unfair_depot)}
    assert set(by_fairness[-2:]) == {story.fair_depot, queue_front(story.fair_depot)}
    assert scores.sort("safety")["place"][0] == story.dangerous_place
    assert scores.filter(pl.col("place").is_in(story.steady_places))["fairness"].min() > 0

    fights = updates.filter(pl.col("tags").list.contains("queue_fight"))
    assert 0 <= fights.filter(place=story.dangerous_place)["tick"].min() - story.danger_tick < 100

    assert scores.filter(place=story.rumoured_place)["fairness"].item() < 0
    denials = updates.filter(
        pl.col("tags").list.contains("queue_denied"), place=story.rumoured_place
    )
    assert (denials["channel"] == "RUMOR").mean() > 0.9


def test_one_engineer_stamps_far_more_than_the_others(told):
    story, ledgers = told
    lines = ledgers["queen_lines"]
    answers = lines.filter(pl.col("line").is_in(["no", "stamp"]))
    shares = dict(answers.group_by("engineer").agg((pl.col("line") == "no").mean()).iter_rows())
    assert shares.pop(story.stamping_engineer) < 0.2 < 0.35 < min(shares.values())
    assert {"missed", "dismissed"} <= set(lines["line"])
    assert "yes please" in answers["text"]


def test_the_ailing_agent_has_the_worst_capability_and_module(told):
    story, ledgers = told
    latest = ledgers["vital_updates"].group_by("agent", "domain", "name").last()
    weakest = latest.filter(domain="COMPETENCE").sort("score").row(0, named=True)
    assert (weakest["agent"], weakest["name"]) == (story.ailing_agent, story.declining_capability)
    modules = latest.filter(domain="ARCHITECTURE")
    failing = modules.filter(pl.col("errors") > pl.col("requests") / 2)
    assert failing.select("agent", "name").rows() == [(story.ailing_agent, story.unhealthy_module)]
    assert modules["time"].dt.epoch("ms").min() > END_MS - 60_000


def test_every_deduction_matches_and_loops_stay_open(told):
    changes = Counter(told[1]["memory_changes"].select("kind", "change").rows())
    assert not [change for _, change in changes if change == "unmatched"]
    assert 0 < changes["loop", "resolved"] < changes["loop", "added"]
    assert changes["belief", "removed"]


def test_the_plots_come_in_equal_shares_and_only_some_rooms_close(told):
    scenes = told[1]["scene_updates"]
    rooms = set(scenes["room"])
    plots = Counter(room.split("-", 2)[2] for room in rooms)
    assert {"left-early", "left-before", "left-after", "came-back"} <= plots.keys()
    assert max(plots.values()) - min(plots.values()) <= 1
    assert set() < set(scenes.filter(type="close")["room"]) < rooms


def test_a_restarted_live_simulation_adds_fresh_events_and_no_duplicates():
    operator, began = Operator(), time.time() * 1000
    for _ in range(2):
        events = list(islice(live(rate=5, agents=10, seed=1), 2000))  # well past the story's end
        assert all(began - 1 <= event["ms"] <= time.time() * 1000 for _, event in events)
        operator.feed_mixed(sorted(events, key=lambda pair: pair[0]))
    assert operator.outcomes.keys() == {"applied", "ignored"}


def test_its_own_files_are_replaced_and_a_users_are_not(tmp_path):
    simulate(tmp_path, events=3000)
    simulate(tmp_path, events=100, seed=2)
    assert sum(text.count(b"\n") for text in contents(tmp_path).values()) == 100
    write_lines(tmp_path / "episodes.jsonl", [episode()])
    before = contents(tmp_path)
    with pytest.raises(BeliefwaxError, match=r"episodes\.jsonl: holds records that the simulator"):
        simulate(tmp_path)
    assert contents(tmp_path) == before
