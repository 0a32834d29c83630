"""Takes forgotten subjects out of the models' saved state."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from beliefwax.operators.models.memory import Mind
from beliefwax.operators.models.places.beliefs import Beliefs
from beliefwax.operators.models.queen.facts import Fact
from beliefwax.operators.models.queen.session import Session
from beliefwax.operators.runtime.hashing import Hashes, combine, hash_texts
from beliefwax.operators.runtime.key_states import KeyStates
from beliefwax.schemas.forgetting.eraser import Eraser


@dataclass
class Traces:
    """What only the ledgers can tell of a subject."""

    beliefs: set[tuple[str, str]] = field(default_factory=set)
    """Agent and place."""
    quoted: dict[tuple[str, str], str | None] = field(default_factory=dict)
    """By session and id, others' questions and vetoes in the subject's words, with any verdict."""

    def belief_keys(self) -> Hashes:
        agents, places = zip(*self.beliefs, strict=True) if self.beliefs else ((), ())
        return combine(hash_texts(agents), hash_texts(places))


class StateEraser:
    def __init__(self, eraser: Eraser, traces: Traces, names: Iterable[str]) -> None:
        self._eraser, self._quoted = eraser, traces.quoted
        self._any_name = re.compile("|".join(map(re.escape, names)), re.IGNORECASE)
        self._beliefs = traces.belief_keys()

    def erase(self, model: str, state: Beliefs | KeyStates[Any]) -> None:
        if isinstance(state, Beliefs):
            state.keep(~np.isin(state.keys, self._beliefs))
        else:
            state.rewrite(getattr(self, f"_{model}"))

    def _scenes(self, room: str, encoded: bytes) -> tuple[str, bytes] | None:
        return None if self._eraser.is_subject(room, "room") else self._unmentioned(room, encoded)

    def _vitals(self, agent: str, encoded: bytes) -> tuple[str, bytes] | None:
        is_own = self._eraser.is_subject(agent, "agent", "session")
        return None if is_own else self._unmentioned(agent, encoded)

    def _memory(self, agent: str, encoded: bytes) -> tuple[str, bytes] | None:
        if self._eraser.is_subject(agent, "agent", "session"):
            return None
        mind = msgspec.msgpack.decode(encoded, type=Mind)
        mind.models = {
            k: m for k, m in mind.models.items() if not self._eraser.is_subject(k, "entity")
        }
        mind.aliases = {alias: key for alias, key in mind.aliases.items() if key in mind.models}
        mind.is_indexed = False  # so that a text with a placeholder in it leads to its item
        return self._unmentioned(agent, msgspec.msgpack.encode(mind))

    def _queen(self, key: str, encoded: bytes) -> tuple[str, bytes] | None:
        size, _, both = key.partition(":")  # as `Queen.key` joins them
        node, name = both[: int(size)], both[int(size) :]
        if self._eraser.is_subject(name, "agent", "session"):
            return None
        session = msgspec.msgpack.decode(encoded, type=Session)

        def is_own(fact: Fact) -> bool:
            return self._eraser.is_subject(fact.engineer, "engineer")

        def unquoted(about: str, fact: Any) -> Any:
            return replace(fact, text=None) if fact and (name, about) in self._quoted else fact

        session.questions = {
            about: replace(
                each, closed=unquoted(about, each.closed), one_sided=unquoted(about, each.one_sided)
            )
            for about, each in session.questions.items()
            if not is_own(each.raised)
        }
        session.objections = {
            about: replace(
                each,
                versions=[(unquoted(about, fact), merged) for fact, merged in each.versions],
                miss=unquoted(about, each.miss),
                rework=unquoted(about, each.rework),
            )
            for about, each in session.objections.items()
            if not any(is_own(fact) for fact, _ in each.versions)
        }
        node, encoded = self._unmentioned(node, msgspec.msgpack.encode(session))
        return f"{len(node)}:{node}{self._value(name)}", encoded

    def _unmentioned(self, key: str, encoded: bytes) -> tuple[str, bytes]:
        if self._any_name.search(encoded.decode(errors="replace")):  # which passes over most
            encoded = msgspec.msgpack.encode(self._value(msgspec.msgpack.decode(encoded)))
        return self._value(key), encoded

    def _value(self, value: Any) -> Any:
        return self._eraser.mentions.value(value)
