import random

from beliefwax.operators.runtime.hashing import combine, hash_texts
from beliefwax.operators.runtime.shard import DIFFERING_REPEATS
from beliefwax.schemas.rules import rules_from
from tests.support import Operator, episode


def windowed(size):
    return Operator(rules_from({"duplicates": {"window": size}}), shards=1)


def test_the_last_identities_are_always_remembered_and_older_ones_let_go():
    operator = windowed(1500)
    for start in range(0, 9000, 1300):
        operator.feed("episodes", map(episode, range(start, start + 1300))).restart()
        before = operator.outcomes["applied"]
        operator.feed("episodes", map(episode, range(max(0, start - 200), start + 1300)))
        assert operator.outcomes["applied"] == before
    assert operator.feed("episodes", [episode(0)]).outcomes["applied"] == before + 1


def test_what_is_forgotten_does_not_depend_on_the_batches():
    chance = random.Random(1)
    events = [episode(chance.randrange(3000)) for _ in range(8000)]
    outcomes = []
    for size in (8000, 333, 1024):
        operator = windowed(300)
        for start in range(0, len(events), size):
            operator.feed("episodes", events[start : start + size]).restart()
        outcomes.append([row["offset"] for row in operator.rows["belief_updates"]])
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert 3000 < len(outcomes[0]) < 8000


def test_an_id_is_reused_freely_by_other_agents_and_ticks():
    events = [episode(), episode(tick=1), episode(owner_agent_id="other"), episode(tick=1)]
    assert Operator().feed("episodes", events).outcomes == {"applied": 3, "duplicates": 1}


def test_a_dead_letter_is_not_remembered():
    events = [episode(importance=2), episode()]
    assert Operator().feed("episodes", events).outcomes == {"dead_letters": 1, "applied": 1}


def test_only_a_repeat_with_other_content_warns():
    operator = Operator().feed("episodes", [episode(), episode(unread_field=1)])
    assert operator.outcomes["warning"] == 0
    operator.restart().feed("episodes", [episode(tags=["queue_denied"])])
    assert operator.counters.counts["episodes", "warning", DIFFERING_REPEATS] == 1


def test_hashes_are_part_of_the_store_format():
    hashes = hash_texts(["agent-1", "dépôt"])
    assert [*hashes.tolist(), *combine(hashes[:1], hashes[1:]).tolist()] == [
        11888031653747083182,
        11595003933535297926,
        12802802583715098058,
    ]
