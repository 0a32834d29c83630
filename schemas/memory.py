"""Memory: the record that an updater proposes, its rules, and the ledger."""

import re
import unicodedata
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct
from msgspec.structs import astuple

from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Event, Instant, Unit, doc
from beliefwax.schemas.fields import Name
from beliefwax.schemas.ledgers import Row, columns_of, model_ledger

MAX_ENTRIES = 20_000
MAX_GROWTH = 64
"""A record's rows repeat its names. The copies may come to this many times its own size."""

Text = Annotated[str, Meta(pattern=r"\S")]
Label = Annotated[str, Meta(max_length=512)]

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc\u2032", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2010\u2011\u2013\u2014", "-")
)
# Rows repeat an item's first spelling, so a short text must not stand for a huge one.
_SPACES = re.compile(r"\s{1,16}")


def plain_text(text: str) -> str:
    """What two spellings of one name or sentence have in common."""
    folded = text.strip().casefold()
    if not folded.isascii():
        folded = unicodedata.normalize("NFC", folded).translate(_TYPOGRAPHY)
    if "  " in folded or not folded.isprintable():  # the space is the only one that prints
        folded = _SPACES.sub(" ", folded)
    return folded.removesuffix(".").removesuffix("\u3002").rstrip()


class Part(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True, gc=False):
    pass


class SchemaField(Part, frozen=True):
    """Something worth knowing about the entity. Until it has a value, it is an open question."""

    key: Annotated[Text, doc("The attribute's name. Its first definition stands.")]
    type: Annotated[str, doc("Such as string, number, boolean or date.")] = ""
    description: Annotated[str, doc("Why it matters.")] = ""
    required: Annotated[bool, doc("Whether the model is incomplete without it.")] = False


class Attribute(Part, frozen=True):
    """One entry of `attributes`, for writers that cannot produce a map."""

    key: Annotated[Text, doc("The attribute's name.")]
    value: Annotated[Any, doc("Its value.")] = None


class Belief(Part, frozen=True):
    """A belief. Stated again, it takes the new conviction and adds the evidence."""

    statement: Annotated[Text, doc("What is believed.")]
    conviction: Annotated[
        Unit, doc("From 0.9 stated, from 0.7 implied, from 0.5 inferred, from 0.3 speculative.")
    ]
    evidence: Annotated[tuple[str, ...], doc("What supports it.")] = ()


class Loop(Part, frozen=True):
    """Something to follow up."""

    description: Annotated[Text, doc("What is unresolved.")]
    trigger: Annotated[str, doc("When to bring it up.")] = ""
    priority: Annotated[str, doc("Such as low, medium or high.")] = "medium"


class Constraint(Part, frozen=True):
    """A rule or a preference."""

    description: Annotated[Text, doc("What to respect.")]
    type: Annotated[Literal["hard", "soft"], doc("A soft one may be overridden.")] = "soft"
    source: Annotated[str, doc("Where it comes from.")] = ""


class Relationship(Part, frozen=True):
    """A link to another entity."""

    type: Annotated[Text, doc("Such as owned_by.")]
    target: Annotated[Text, doc("The other entity.")]


class Resolution(Part, frozen=True):
    """One entry of `loopResolutions`, for writers that cannot produce a map."""

    key: Annotated[str, doc("The loop, by id or text.")]
    value: Annotated[str | None, doc("How that loop was resolved.")] = None


Unread = Annotated[
    dict[str, Any] | None, doc("Whatever else is given here, which is logged as `unmatched`.")
]


