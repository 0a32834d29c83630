"""What an answer meant. The queen reads answers with this, and so may whoever sends them."""

import re

from beliefwax.schemas.queen import Answer, QueenRules, Verdict

_WORD = re.compile(r"[^\W_]+")


class AnswerReader:
    def __init__(self, rules: QueenRules) -> None:
        self._kinds = rules.reading.kinds
        self._yes_words = set(rules.yes_words)

    def verdict(self, event: Answer) -> Verdict | None:
        """The given verdict, else that of the answer's words; None if there is neither."""
        if event.verdict is not None or event.answer is None:
            return event.verdict
        said = _WORD.findall(event.answer.lower())
        if event.answer == event.proceeds or (said and self._yes_words.issuperset(said)):
            return "accepted"
        return self._kinds[event.kind]
