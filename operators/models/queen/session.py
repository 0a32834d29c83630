"""A session's records. Each change names the vetoes whose verdict it can overturn.

The fields of these structs are store format.
"""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property

from msgspec import Raw, Struct, msgpack
from msgspec.structs import replace

from beliefwax.operators.models.queen.facts import Fact, least
from beliefwax.operators.models.queen.timelines import NEVER, Entry, Landings, Timeline
from beliefwax.schemas.events import Instant


class Question(Struct, array_like=True, omit_defaults=True, gc=False):
    raised: Fact
    closed: Fact | None = None
    one_sided: Fact | None = None
    """Its closing in a log that omits some decisions."""

    def packed(self) -> Raw:
        return Raw(_pack(self))

    def joined(self, other: "Question") -> "Question":
        return Question(
            least(self.raised, other.raised),
            least(self.closed, other.closed),
            least(self.one_sided, other.one_sided),
        )

    def closing(self) -> Fact | None:
        """A log of both sides decides; a one-sided one adds the details that only it has."""
        closed, other = self.closed, self.one_sided
        if other is None:
            return closed
        if closed is None:
            return replace(other, is_one_sided=other.line != "dismissed")
        details = ("engineer", "repo", "text", "waited_seconds", "tool", "command", "files")
        absent = [name for name in details if getattr(closed, name) in (None, ())]
        return replace(closed, **{name: getattr(other, name) for name in absent})


_pack, _unpack = msgpack.Encoder().encode, msgpack.Decoder(Question).decode


class Objection(Struct, array_like=True, omit_defaults=True, gc=False):
    """Every version of one veto, each with its own word on whether the work had merged."""

    versions: list[tuple[Fact, bool | None]] = []
    miss: Fact | None = None
    rework: Fact | None = None


class _Index:
    """A session's vetoes and merges, by time. It is not saved, and is built when first needed."""

    def __init__(self, session: "Session") -> None:
        self.vetoes = Timeline()
        self.undecided = Timeline()  # those that leave it to the merges
        self.by_file: dict[str, Timeline] = {}
        self.landings = Landings(session.commits.values())
        for entry, version in sorted(
            ((version[0].time, veto_id, position), version)
            for veto_id, objection in session.objections.items()
            for position, version in enumerate(objection.versions)
        ):
            self.add_veto(entry, *version)

    def add_veto(self, entry: Entry, fact: Fact, merged: bool | None) -> None:
        self.vetoes.add(entry)
        if merged is None:
            self.undecided.add(entry)
        for file in fact.files:
            self.by_file.setdefault(file, Timeline()).add(entry)


class Session(Struct, array_like=True, omit_defaults=True, dict=True):
    first_escalation: Instant | None = None
    unused: Instant | None = None
    """Holds the position of a field of format 1."""
    questions: dict[str, Raw] = {}
    """Each is a packed `Question`. They are most of a session, and a record needs one at most."""
    objections: dict[str, Objection] = {}
    commits: dict[str, list[tuple[Instant, bool]]] = {}
    """Each commit's sorted (time, left HEAD) records; at one instant, leaving comes last."""
    first_asked: dict[str, Instant] = {}
    """When each file was first asked about."""
    pruned_before: Instant | None = None
    """Records dated before this were dropped, so a late one could not be told from a repeat."""

    @cached_property
    def _index(self) -> _Index:
        """Only a session with vetoes has one."""
        return _Index(self)

    def drop_index(self) -> None:
        self.__dict__.pop("_index", None)

    def question(self, about: str) -> Question | None:
        packed = self.questions.get(about)
        return None if packed is None else _unpack(packed)

    def all_questions(self) -> dict[str, Question]:
        return {about: _unpack(packed) for about, packed in self.questions.items()}

    def has_escalated(self, time: Instant) -> bool:
        return (self.first_escalation or NEVER) <= time

    def has_asked(self, files: Iterable[str], time: Instant) -> bool:
        return any(self.first_asked.get(file, NEVER) <= time for file in files)

    def has_merged(self, time: Instant) -> bool | None:
        """None when no merge record is that old."""
        landings = self._index.landings
        return landings.landed_until(time) > time if landings.first_record <= time else None

    def escalate(self, time: Instant, files: Iterable[str]) -> list[Entry]:
        """Note a question, and give the vetoes that it may excuse."""
        affected = []
        if time < (first := self.first_escalation or NEVER):
            self.first_escalation = time
            if self.objections:
                affected += self._index.vetoes.between(time, first)
        for file in files:
            if time < (first := self.first_asked.get(file, NEVER)):
                self.first_asked[file] = time
                if self.objections and (vetoes := self._index.by_file.get(file)):
                    affected += vetoes.between(time, first)
        return affected

    def add_veto(self, veto_id: str, fact: Fact, merged: bool | None) -> Entry | None:
        """None for a repeat."""
        index = self._index  # before the change, lest it be built with the veto and get it twice
        versions = self.objections.setdefault(veto_id, Objection()).versions
        if (fact, merged) in versions:
            return None
        entry = (fact.time, veto_id, len(versions))
        versions.append((fact, merged))
        index.add_veto(entry, fact, merged)
        return entry

    def add_merge(self, commit: str, time: Instant, landed: bool) -> list[Entry] | None:
        """Give the vetoes for which it changes whether the work had merged; None for a repeat."""
        history = self.commits.setdefault(commit, [])
        record = (time, not landed)
        at = bisect_left(history, record)
        if history[at : at + 1] == [record]:
            return None
        affected = []
        if self.objections:
            landings, vetoes = self._index.landings, self._index.undecided
            affected = landings.add(history, at, record, vetoes)
        history.insert(at, record)
        return affected
