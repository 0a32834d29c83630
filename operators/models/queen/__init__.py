"""The queen's reward: was an escalation worth a person's time?

The three topics race, so every verdict is a function of the set of records. Where records
disagree the least one stands, by time and then by content, and a line that a late record
overturns is taken back with a copy whose sign is -1.
"""

from typing import cast

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from beliefwax.operators.models.queen.facts import Fact, corrections, least, short
from beliefwax.operators.models.queen.misses import judge
from beliefwax.operators.models.queen.session import Question, Session
from beliefwax.operators.runtime.per_event import Duplicate, EventModel, Ignored, Verdict
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Instant
from beliefwax.schemas.queen import (
    LINE_OF_VERDICT,
    QUEEN_LINES,
    Answer,
    Merge,
    QueenRules,
    SessionEvent,
    Veto,
)
from beliefwax.schemas.verdicts import AnswerReader


class Queen(EventModel[SessionEvent, Session]):
    name = "queen"
    state_type = Session
    ledger = QUEEN_LINES
    has_window = False

    def __init__(self, rules: QueenRules) -> None:
        self._reader = AnswerReader(rules)
        self._ignored_kinds = [kind.lower() for kind in rules.ignored_kinds]

    def keys(self, events: pa.RecordBatch) -> pa.Array:
        size = pc.utf8_length(events["node"]).cast(pa.string())
        return pc.binary_join_element_wise(size, ":", events["node"], events["session"], "")

    def apply(self, state: Session, event: SessionEvent, time: Instant | None) -> Verdict:
        time = cast(Instant, time)  # these streams refuse an event without one
        if _is_too_late(state, event, time):
            return Ignored("it is dated before the time up to which its session was pruned")
        if isinstance(event, Answer):
            return self._ask(state, event, time)
        if isinstance(event, Veto):
            return _object(state, event, time)
        return _merge(state, cast(Merge, event), time)

    def _ask(self, session: Session, event: Answer, time: Instant) -> Verdict:
        kind = event.kind.strip().lower()
        if kind not in self._reader.kinds:
            if kind in self._ignored_kinds:
                return Ignored(f"the kind `{kind}` is not an escalation")
            known = ", ".join([*self._reader.kinds, *self._ignored_kinds])
            raise InvalidEvent(f"kind: `{event.kind[:40]}` is not one of {known}")
        before = session.question(event.id)
        after = self._question(event, kind, time)
        if before is None:
            rows = corrections(event, event.id, None, after.raised)
            rows += corrections(event, event.id, None, after.closing())
        else:
            after = before.joined(after)
            if after == before and all(session.has_asked([file], time) for file in event.files):
                return Duplicate()
            rows = corrections(event, event.id, before.raised, after.raised)
            rows += corrections(event, event.id, before.closing(), after.closing())
        session.questions[event.id] = after.packed()
        if excused := session.escalate(time, event.files):
            rows += judge(session, event, excused)
        return rows

    def _question(self, event: Answer, kind: str, time: Instant) -> Question:
        """What this one record says of its question."""
        raised = Fact(
            time,
            "raised",
            kind,
            event.engineer,
            event.repo,
            short(event.question, keep_end=kind == "prose" and kind in self._reader.free_kinds),
            tool=event.tool,
            command=event.command,
            files=event.files,
        )
        answered = dismissed = None
        if (verdict := self._reader.verdict(event)) is not None:
            answered = _closed(raised, event.answered_at(), LINE_OF_VERDICT[verdict], event.answer)
            who = event.answered_by or event.engineer
            answered = replace(answered, engineer=who, is_given=event.verdict is not None)
        if event.dismissed is not None:
            dismissed = _closed(raised, event.dismissed_at(), "dismissed", event.dismissed)
        closed = least(answered, dismissed)
        if event.one_sided:
            return Question(raised, None, closed or _closed(raised, None, "unlogged", None))
        return Question(raised, closed)


def _is_too_late(session: Session, event: SessionEvent, time: Instant) -> bool:
    """An answer bears its question's time, so one to a question that is held is never too late."""
    if session.pruned_before is None or time >= session.pruned_before:
        return False
    if isinstance(event, Answer):
        return event.id not in session.questions
    return not (isinstance(event, Veto) and event.id in session.objections)


def _closed(raised: Fact, time: Instant | None, line: str, text: str | None) -> Fact:
    waited = None if time is None else (time - raised.time) / 1e6
    return replace(
        raised, time=time or raised.time, line=line, text=short(text), waited_seconds=waited
    )


def _object(session: Session, event: Veto, time: Instant) -> Verdict:
    if not event.session:
        return Ignored("it names no session")
    if event.kind == "regret" and not event.strong:
        return Ignored("the regret is not strong")
    text = short(event.correction)
    fact = Fact(time, "missed", event.kind, event.owner, event.repo, text, files=event.files)
    entry = session.add_veto(event.id, fact, event.kind == "regret" or event.merged)
    return Duplicate() if entry is None else judge(session, event, [entry])


def _merge(session: Session, event: Merge, time: Instant) -> Verdict:
    affected = session.add_merge(event.commit, time, event.landed)
    return Duplicate() if affected is None else judge(session, event, affected)
