import pytest

from beliefwax.schemas.rules import rules_from
from tests.model_cases import reasons, state, vital
from tests.support import Operator


def needs(module, *others):
    return vital("heartbeat", module=module, depends_on=others)


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (needs("c", "d", "a"), "depends_on: it would close a cycle, c -> a -> b -> c"),
        (needs("z", "z"), "depends_on: it would close a cycle, z -> z"),
        (needs("z", *map(str, range(19_999))), "depends_on: over the limit of 20,000"),
        (vital("heartbeat", module="m", requests=2**63), "requests: expected"),
        (vital("heartbeat", module="m", errors=-1), "errors: expected"),
        (vital("heartbeat", module="m", ms=None), "time: missing"),
        (vital("outcome", capability="c", outcome=1.4), "outcome: expected"),
        (vital("outcome", capability="c"), "outcome: missing"),
        (vital("refresh", domain="mood", value=1), "domain: `MOOD` is unknown"),
        (vital("refresh", domain="social", value=1), "domain: SOCIAL is built in"),
    ],
)
def test_a_refused_vital_says_why_and_changes_nothing(event, reason):
    operator = Operator().feed("vitals", [needs("a", "b"), needs("b", "c")])
    before = state(operator)
    later = event | ({"ms": event["ms"] + 1} if event["ms"] else {})
    (found,) = reasons(operator.feed("vitals", [later]))
    assert found.startswith(reason)
    assert state(operator) == before


def test_a_dependency_may_be_turned_round():
    assert not reasons(Operator().feed("vitals", [needs("a", "b"), needs("a"), needs("b", "a")]))


def test_a_long_cycle_is_found_and_told_briefly():
    chain = [needs(f"m{n}", f"m{(n + 1) % 5000}") for n in range(5000)]
    (found,) = reasons(Operator().feed("vitals", chain))
    assert found.endswith("m4999 -> m0 -> m1 -> m2 -> ... -> m4997 -> m4998 -> m4999")


def test_heartbeats_leave_the_window_and_a_constant_per_agent():
    operator, sizes = Operator(rules_from({"duplicates": {"window": 1000}}), shards=1), []
    for batch in range(4):
        heartbeats = [
            vital("heartbeat", batch * 5000 + n, agent=f"a{n % 100}", module="m", depends_on=["n"])
            for n in range(5000)
        ]
        sizes.append(len(state(operator.feed("vitals", heartbeats))[0]))
    assert len(set(sizes)) == 1
    assert sizes[0] < 100 * 40
    two_generations = 2 * 1024 * 10
    assert len(operator.snapshots()["vitals", 0]) < sizes[0] + two_generations + 200
