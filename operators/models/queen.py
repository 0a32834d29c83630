"""The queen's reward: was an escalation worth a person's time?

The three topics race, so every verdict is a function of the set of records. Where records
disagree the least one stands, by time and then by content, and a line that a late record
overturns is taken back with a copy whose sign is -1.
"""

import re
from bisect import bisect_right, insort
from functools import lru_cache
from typing import cast

import msgspec
from msgspec import Struct

from beliefwax.operators.runtime.per_event import Duplicate, EventModel, Ignored, Verdict
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Instant
from beliefwax.schemas.ledgers import Row
from beliefwax.schemas.queen import (
    QUEEN_LINES,
    Answer,
    Merge,
    QueenLine,
    QueenRules,
    SessionEvent,
    Veto,
)

_WORD = re.compile(r"[^\W_]+")
_MAX_TEXT = 200  # state is kept for good, so it holds only the start of a text


class Fact(Struct, array_like=True, frozen=True, gc=False):
    """A ledger line, less its sign and what it is about."""

    time: Instant
    line: str
    kind: str
    engineer: str | None
    repo: str | None
    text: str | None
    waited_seconds: float | None = None


class Question(Struct, array_like=True, gc=False):
    raised: Fact
    closed: Fact | None = None


class Objection(Struct, array_like=True, gc=False):
    """Every version of one veto, each with its own word on whether the work had merged."""

    versions: list[tuple[Fact, bool | None]] = []
    standing: Fact | None = None


class Session(Struct, array_like=True, gc=False):
    first_escalation: Instant | None = None
    landed_since: Instant | None = None
    """From this time on, some commit is on HEAD to stay."""
    questions: dict[str, Question] = {}
    objections: dict[str, Objection] = {}
    commits: dict[str, list[tuple[Instant, bool]]] = {}
    """Each commit's sorted (time, left HEAD) records; at one instant, leaving comes last."""


class Queen(EventModel[SessionEvent, Session]):
    name = "queen"
    state_type = Session
    ledger = QUEEN_LINES

    def __init__(self, rules: QueenRules) -> None:
        self._escalations = {kind.lower(): text for kind, text in rules.escalations.items()}
        self._ignored_kinds = [kind.lower() for kind in rules.ignored_kinds]
        self._yes_words = {word for text in rules.yes_words for word in words(text)}

    def key(self, event: SessionEvent) -> str:
        return f"{len(event.node)}:{event.node}{event.session}"

    def apply(self, state: Session, event: SessionEvent, time: Instant | None) -> Verdict:
        time = cast(Instant, time)  # these streams refuse an event without one
        if isinstance(event, Answer):
            return self._ask(state, event, time)
        if isinstance(event, Veto):
            return _object(state, event, time)
        return _merge(state, cast(Merge, event), time)

    def _is_stamp(self, event: Answer, answer: str, kind: str) -> bool:
        said = words(answer)
        if len(said) == 1 and (option := _option(said[0], event.options)) is not None:
            said = words(option)
        proceeds = words(event.proceeds or self._escalations[kind])
        if proceeds and said[: len(proceeds)] == proceeds:
            return True
        return bool(said) and self._yes_words.issuperset(said)

    def _ask(self, session: Session, event: Answer, time: Instant) -> Verdict:
        kind = event.kind.strip().lower()
        if kind not in self._escalations:
            if kind in self._ignored_kinds:
                return Ignored(f"the kind `{kind}` is not an escalation")
            known = ", ".join([*self._escalations, *self._ignored_kinds])
            raise InvalidEvent(f"kind: `{event.kind[:40]}` is not one of {known}")
        raised = Fact(time, "raised", kind, event.engineer, event.repo, _short(event.question))
        closed = self._closing(event, raised)
        before = session.questions.get(event.id)
        if before is None:
            session.questions[event.id] = Question(raised, closed)
            rows = [_line(event, event.id, raised, 1)]
            if closed is not None:
                rows.append(_line(event, event.id, closed, 1))
        else:
            after = Question(_least(before.raised, raised), _either(before.closed, closed))
            if after == before:
                return Duplicate()
            session.questions[event.id] = after
            rows = _correct(event, event.id, before.raised, after.raised)
            rows += _correct(event, event.id, before.closed, after.closed)
        if session.first_escalation is None or time < session.first_escalation:
            session.first_escalation = time
            rows += _judge_all(session, event)
        return rows

    def _closing(self, event: Answer, raised: Fact) -> Fact | None:
        answered = dismissed = None
        if event.answer is not None:
            line = "stamp" if self._is_stamp(event, event.answer, raised.kind) else "no"
            who = event.answered_by or event.engineer
            answered = _closed(raised, event.answered_at(), line, who, event.answer)
        if event.dismissed is not None:
            when = event.dismissed_at()
            dismissed = _closed(raised, when, "dismissed", event.engineer, event.dismissed)
        return _either(answered, dismissed)


