"""The word rules that read an answer given in a person's own words."""

import re
from typing import Literal

from msgspec import Struct

from beliefwax.schemas.events import Id

Verdict = Literal["accepted", "redirected", "asked_back", "informed", "unclear"]

_READ = 400  # characters: a verdict comes first, and a pasted log must not cost time
_NAME = re.compile(r"\{([a-z_]+)\}")
_URL = re.compile(r"https?://\S+")  # its `?` asks nothing


class WordRule(Struct, frozen=True, forbid_unknown_fields=True):
    verdict: Verdict
    kinds: tuple[Id, ...] = ()
    """Any kind, when empty."""
    is_option: bool = False
    """It fits only an answer that is one of the options."""
    answer: str = ""
    question: str = ""


class Reading(Struct, frozen=True, forbid_unknown_fields=True):
    kinds: dict[Id, Verdict]
    phrases: dict[Id, tuple[Id, ...]]
    rules: tuple[WordRule, ...]

    def __post_init__(self) -> None:
        WordRules(self)  # a bad pattern is refused with the rules, before any event is read


class WordRules:
    def __init__(self, reading: Reading) -> None:
        self._phrases = reading.phrases
        for name, phrases in self._phrases.items():
            for phrase in phrases:
                _compile(phrase, f"`{phrase}`, under phrases.{name},")
        self._rules = [
            (rule, self._pattern(rule.answer), self._pattern(rule.question))
            for rule in reading.rules
        ]

    def verdict(self, kind: str, question: str, answer: str, is_option: bool) -> Verdict | None:
        """That of the first rule that fits."""
        said, asked = _plain(answer.lstrip()[:_READ]), _plain(question.rstrip()[-_READ:])
        for rule, in_answer, in_question in self._rules:
            applies = (is_option or not rule.is_option) and (not rule.kinds or kind in rule.kinds)
            if applies and in_answer.search(said) and in_question.search(asked):
                return rule.verdict
        return None

    def _pattern(self, text: str) -> re.Pattern[str]:
        def any_of(name: re.Match[str]) -> str:
            if name[1] not in self._phrases:
                raise ValueError(f"`{text}` names {name[0]}, which is not among the phrases")
            return rf"(?<!\w)(?:{'|'.join(self._phrases[name[1]]) or '(?!)'})(?!\w)"

        return _compile(_NAME.sub(any_of, text), f"`{text}`")


def _compile(pattern: str, origin: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise ValueError(f"{origin} is not a regular expression: {error.msg}") from None


def _plain(text: str) -> str:
    """On one line, with straight apostrophes, and without links, emphasis or a last full stop."""
    text = _URL.sub("url", text).replace("\u2019", "'")
    return " ".join(word.strip("*_") for word in text.split()).rstrip(".! ")
