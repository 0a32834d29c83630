"""Takes forgotten subjects out of the models' saved state."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from beliefwax.operators.models.memory_state import Mind
from beliefwax.operators.models.places.beliefs import Beliefs
from beliefwax.operators.models.queen.facts import Fact, short
from beliefwax.operators.models.queen.session import Objection, Question, Session
from beliefwax.operators.models.scene_state import Room
from beliefwax.operators.runtime.hashing import Hashes, combine, hash_texts
from beliefwax.operators.runtime.key_states import KeyStates
from beliefwax.schemas.forgetting.eraser import Eraser
from beliefwax.schemas.forgetting.subjects import ways_to_write

Keyed = tuple[str, bytes] | None
"""A key and its encoded state, or None if both go."""

_SHORTEST_FRAGMENT = 4


class QueenKey(NamedTuple):
    """A question or a veto."""

    node: str
    session: str
    id: str
    is_veto: bool


@dataclass
class Traces:
    """What only the ledgers can tell of a subject."""

    beliefs: set[tuple[str, str]] = field(default_factory=set)
    """Agent and place."""
    asked: set[QueenKey] = field(default_factory=set)
    """The questions put to it, whoever answered them."""
    quoted: dict[QueenKey, str | None] = field(default_factory=dict)
    """Others' questions and vetoes that hold its words, each with any verdict."""

    def belief_keys(self) -> Hashes:
        agents, places = zip(*self.beliefs, strict=True) if self.beliefs else ((), ())
        return combine(hash_texts(agents), hash_texts(places))


def without_fragments(text: str | None, placeholders: Mapping[str, str]) -> str | None:
    """The queen cuts a long text, at its end or its start, and may do so within a name."""
    if text is None or short(text + " ") != text:
        return text
    for name, placeholder in placeholders.items():
        sizes = range(_SHORTEST_FRAGMENT, len(name))
        heads = "|".join(re.escape(name[:size]) for size in sizes)
        tails = "|".join(re.escape(name[-size:]) for size in reversed(sizes))
        if sizes:
            cut = rf"(?<![^\W_])(?:{heads})\Z|(?<=\A…)(?:{tails})(?![^\W_])"
            text = re.sub(cut, placeholder, text, flags=re.IGNORECASE)
    return text


class StateEraser:
    def __init__(self, eraser: Eraser, traces: Traces, placeholders: Mapping[str, str]) -> None:
        self._eraser, self._mentions = eraser, eraser.mentions
        self._quoted, self._placeholders = traces.quoted, placeholders
        self._beliefs = traces.belief_keys()
        names = (way for name in placeholders for way in ways_to_write(name.strip()))
        self._any_name = re.compile("|".join(map(re.escape, names)), re.IGNORECASE)

    def erase(self, model: str, state: Beliefs | KeyStates[Any]) -> None:
        if isinstance(state, Beliefs):
            state.keep(~np.isin(state.keys, self._beliefs))
        else:
            by_model: dict[str, Callable[[str, bytes], Keyed]]
            by_model = {"scenes": self._room, "vitals": self._agent}
            by_model |= {"memory": self._mind, "queen": self._session}
            state.rewrite(by_model[model])

    def _room(self, name: str, encoded: bytes) -> Keyed:
        if self._eraser.is_subject(name, "room"):
            return None
        room = msgspec.msgpack.decode(encoded, type=Room)
        for slot in room.slots.values():  # those who are right hold the hash of the content
            if slot.content and (content := self._name(slot.content)) != slot.content:
                for belief in slot.beliefs.values():
                    if belief.content == slot.mark:
                        belief.content = xxh3_64_intdigest(content.encode())
        return self._name(name), self._unmentioned(msgspec.msgpack.encode(room))

    def _agent(self, name: str, encoded: bytes) -> Keyed:
        if self._eraser.is_subject(name, "agent", "session"):
            return None
        return self._name(name), self._unmentioned(encoded, has_siblings=False)

    def _mind(self, name: str, encoded: bytes) -> Keyed:
        if self._eraser.is_subject(name, "agent", "session"):
            return None
        mind = msgspec.msgpack.decode(encoded, type=Mind)
        for key in list(mind.models):
            if self._eraser.is_subject(key, "entity"):
                del mind.models[key]
        mind.aliases = {alias: key for alias, key in mind.aliases.items() if key in mind.models}
        mind.is_indexed = False  # so that a text with a placeholder in it leads to its item
        encoded = self._unmentioned(msgspec.msgpack.encode(mind), has_siblings=False)
        return self._name(name), encoded

    def _session(self, key: str, encoded: bytes) -> Keyed:
        size, _, both = key.partition(":")  # as `Queen.keys` joins them
        node, name = both[: int(size)], both[int(size) :]
        if self._eraser.is_subject(name, "agent", "session"):
            return None
        session = msgspec.msgpack.decode(encoded, type=Session)
        questions = {
            about: self._question(each, QueenKey(node, name, about, False) in self._quoted)
            for about, each in session.all_questions().items()
            if not self._is_own(each.raised)
        }
        objections = {
            about: self._objection(each, QueenKey(node, name, about, True) in self._quoted)
            for about, each in session.objections.items()
            if not any(self._is_own(fact) for fact, _ in each.versions)
        }
        if not (questions or objections or session.commits) and (
            session.questions or session.objections
        ):
            return None
        if len(questions) < len(session.questions):
            files = {file for each in questions.values() for file in each.raised.files}
            session.first_asked = {f: at for f, at in session.first_asked.items() if f in files}
        session.questions = {about: each.packed() for about, each in questions.items()}
        session.objections = objections
        node, encoded = self._mentions.value(node), msgspec.msgpack.encode(session)
        return f"{len(node)}:{node}{self._name(name)}", self._unmentioned(encoded)

    def _is_own(self, fact: Fact) -> bool:
        return self._eraser.is_subject(fact.engineer, "engineer")

    def _question(self, question: Question, is_quoted: bool) -> Question:
        closings = (self._fact(each, is_quoted) for each in (question.closed, question.one_sided))
        return Question(self._fact(question.raised, False), *closings)

    def _objection(self, objection: Objection, is_quoted: bool) -> Objection:
        versions = [(self._fact(fact, is_quoted), merged) for fact, merged in objection.versions]
        standing = (self._fact(each, is_quoted) for each in (objection.miss, objection.rework))
        return Objection(versions, *standing)

    def _fact(self, fact: Fact | None, is_quoted: bool) -> Any:
        if fact is None:
            return None
        if is_quoted or self._is_own(fact):
            return replace(fact, text=None)
        return replace(fact, text=without_fragments(fact.text, self._placeholders))

    def _unmentioned(self, encoded: bytes, *, has_siblings: bool = True) -> bytes:
        if not self._any_name.search(encoded.decode(errors="replace")):  # which passes over most
            return encoded
        spared = self._mentions.spared if has_siblings else ()
        return msgspec.msgpack.encode(self._mentions.value(msgspec.msgpack.decode(encoded), spared))

    def _name(self, name: str) -> str:
        """As the ledgers have it."""
        renamed: str = self._mentions.value(name, self._mentions.spared)
        return renamed