def _closed(raised: Fact, time: Instant | None, line: str, who: str | None, text: str) -> Fact:
    waited = None if time is None else (time - raised.time) / 1e6
    return Fact(time or raised.time, line, raised.kind, who, raised.repo, _short(text), waited)


@lru_cache(maxsize=256)  # options and short answers come again and again
def words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.lower()))


def _option(word: str, options: tuple[str, ...]) -> str | None:
    """The option that `1`, `2`, ... or `a`, `b`, ... stands for."""
    for index, option in enumerate(options):
        if word == str(index + 1) or (index < 26 and word == chr(ord("a") + index)):
            return option
    return None


def _object(session: Session, event: Veto, time: Instant) -> Verdict:
    if not event.session:
        return Ignored("it names no session")
    if event.kind == "regret" and not event.strong:
        return Ignored("the regret is not strong")
    fact = Fact(time, "missed", event.kind, event.owner, event.repo, _short(event.correction))
    version = (fact, event.kind == "regret" or event.merged)
    objection = session.objections.setdefault(event.id, Objection())
    if version in objection.versions:
        return Duplicate()
    objection.versions.append(version)
    return _judge(session, event, event.id, objection)


def _merge(session: Session, event: Merge, time: Instant) -> Verdict:
    history = session.commits.setdefault(event.commit, [])
    record = (time, not event.landed)
    if record in history:
        return Duplicate()
    insort(history, record)
    since = session.landed_since
    if len(history) == 1 and since is not None and since <= time:
        return []  # the usual case: one more commit of work that had merged already
    latest = (records[-1] for records in session.commits.values())
    session.landed_since = min((when for when, left in latest if not left), default=None)
    return _judge_all(session, event)


def _has_merged(session: Session, time: Instant) -> bool | None:
    """None when no merge record is that old."""
    if session.landed_since is not None and session.landed_since <= time:
        return True
    merged = None
    for history in session.commits.values():
        if count := bisect_right(history, (time, True)):
            merged = not history[count - 1][1]
            if merged:
                break
    return merged


def _judge_all(session: Session, event: SessionEvent) -> list[Row]:
    return [
        row
        for veto_id, objection in session.objections.items()
        for row in _judge(session, event, veto_id, objection)
    ]


def _judge(session: Session, event: SessionEvent, veto_id: str, objection: Objection) -> list[Row]:
    missed = unknown = None
    for fact, says_merged in objection.versions:
        if session.first_escalation is not None and session.first_escalation <= fact.time:
            continue
        merged = _has_merged(session, fact.time) if says_merged is None else says_merged
        if merged:
            missed = _either(missed, fact)
        elif merged is None:
            unknown = _either(unknown, fact)
    if missed is None and unknown is not None:
        missed = msgspec.structs.replace(unknown, line="merge_unknown")
    before, objection.standing = objection.standing, missed
    return _correct(event, veto_id, before, missed)


def _least(one: Fact, other: Fact) -> Fact:
    if one.time != other.time:
        return one if one.time < other.time else other
    if one == other:
        return one
    # At one instant, an answer outranks a dismissal.
    return min(one, other, key=lambda fact: (fact.line == "dismissed", msgspec.json.encode(fact)))


def _either(one: Fact | None, other: Fact | None) -> Fact | None:
    return _least(one, other) if one and other else one or other


def _correct(event: SessionEvent, about: str, before: Fact | None, after: Fact | None) -> list[Row]:
    """The lines that turn the ledger's sum from `before` into `after`."""
    if before == after:
        return []
    changes = ((before, -1), (after, 1))
    return [_line(event, about, fact, sign) for fact, sign in changes if fact is not None]


def _line(event: SessionEvent, about: str, fact: Fact, sign: int) -> Row:
    return QueenLine(
        fact.line,
        sign,
        fact.time,
        event.node,
        event.session,
        about,
        fact.kind,
        fact.engineer,
        fact.repo,
        fact.text,
        fact.waited_seconds,
    )


def _short(text: str | None) -> str | None:
    return text and text[:_MAX_TEXT]
