"""The queen's reward: questions, vetoes and merges, their rules, and the ledger."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from beliefwax.schemas.events import Event, Id, Instant, Millis, doc, instant_of
from beliefwax.schemas.ledgers import Row, columns_of, model_ledger
from beliefwax.schemas.reading import Reading, Verdict

Texts = Annotated[tuple[str, ...], Meta(max_length=1000)]

LINE_OF_VERDICT: dict[Verdict, str] = {
    "accepted": "stamp",
    "redirected": "no",
    "asked_back": "asked_back",
    "informed": "informed",
    "unclear": "unclear",
}
VERDICT_OF_LINE = {line: verdict for verdict, line in LINE_OF_VERDICT.items()}


class SessionEvent(Event, kw_only=True):
    needs_time: ClassVar[bool] = True

    session: Annotated[str, doc("The agent's session.")]
    node: Annotated[str, doc("The machine within which the session's name is unique.")] = ""

    def key(self) -> str:
        return self.session


class Answer(SessionEvent, kw_only=True):
    """A question put to a person. It is sent again, whole, once answered or dismissed."""

    stream: ClassVar[str] = "answers"

    id: Annotated[Id, doc("The question's id, the same when it is sent again.")]
    kind: Annotated[Id, doc("One of the kinds under `[queen]` in the rules.")]
    engineer: Annotated[str | None, doc("Who was asked.")] = None
    repo: Annotated[str | None, doc("The repository.")] = None
    question: Annotated[str | None, doc("What was asked.")] = None
    options: Annotated[Texts, doc("An answer such as `2` or `b` picks one.")] = ()
    proceeds: Annotated[str | None, doc("The option that goes ahead, or is recommended.")] = None
    answer: Annotated[str | None, doc("Absent while the question is open.")] = None
    answered_by: Annotated[str | None, doc("Who answered; by default, who was asked.")] = None
    answered_time: Annotated[datetime | None, doc("When; by default, when it was asked.")] = None
    answered_ms: Annotated[Millis | None, doc("The same, in epoch milliseconds.")] = None
    dismissed: Annotated[str | None, doc("Why it was closed with no answer.")] = None
    dismissed_time: Annotated[datetime | None, doc("When; by default, when it was asked.")] = None
    dismissed_ms: Annotated[Millis | None, doc("The same, in epoch milliseconds.")] = None
    verdict: Annotated[Verdict | None, doc("What the answer meant; by default, it is read.")] = None
    one_sided: Annotated[bool, doc("Its log omits some decisions, so it enters no share.")] = False
    tool: Annotated[str | None, doc("The tool that it is about.")] = None
    command: Annotated[str | None, doc("The command that it is about, such as `go test`.")] = None
    files: Annotated[Texts, doc("The files that it is about.")] = ()

    def answered_at(self) -> Instant | None:
        return instant_of("answered_time", self.answered_time, self.answered_ms)

    def dismissed_at(self) -> Instant | None:
        return instant_of("dismissed_time", self.dismissed_time, self.dismissed_ms)

    def check(self) -> None:
        self.answered_at()
        self.dismissed_at()


class Veto(SessionEvent, kw_only=True):
    """A person's "no" to work that was already done."""

    stream: ClassVar[str] = "vetoes"

    id: Annotated[Id, doc("A miss counts once per id and session.")]
    session: Annotated[str, doc("The session whose work it was; without one, no miss.")] = ""
    engineer: Annotated[str | None, doc("Who said no.")] = None
    owner: Annotated[str | None, doc("Whose session it was; misses are grouped by this.")] = None
    repo: Annotated[str | None, doc("The repository.")] = None
    kind: Annotated[Literal["veto", "regret"], doc("A regret is a later fix of the work.")] = "veto"
    merged: Annotated[bool | None, doc("When absent, the `merges` stream decides.")] = None
    strong: Annotated[bool, doc("Only a strong regret can be a miss.")] = True
    correction: Annotated[str | None, doc("The reason.")] = None
    files: Annotated[Texts, doc("The files that had to change, for rework.")] = ()


class Merge(SessionEvent, kw_only=True):
    """A session's commit reached HEAD, or left it."""

    stream: ClassVar[str] = "merges"

    commit: Annotated[Id, doc("The commit.")]
    landed: Annotated[bool, doc("False when the commit leaves HEAD.")] = True


class QueenRules(Struct, frozen=True, forbid_unknown_fields=True):
    escalations: dict[Id, Id]
    ignored_kinds: tuple[Id, ...]
    yes_words: tuple[Id, ...]
    reading: Reading


class QueenLine(Row):
    line: Annotated[
        str,
        "Of a question: `raised`, then `no`, `stamp`, `asked_back`, `informed`, `unclear`, "
        "`one_sided` or `dismissed`. Of a veto: `missed` or `merge_unknown`, and `rework` or "
        "`rework_asked`.",
    ]
    sign: Annotated[int, "1, or -1 to take back an earlier line that a late record overturned."]
    time: Annotated[Instant, "When the question was raised or closed, or the veto made."]
    node: Annotated[str, "The node."]
    session: Annotated[str, "The session."]
    id: Annotated[str, "The question or veto."]
    kind: Annotated[str, "The question's kind, or `veto` or `regret`."]
    engineer: Annotated[str | None, "Who was asked, who answered, or whose session missed."]
    repo: Annotated[str | None, "The repository."]
    text: Annotated[str | None, "The question, answer, reason for dismissal or correction."]
    waited_seconds: Annotated[float | None, "From the question to its closing."]
    verdict: Annotated[str | None, "On a `one_sided` line: the verdict, if the log has one."]
    tool: Annotated[str | None, "The tool that the question was about."]
    command: Annotated[str | None, "The command that the question was about."]
    files: Annotated[tuple[str, ...] | None, "The files of the question or veto."]


QUEEN_LINES = model_ledger(
    "queen_lines",
    "Signed counts: the sum of `sign` over any group is right at every moment.",
    columns_of(QueenLine),
)
