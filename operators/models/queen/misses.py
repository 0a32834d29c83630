"""Whether a veto is a missed escalation, and whether it is rework."""

from collections.abc import Iterable

from msgspec.structs import replace

from beliefwax.operators.models.queen.facts import Fact, corrections, least
from beliefwax.operators.models.queen.session import Objection, Session
from beliefwax.operators.models.queen.timelines import Entry
from beliefwax.schemas.ledgers import Row
from beliefwax.schemas.queen import SessionEvent, Veto


def judge(session: Session, event: SessionEvent, affected: Iterable[Entry]) -> list[Row]:
    """Judge these versions of vetoes anew, and give the lines that change."""
    by_veto: dict[str, list[Entry]] = {}
    for entry in affected:
        by_veto.setdefault(entry[1], []).append(entry)
    rows = []
    for veto_id, entries in by_veto.items():
        objection = session.objections[veto_id]
        miss, rework = objection.miss, objection.rework
        standing = (miss and miss.time, rework and rework.time)
        versions = [objection.versions[position] for _, _, position in entries]
        if not isinstance(event, Veto) and any(fact.time in standing for fact, _ in versions):
            # What stood may fall, and any other version may take its place.
            objection.miss = objection.rework = None
            versions = objection.versions
        for fact, says_merged in versions:
            _weigh(session, objection, fact, says_merged)
        rows += corrections(event, veto_id, miss, objection.miss)
        rows += corrections(event, veto_id, rework, objection.rework)
    return rows


def _weigh(session: Session, objection: Objection, fact: Fact, says_merged: bool | None) -> None:
    """Let one version take the place of those that stand, where it outranks them."""
    merged = session.has_merged(fact.time) if says_merged is None else says_merged
    if merged and fact.files and _outranks(fact, objection.rework):
        was_asked = session.has_asked(fact.files, fact.time)
        objection.rework = replace(fact, line="rework_asked" if was_asked else "rework")
    if merged is False or session.has_escalated(fact.time):
        return
    line, miss = "missed" if merged else "merge_unknown", objection.miss
    is_alike = miss is None or miss.line == line
    if (is_alike and _outranks(fact, miss)) or (not is_alike and merged):
        objection.miss = replace(fact, line=line)


def _outranks(fact: Fact, standing: Fact | None) -> bool:
    return standing is None or least(fact, replace(standing, line=fact.line)) is fact