class Additions(Part, frozen=True, forbid_unknown_fields=True):
    """What the model gains."""

    schema: tuple[SchemaField, ...] = ()
    attributes: Annotated[
        dict[str, Any] | tuple[Attribute, ...], doc("Values by key. The last write wins.")
    ] = ()
    beliefs: tuple[Belief, ...] = ()
    open_loops: tuple[Loop, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    relationships: tuple[Relationship, ...] = ()
    unread: Unread = None


class Deductions(Part, frozen=True, forbid_unknown_fields=True):
    """What the model loses."""

    schema_keys: Annotated[tuple[str, ...], doc("Fields that proved irrelevant.")] = ()
    attribute_keys: Annotated[tuple[str, ...], doc("Values to forget.")] = ()
    belief_ids: Annotated[tuple[str, ...], doc("Beliefs to withdraw, by id or text.")] = ()
    constraint_ids: Annotated[tuple[str, ...], doc("Constraints to lift, by id or text.")] = ()
    loop_ids: Annotated[tuple[str, ...], doc("Loops to resolve, by id or text.")] = ()
    loop_resolutions: Annotated[
        dict[str, str | None] | tuple[Resolution, ...], doc("Loops to resolve, and how.")
    ] = ()
    relationship_targets: Annotated[tuple[str, ...], doc("Entities to drop all links to.")] = ()
    unread: Unread = None


class Summary(Part, frozen=True):
    """The exchange, in brief. It joins the model's recent dialog."""

    user_intent: Annotated[str, doc("What the user wanted.")] = ""
    spirit: Annotated[str, doc("What came of it.")] = ""
    key_points: tuple[str, ...] = ()
    decisions: tuple[str, ...] = ()
    open_loops: Annotated[tuple[str, ...], doc("Notes only; `additions` opens loops.")] = ()


class EntityDelta(Part, frozen=True):
    """Changes to the model of one entity: deductions, then additions, then the summary."""

    entity: Annotated[Label, doc("The entity's name, in any letter case.")] = ""
    model_id: Annotated[
        str | None, doc("An existing model's id; null finds or creates one by `entity`.")
    ] = None
    type: Annotated[Label, doc("Such as person, object, place, concept or event.")] = ""
    subtype: Annotated[Label, doc("Such as coworker or vehicle.")] = ""
    summary: Summary | None = None
    additions: Additions = Additions()
    deductions: Deductions = Deductions()
    reasoning: Annotated[str, doc("Why these changes are proposed.")] = ""

    def entries(self) -> int:
        """The delta itself, and all that it adds or deducts."""
        lists = (*astuple(self.additions), *astuple(self.deductions))
        return 1 + sum(map(len, filter(None, lists)))


class Delta(Event, kw_only=True, rename="camel"):
    """What an updater made of one exchange. It applies whole, or not at all."""

    stream: ClassVar[str] = "deltas"

    id: Annotated[Name, doc("With the agent, the record's identity.")]
    agent: Annotated[Name, doc("The agent whose memory it changes.")]
    deltas: Annotated[tuple[EntityDelta, ...], doc("One for each entity; may be empty.")]
    session_action: Annotated[str, doc("What happened, in one line.")]
    memory_action: Annotated[
        Literal["model_create", "model_update", "session_only"] | None,
        doc("`session_only` changes no model."),
    ] = None

    def key(self) -> str:
        return self.agent

    def check(self) -> None:
        for index, delta in enumerate(self.deltas):
            if not (delta.model_id or delta.entity.strip()):
                raise InvalidEvent(f"deltas[{index}].entity: missing; give it, or a `modelId`")
        if (entries := sum(delta.entries() for delta in self.deltas)) > MAX_ENTRIES:
            raise InvalidEvent(
                f"deltas: {entries:,} additions, deductions and deltas, over the limit of "
                f"{MAX_ENTRIES:,} for one record; send them as several records"
            )


class MemoryRules(Struct, frozen=True, forbid_unknown_fields=True):
    recent_dialog: Annotated[int, Meta(ge=1, le=100_000)]


class MemoryChange(Row):
    agent: Annotated[str, "The agent."]
    id: Annotated[str, "The record."]
    time: Annotated[Instant | None, "The record's time."]
    seen_time: Annotated[Instant | None, "The greatest time among the agent's records so far."]
    entity: Annotated[str | None, "The model's entity, as first spelt; null for `session`."]
    model_id: Annotated[str | None, "The model."]
    kind: Annotated[
        str,
        "`session`, `model`, `schema`, `attribute`, `belief`, `loop`, `constraint`, "
        "`relationship`, `summary`, or `unread` for a name that deltas do not have.",
    ]
    change: Annotated[str, "`added`, `updated`, `removed`, `resolved`, `unmatched` or `logged`."]
    item: Annotated[str | None, "The item's key or id."]
    position: Annotated[int | None, "Orders a model's items of one kind by when they were added."]
    text: Annotated[
        str | None, "The item's key or text; the delta's reasoning; or the `sessionAction`."
    ]
    value: Annotated[str | None, "The item after the change, as JSON."] = None
    evidence: Annotated[tuple[str, ...] | None, "What this record gives for a belief."] = None


MEMORY_CHANGES = model_ledger(
    "memory_changes", "One row per change to a model, and per record.", columns_of(MemoryChange)
)
