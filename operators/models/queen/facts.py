"""What the queen holds of a ledger line, which of two stands, and the rows that change one."""

from typing import overload

import msgspec
from msgspec import Struct

from beliefwax.schemas.events import Instant
from beliefwax.schemas.ledgers import Row
from beliefwax.schemas.queen import VERDICT_OF_LINE, QueenLine, SessionEvent

_MAX_TEXT = 200  # state is kept for long, so it holds only a part of a text


class Fact(Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    """A ledger line, less its sign and what it is about."""

    time: Instant
    line: str
    kind: str
    engineer: str | None
    repo: str | None
    text: str | None
    waited_seconds: float | None = None
    is_given: bool = False
    """The verdict came with the event, and was not read from words."""
    tool: str | None = None
    command: str | None = None
    files: tuple[str, ...] = ()
    is_one_sided: bool = False


def short(text: str | None, *, keep_end: bool = False) -> str | None:
    if keep_end and text and len(text) > _MAX_TEXT:
        return "…" + text[1 - _MAX_TEXT :]
    return text and text[:_MAX_TEXT]


@overload
def least(one: Fact, other: Fact | None) -> Fact: ...
@overload
def least(one: Fact | None, other: Fact | None) -> Fact | None: ...
def least(one: Fact | None, other: Fact | None) -> Fact | None:
    """The one that stands: any decision before none, and then the earlier."""
    if one is None or other is None or one == other:
        return one or other
    mine, theirs = (one.line == "unlogged", one.time), (other.line == "unlogged", other.time)
    if mine != theirs:
        return one if mine < theirs else other
    return min(one, other, key=_rank_at_one_instant)


def _rank_at_one_instant(fact: Fact) -> tuple[bool | bytes, ...]:
    return (
        fact.line == "dismissed",
        fact.line == "no" and fact.text is None,  # a log may show later what a bare refusal meant
        not fact.is_given,
        not (fact.is_given and fact.line == "stamp"),
        msgspec.json.encode(fact),
    )


def corrections(
    event: SessionEvent, about: str, before: Fact | None, after: Fact | None
) -> list[Row]:
    """The lines that turn the ledger's sum from `before` into `after`."""
    if before == after:
        return []
    rows = [] if before is None else [_row(event, about, before, -1)]
    if after is not None:
        rows.append(_row(event, about, after, 1))
    return rows


def _row(event: SessionEvent, about: str, fact: Fact, sign: int) -> Row:
    # A line of its own keeps a one-sided answer out of every sum of noes and stamps.
    return QueenLine(
        "one_sided" if fact.is_one_sided else fact.line,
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
        VERDICT_OF_LINE.get(fact.line) if fact.is_one_sided else None,
        fact.tool,
        fact.command,
        fact.files or None,
    )
