"""Which columns name whom. A name means the same in every ledger."""

from beliefwax.schemas.forgetting.subjects import Kind

# An imported session is an agent too.
_AGENTS = ("agent", "owner_agent_id", "session")

OWNERS: dict[Kind, tuple[str, ...]] = {
    "agent": _AGENTS,
    "session": _AGENTS,
    "engineer": ("engineer", "owner", "answered_by"),
    "place": ("place", "location_id"),
    "room": ("room",),
    "entity": ("model_id",),
}
"""A row with the subject in one of these is its own, and goes."""

_PEOPLE = (
    *_AGENTS,
    *OWNERS["engineer"],
    *("actor", "character", "speaker", "peer"),
    *("heard_by", "doubted_by", "missed_by", "spied_by"),
)
_PLACES = (*OWNERS["place"], "target_id", "second_place", "room")

SIBLINGS: dict[Kind, tuple[str, ...]] = {
    "agent": _PEOPLE,
    "session": _PEOPLE,
    "engineer": tuple(name for name in _PEOPLE if name not in _AGENTS),
    "place": _PLACES,
    "room": _PLACES,
    "entity": (),
}
"""These name others of the subject's sort. There `scout-2` is somebody else, and no mention."""

FIXED_WORDS = frozenset(
    (
        *("type", "channel", "role", "role_taken", "line", "verdict", "change", "stream"),
        *("outcome", "ended", "memoryAction", "entered", "tallies", "model_id"),
    )
)
"""Their values come from the product, and mean something to it."""

RULED_WORDS = frozenset(("tags", "tag_names", "target_type", "kind", "domain"))
"""Free text, in which the values that the product or the rules know must stay."""

JSON_TEXT = frozenset(("details", "deltas", "budgets", "nominal", "entry", "value"))
