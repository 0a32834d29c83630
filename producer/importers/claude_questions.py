"""What a Claude Code session asked of a person, and what the person answered."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from beliefwax.producer.importers.calls import Call, Session, closing_question
from beliefwax.producer.importers.claude_lines import Input, Line, Question
from beliefwax.producer.importers.halves import Ending
from beliefwax.producer.importers.reader import Context
from beliefwax.schemas.queen import Answer
from beliefwax.schemas.reading import Verdict

ASKING_TOOLS = ("AskUserQuestion", "ExitPlanMode")

_FEEDBACK = re.compile(r"the user said:\n(?!The user wants to clarify)(.*)", re.DOTALL | re.I)
_INJECTED = re.compile(r"<(system-reminder|ide_\w+)>.*?(?:</\1>|$)", re.DOTALL)
_NOT_TYPED = ("<local-command-", "<task-notification", "<bash-", "Operation stopped by hook")
_SLASH_COMMAND = ("<command-name>", "<command-message>")
_RETURNED_PLAN = re.compile(
    r"Implement the following plan:(.*?)(?:If you need specific details from before|$)", re.DOTALL
)
_CLOCK_SKEW = timedelta(seconds=2)  # the prompt is often dated just before the rejection
_RETURNS_WITHIN = timedelta(hours=1)
_MOST_TELLING: tuple[Verdict, ...] = ("redirected", "asked_back", "accepted", "informed", "unclear")


class _Rejection(NamedTuple):
    """One that came with no words. The person's next message gives them."""

    question: Answer
    time: datetime


class _PlanNote(NamedTuple):
    accepted: Answer
    """To send if the plan returns in the span below."""
    since: datetime
    until: datetime


class Dialogue:
    def __init__(self, session: Session, context: Context) -> None:
        self.session = session
        self._context = context
        self._prose: Answer | None = None
        self._open: dict[str, tuple[Answer, list[Question]]] = {}
        self._rejections: list[_Rejection] = []

    def agent_said(self, id: str, time: datetime, text: str) -> None:
        question = closing_question(text)
        self._prose = self.session.question(id, "prose", time, question) if question else None

    def agent_called(self, call: Call, given: Input) -> None:
        self._prose = None
        if call.tool == "ExitPlanMode":
            plan = self.session.question(call.id, "plan", call.time, given.plan, tool=call.tool)
            self._open[call.id] = plan, []
        elif call.tool == "AskUserQuestion":
            text = "\n".join(part.question for part in given.questions)
            choice = self.session.question(call.id, "choice", call.time, text, tool=call.tool)
            labels = (option.label for part in given.questions for option in part.options)
            choice = replace(choice, files=self.session.files_in("\n".join([text, *labels])))
            if len(given.questions) == 1:
                choice = _asking(choice, given.questions[0])
            self._open[call.id] = choice, given.questions

    def call_ended(self, call: Call, ending: Ending, entry: Line) -> Iterator[Answer]:
        time, outcome, _, output = ending
        question, parts = self._open.pop(call.id, (None, []))
        if outcome == "rejected":
            question = question or call.permission(one_sided=True)  # approvals are never logged
            if feedback := _FEEDBACK.search(output):
                yield replace(question, answer=_typed(feedback[1]), answered_time=time)
            else:
                self._rejections.append(_Rejection(question, time))
        elif question is None:
            return
        elif outcome == "ok" and question.kind == "plan":
            yield replace(question, verdict="accepted", answered_time=time)
        elif outcome == "ok" and (answers := entry.answers() or _answers_in(output, parts)):
            yield self._chosen(replace(question, answered_time=time), parts, answers)
        else:
            why = "not answered" if outcome == "ok" else outcome
            yield replace(question, dismissed=why, dismissed_time=time)

    def person_said(self, text: str, time: datetime | None) -> Iterator[Answer]:
        """With no time, it was typed during the turn, and so before the turn's last words."""
        text = _typed(text)
        if not text or text.startswith(_NOT_TYPED):
            return
        prose, self._prose = self._prose, None
        if text.startswith(_SLASH_COMMAND):
            return
        if returned := _RETURNED_PLAN.match(text):
            yield from self._plan_returned(returned[1], time)
            return
        rejections, self._rejections = self._rejections, []
        if prose is not None and time is not None:  # one message answers one question: the latest
            yield from (self._approval(each, time) or _wordless(each) for each in rejections)
            yield replace(prose, answer=text, answered_time=time)
            return
        for rejection in rejections:
            answered = replace(rejection.question, answer=text, answered_time=rejection.time)
            yield self._approval(rejection, time or rejection.time) or answered

    def unfinished(self) -> Iterator[Answer]:
        yield from (question for question, _ in self._open.values())
        for rejection in self._rejections:
            yield self._approval(rejection, rejection.time + _RETURNS_WITHIN) or _wordless(
                rejection
            )

    def _chosen(self, choice: Answer, parts: list[Question], answers: dict[str, str]) -> Answer:
        """One call is one question to the queen, since the person was stopped once."""
        choice = replace(choice, answer="\n".join(answers.values()))
        if len(parts) < 2:
            return choice
        asked = {part.question: part for part in parts}
        verdicts = {
            self._context.verdicts.verdict(
                replace(_asking(choice, asked.get(text, Question(text))), answer=answer)
            )
            for text, answer in answers.items()
        }
        return replace(choice, verdict=next(v for v in _MOST_TELLING if v in verdicts))

    # "Clear context and go ahead" is logged as a rejection of the plan, which then returns as a
    # prompt, mostly in another file. Either file may be read first, so each leaves a note.

    def _approval(self, rejection: _Rejection, until: datetime) -> Answer | None:
        question, time = rejection
        if question.kind != "plan":
            return None
        notes, plan = self._context.notes, _plan_key(question.question or "")
        accepted = replace(question, verdict="accepted", answered_time=time)
        since, until = time - _CLOCK_SKEW, min(until, time + _RETURNS_WITHIN)
        notes.put(f"rejected {plan}", question.id, (notes.privacy.clean(accepted), since, until))
        returns = notes.get(f"returned {plan}", datetime)
        return accepted if any(since <= returned <= until for returned in returns) else None

    def _plan_returned(self, text: str, time: datetime | None) -> Iterator[Answer]:
        if time is not None:
            notes, plan = self._context.notes, _plan_key(text)
            notes.put(f"returned {plan}", str(time), time)
            for note in notes.get(f"rejected {plan}", _PlanNote):
                if note.since <= time <= note.until:
                    yield note.accepted


def _wordless(rejection: _Rejection) -> Answer:
    question, time = rejection
    if question.kind == "permission":
        return replace(question, verdict="redirected", answered_time=time)
    return replace(question, dismissed="rejected", dismissed_time=time)


def _asking(choice: Answer, part: Question) -> Answer:
    labels = tuple(option.label for option in part.options)
    recommended = next((label for label in labels if "(recommended)" in label.lower()), None)
    return replace(choice, question=part.question, options=labels, proceeds=recommended)


def _answers_in(output: str, parts: list[Question]) -> dict[str, str]:
    """From the result's text, for a line that has no `toolUseResult`."""
    found = (re.search(rf'"({re.escape(p.question)})"="(.*?)"[,.]', output, re.S) for p in parts)
    return {match[1]: match[2] for match in found if match}


def _typed(text: str) -> str:
    return _INJECTED.sub("", text).strip()


def _plan_key(plan: str) -> str:
    return "".join(plan[:1000].split())[:100]
