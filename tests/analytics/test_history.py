"""History is read in slices. Here they are tiny, and results are held to plain calculations."""

import random
from collections import Counter, defaultdict
from statistics import fmean, median

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import folding
from beliefwax.analytics.report import Survey, survey
from beliefwax.analytics.results import timeline
from beliefwax.analytics.store import open_ledgers
from beliefwax.schemas.rules import rules_from
from tests.model_cases import at, stored
from tests.support import NOON, Operator, episode

GROUPS = {"depot": "yard", "gate": "yard", "hall": "hall", "inn": "inn"}
RULES = {
    "places": {"initial": {"inn": {"safety": 0.5}}, "tiers": {"3": 1.0}},
    "query": {"groups": {"yard": ["depot", "gate"]}},
}
TAGS = ["queue_served", "queue_denied", "queue_fight", "guard_brutal"]


@pytest.fixture(scope="module", params=["in order", "shuffled"])
def store(request, tmp_path_factory):
    """Agents' clocks differ, some episodes come late, and one in twenty wipes a score."""
    rng = random.Random(1)
    events = []
    for n in range(240):
        agent = rng.randrange(6)
        tick = n // 8 + 3 * agent - rng.choice([0, 0, 0, 5])
        events.append(
            episode(n, owner_agent_id=f"agent-{agent}", tick=tick, ms=NOON + n * 1000)
            | {"location_id": rng.choice(list(GROUPS)), "tags": rng.sample(TAGS, 2)}
            | {"channel": rng.choice(["DIRECT", "RUMOR"]), "tier": 1 if n % 20 else 3}
        )
    operator = Operator(rules_from(RULES)).feed("episodes", events)
    if request.param == "shuffled":
        rng.shuffle(operator.rows["belief_updates"])
    return stored(tmp_path_factory.mktemp("store"), operator)


@pytest.fixture(autouse=True)
def tiny_slices(monkeypatch):
    monkeypatch.setattr(folding, "ROWS_AT_ONCE", 13)


def updates(store):
    return store.ledger("belief_updates").sort("seq").to_dicts()


def voices(store, tick):
    """By group, each agent's mean safety as of a tick."""
    held = {(u["agent"], u["place"]): u["safety"] for u in updates(store) if u["seen_tick"] <= tick}
    scores = defaultdict(lambda: defaultdict(list))
    for (agent, place), score in held.items():
        scores[GROUPS[place]][agent].append(score)
    return {group: list(map(fmean, of.values())) for group, of in scores.items()}


def test_a_trend_has_each_tick_that_touched_a_place(store):
    trend = store.places(by="tick", dimension="safety")
    touched = {(GROUPS[each["place"]], each["seen_tick"]) for each in updates(store)}
    assert trend["place", "tick"].rows() == sorted(touched)
    for row in trend.to_dicts():
        scores = voices(store, row["tick"])[row["place"]]
        expected = [len(scores), fmean(scores), median(scores)]
        assert [row["agents"], row["mean"], row["median"]] == pytest.approx(expected)


def test_the_reports_lines_are_the_mean_of_every_agent(store, monkeypatch):
    monkeypatch.setattr(survey, "_TREND_POINTS", 10)
    with open_ledgers(store) as ledgers:
        lines = Survey(ledgers).trend(["yard", "inn"]).filter(dimension="safety")
    assert set(lines["place"]) == {"yard", "inn"}
    assert lines["period"].n_unique() > 8
    for place, period, mean in lines["place", "period", "mean"].rows():
        assert mean == pytest.approx(fmean(voices(store, period)[place]))


@pytest.mark.parametrize("tick", [None, 20])
def test_hearsay_sums_what_is_kept_of_each_episode(store, tick):
    scores, shares = {}, defaultdict(list)
    for row in updates(store):
        if tick is None or row["seen_tick"] <= tick:
            belief, kept = (row["agent"], row["place"]), (1 - row["alpha"]) ** row["safety_steps"]
            added = row["safety"] - kept * scores.get(belief, 0.5 * (row["place"] == "inn"))
            earlier = [(channel, share * kept) for channel, share in shares[belief]]
            scores[belief], shares[belief] = row["safety"], [*earlier, (row["channel"], added)]
    members = Counter((agent, GROUPS[place]) for agent, place in scores)
    found = store.query("hearsay", dimension="safety", as_of_tick=tick).to_dicts()
    assert [row["place"] for row in found] == ["hall", "inn", "yard"]
    for row in found:
        parts = defaultdict(list)
        for (agent, place), own in shares.items():
            for channel, share in own if GROUPS[place] == row["place"] else ():
                parts[channel].append(share / members[agent, row["place"]])
        lived, heard = parts["DIRECT"], parts["RUMOR"]
        agents = sum(group == row["place"] for _, group in members)
        assert row == pytest.approx(
            row
            | {"agents": agents, "first_hand": sum(lived) / agents, "hearsay": sum(heard) / agents}
            | {"hearsay_share": sum(map(abs, heard)) / sum(map(abs, heard + lived))}
            | {"first_hand_episodes": len(lived), "hearsay_episodes": len(heard)}
        )


def test_bins_begin_at_every_nth_tick(store, monkeypatch):
    monkeypatch.setattr(timeline, "_BINS", 20)
    starts = sorted(set(sorted(row["tick"] for row in updates(store))[:: 1 + 240 // 20]))
    pulls = defaultdict(list)
    for row in updates(store):
        bin_ = sum(start <= row["tick"] for start in starts)
        pulls[GROUPS[row["place"]], bin_].append(row["pull.safety"])
    with open_ledgers(store) as ledgers:
        bins = Survey(ledgers).timeline.bins
    assert bins["place", "bin", "n.safety"].rows() == [
        (*at, len(pulls[at])) for at in sorted(pulls)
    ]
    assert bins["sum.safety"].to_list() == pytest.approx([sum(pulls[at]) for at in sorted(pulls)])


def test_the_past_has_each_beliefs_last_update_and_mean_pull(store):
    early = [row for row in updates(store) if row["seen_tick"] <= 20]
    last = {(row["agent"], row["place"]): row["safety"] for row in early}
    beliefs = store.beliefs(as_of_tick=20)
    assert beliefs["agent", "place", "safety"].rows() == [(*at, last[at]) for at in sorted(last)]
    record = store.query("track-record", place="hall", dimension="safety", as_of_tick=20)
    pulls = [row["pull.safety"] for row in early if row["place"] == "hall"]
    assert record["episodes", "mean"].row(0) == pytest.approx((len(pulls), fmean(pulls)))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("hearsay", {}),
        ("hearsay", {"agent": "agent-2", "place": "gate"}),
        ("places", {"by": "tick", "every": 5, "since": at(60), "until": at(200)}),
        ("places", {"by": "day"}),
        ("track-record", {"since": at(60)}),
        ("ranking", {}),
    ],
)
def test_the_size_of_a_slice_changes_no_result(store, monkeypatch, name, options):
    sliced = store.query(name, **options)
    monkeypatch.undo()
    assert sliced.height
    assert_frame_equal(sliced, store.query(name, **options))


def test_ranges_are_in_order_and_small():
    values = [*random.Random(2).choices(range(100), k=400), *[50] * 90, None]
    slices = folding.sliced([pl.LazyFrame({"at": values})])
    found = [pl.concat(each).collect()["at"].sort() for each in folding.ranges(slices, "at")]
    assert pl.concat(found).to_list() == sorted(values[:-1])
    assert max((each != each[0]).sum() for each in found) <= folding.SLICES_IN_A_RANGE * 13
