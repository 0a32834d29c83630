"""What a store keeps of a forgotten subject, so that it can know the name when it comes again."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import msgspec
import numpy as np

Kind = Literal["agent", "engineer", "session", "place", "room", "entity"]

SHORTEST_MENTION = 3
_BUCKETS = 251
_IN_A_WORD = np.array([chr(code).isalnum() and code < 128 for code in range(256)])


class Subject(msgspec.Struct, frozen=True):
    """Salted hashes of a name. Whoever guesses the name can confirm the guess, and no more."""

    kind: Kind
    names: tuple[str, ...]
    """Of the values that mark a row as the subject's own."""
    spellings: tuple[tuple[int, int, str], ...]
    """Of each way in which a text may mention it, with its size and its bucket."""

    @property
    def placeholder(self) -> str:
        return f"forgotten-{self.names[0][:8]}"


class Mention(NamedTuple):
    start: int
    end: int
    subject: Subject


def digest(salt: str, text: bytes) -> str:
    return hashlib.blake2b(text, digest_size=16, key=salt.encode()).hexdigest()


def subject_of(salt: str, kind: Kind, name: str, also: Iterable[str] = ()) -> Subject:
    """`also` gives other values that mark its rows."""
    cases = ways_to_write(name)
    # A dead letter holds JSON as it came, with either kind of escapes.
    quoted = (json.dumps(case, ensure_ascii=only)[1:-1] for case in cases for only in (True, False))
    spelt = {text.encode().lower() for text in (*cases, *quoted)} if can_be_mentioned(name) else ()
    spellings = sorted((len(text), sum(text) % _BUCKETS, digest(salt, text)) for text in spelt)
    names = dict.fromkeys(digest(salt, text.encode()) for text in (name, *also))
    return Subject(kind, tuple(names), tuple(spellings))


def ways_to_write(name: str) -> set[str]:
    """Outside ASCII, where comparing bytes cannot ignore letter case, or how accents are coded."""
    cases = (name, name.lower(), name.upper(), name.title(), name.capitalize(), name.casefold())
    composed = (unicodedata.normalize("NFC", case) for case in cases)
    return {*cases, *composed, *(unicodedata.normalize("NFD", case) for case in cases)}


def can_be_mentioned(name: str) -> bool:
    """A number or an initial in a text is mostly about something else."""
    return len(name.encode()) >= SHORTEST_MENTION and any(map(str.isalpha, name))


class Finder:
    """Finds forgotten names in text, as whole words and in any ASCII letter case."""

    def __init__(self, salt: str, subjects: Iterable[Subject]) -> None:
        self._salt = salt
        self._subjects: dict[str, Subject] = {}
        self._buckets: dict[int, np.ndarray] = {}
        for subject in subjects:
            for size, bucket, hashed in subject.spellings:
                self._subjects[hashed] = subject
                self._buckets.setdefault(size, np.zeros(_BUCKETS, np.bool_))[bucket] = True

    def mentions(self, text: bytes) -> Iterator[Mention]:
        """Only a stretch between word breaks, of the right size and bucket, is hashed."""
        lowered = text.lower()
        codes = np.frombuffer(lowered + b" ", np.uint8)
        is_break = ~_IN_A_WORD[codes]
        starts = np.flatnonzero(_may_start_a_word(codes, is_break))
        sums = np.cumulative_sum(codes, dtype=np.uint32, include_initial=True)
        for size, buckets in self._buckets.items():
            whole = starts[starts + size <= len(text)]
            whole = whole[is_break[whole + size]]
            for start in whole[buckets[(sums[whole + size] - sums[whole]) % _BUCKETS]].tolist():
                if subject := self._subjects.get(digest(self._salt, lowered[start : start + size])):
                    yield Mention(start, start + size, subject)

    def replaced(self, text: bytes) -> bytes:
        """With a placeholder for each mention; of two that overlap, for the first and longest."""
        parts, done = [], 0
        for start, end, subject in sorted(self.mentions(text), key=lambda m: (m.start, -m.end)):
            if start >= done:
                parts += [text[done:start], subject.placeholder.encode()]
                done = end
        return b"".join([*parts, text[done:]])


def _may_start_a_word(codes: np.ndarray, is_break: np.ndarray) -> np.ndarray:
    r"""After a break, or after one that is escaped: as \n, \u201c or %20."""
    may = np.roll(is_break, 1)  # the last code is a break
    is_backslash = codes == ord("\\")
    may[2:] |= is_backslash[:-2]
    may[6:] |= is_backslash[:-6] & (codes[1:-5] == ord("u"))
    may[3:] |= codes[:-3] == ord("%")
    return may
