"""Dropping the queen's old records. What is dated before the cut is ignored from then on."""

from beliefwax.operators.models.queen.session import Question, Session
from beliefwax.operators.runtime.key_states import KeyStates
from beliefwax.schemas.events import Instant

_COMMITS_KEPT = 8


def prune_sessions(sessions: KeyStates[Session], before: Instant, spared: int = 0) -> int:
    """Gives the number that had finished: they have no open question, and no later record.

    One that goes on loses its old records too, if it has more than `spared`. It may never finish.
    """
    return sum(_prune(sessions[key], before, spared) for key in sessions.names())


def _prune(session: Session, before: Instant, spared: int) -> bool:
    questions = {
        key: session.questions[key]
        for key, question in session.all_questions().items()
        if not _is_settled(question, before)
    }
    objections = {
        key: objection
        for key, objection in session.objections.items()
        if any(fact.time >= before for fact, _ in objection.versions)
    }
    commits = {key: own for key, own in session.commits.items() if own[-1][0] >= before}
    held = len(session.questions) + len(session.objections) + len(session.commits)
    left = len(questions) + len(objections) + len(commits)
    if held - left <= (spared if left else 0):
        return False
    if left:  # a later veto needs to know whether some commit is on HEAD
        older = [(key, own) for key, own in session.commits.items() if key not in commits]
        older.sort(key=lambda commit: (not commit[1][-1][1], commit[1][-1][0]))
        commits.update(older[-_COMMITS_KEPT:])
    else:
        session.first_asked = {}
    session.questions, session.objections, session.commits = questions, objections, commits
    session.pruned_before = max(before, session.pruned_before or before)
    session.drop_index()
    return not left


def _is_settled(question: Question, before: Instant) -> bool:
    closing = question.closing()
    return closing is not None and max(closing.time, question.raised.time) < before
