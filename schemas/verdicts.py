"""What an answer meant. The queen reads answers with this, and so may whoever sends them."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from beliefwax.schemas.queen import Answer, QueenRules
from beliefwax.schemas.reading import Verdict, WordRules

Words = tuple[str, ...]

_WORD = re.compile(r"[^\W_]+")


class Agreement(NamedTuple):
    """How the default word rules did on model-labelled answers that they were not written for."""

    share: float
    answers: int


AGREEMENT = Agreement(113 / 150, 150)
"""docs/escalations.md gives the method. Measure it again when the default rules change."""


class AnswerReader:
    def __init__(self, rules: QueenRules) -> None:
        self._proceeds = {kind.lower(): text for kind, text in rules.escalations.items()}
        # A kind that the rules define in another way keeps that meaning.
        taken = {*self._proceeds, *map(str.lower, rules.ignored_kinds)}
        self.free_kinds = {
            kind.lower(): verdict
            for kind, verdict in rules.reading.kinds.items()
            if kind.lower() not in taken
        }
        self.kinds = (*self._proceeds, *self.free_kinds)
        """The kinds that are escalations."""
        self._word_rules = WordRules(rules.reading)
        self._yes_words = {word for text in rules.yes_words for word in _words(text)}
        self._yes_signs = [text for text in rules.yes_words if not _words(text)]

    def verdict(self, event: Answer) -> Verdict | None:
        """The given verdict, else that of the answer's words; None if there is neither.

        The event's kind must be one of `kinds`.
        """
        if event.verdict is not None or event.answer is None:
            return event.verdict
        kind = event.kind.strip().lower()
        answer = _spelt_out(event.answer, event.options)
        if not _words(answer):
            return self._wordless(answer, event)
        if kind in self.free_kinds:
            return self._read(answer, kind, event)
        proceeds = event.proceeds or self._proceeds[kind]
        return "accepted" if self._is_stamp(answer, proceeds, event.options) else "redirected"

    def _read(self, answer: str, kind: str, event: Answer) -> Verdict:
        picked = _picked(answer, event.options)
        if event.proceeds and (picked or _label(answer) == _label(event.proceeds)):
            is_it = _label(event.proceeds) in map(_label, picked or [answer])
            return "accepted" if is_it else "redirected"
        if not picked and self._yes_words.issuperset(_words(answer)):
            return "accepted"
        found = self._word_rules.verdict(kind, event.question or "", answer, bool(picked))
        return found or self.free_kinds[kind]

    def _wordless(self, answer: str, event: Answer) -> Verdict:
        if answer == event.proceeds or any(sign in answer for sign in self._yes_signs):
            return "accepted"
        has_sign = any(unicodedata.category(each) == "So" for each in answer)
        return "redirected" if has_sign else "unclear"

    def _is_stamp(self, answer: str, proceeds: str, options: Words) -> bool:
        if not (_begins(answer, proceeds) or self._yes_words.issuperset(_words(answer))):
            return False
        chosen = _option_in(answer, options)
        return chosen is None or _option_for(proceeds, options) in (None, chosen)


@lru_cache(maxsize=256)  # options and short answers come again and again
def _words(text: str) -> Words:
    return tuple(_WORD.findall(text.lower()))


@lru_cache(maxsize=256)
def _spelt_out(answer: str, options: Words) -> str:
    """The option that `1`, `2`, ... or `a`, `b`, ... stands for; else the answer."""
    said = _words(answer)
    if len(said) == 1 and answer not in options:
        for index, option in enumerate(options):
            if said[0] == str(index + 1) or (index < 26 and said[0] == chr(ord("a") + index)):
                return option
    return answer


def _begins(text: str, start: str) -> bool:
    return bool(words := _words(start)) and _words(text)[: len(words)] == words


def _option_for(proceeds: str, options: Words) -> str | None:
    """The option that goes ahead: the shortest that begins with `proceeds`."""
    if proceeds in options:
        return proceeds
    return min((each for each in options if _begins(each, proceeds)), key=len, default=None)


@lru_cache(maxsize=256)
def _option_in(answer: str, options: Words) -> str | None:
    """The option that was chosen: the longest that the answer begins with."""
    if answer in options:
        return answer
    return max((each for each in options if _begins(answer, each)), key=len, default=None)


def _label(option: str) -> str:
    return option.lower().removesuffix("(recommended)").strip(" .")


def _picked(answer: str, options: Words) -> list[str]:
    """The options that the answer consists of: one, or several joined by commas."""
    labels = set(map(_label, options))
    parts = [answer] if _label(answer) in labels else answer.split(",")
    return parts if labels.issuperset(map(_label, parts)) else []
