"""The fields of events that name something."""

_KINDS = {
    "agent": ("owner_agent_id", "agent", "peer"),
    "place": ("location_id", "target_id"),
    "session": ("session",),
    "node": ("node",),
    "engineer": ("engineer", "owner", "answered_by"),
    "repo": ("repo",),
    "room": ("room",),
    "actor": ("actor",),
    "item": ("item",),
    "container": ("container", "from", "to"),
    "capability": ("capability",),
    "module": ("module",),
    "domain": ("domain",),
}
"""The fields that name each kind of thing."""
KIND_OF = {field: kind for kind, fields in _KINDS.items() for field in fields}
_EVENT_IDS = ("episode_id", "id", "commit")
ID_FIELDS = frozenset([*KIND_OF, *_EVENT_IDS])
