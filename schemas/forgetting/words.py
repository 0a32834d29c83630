"""Words that the models read back, and that stay though a forgotten subject is named alike."""

import msgspec

from beliefwax.schemas.memory import Delta
from beliefwax.schemas.queen import VERDICT_OF_LINE
from beliefwax.schemas.rules import Table
from beliefwax.schemas.vitals import DOMAINS

_QUEEN = "raised dismissed unlogged missed merge_unknown rework rework_asked veto regret"
_MEMORY = "session model schema attribute belief loop constraint relationship summary unread"


def ruled_words(rules: Table) -> list[str]:
    queen = rules["queen"]
    kinds = (*queen["escalations"], *queen["ignored_kinds"], *queen["reading"]["kinds"])
    return [*rules["places"]["tags"], *kinds, *rules["query"]["staleness"]]


def product_words() -> set[str]:
    fields = [
        field
        for part in msgspec.json.schema(Delta)["$defs"].values()
        for field in part["properties"].items()
    ]
    return {
        "place",
        *_QUEEN.split(),
        *_MEMORY.split(),
        *VERDICT_OF_LINE,
        *DOMAINS.values(),
        *(word for name, field in fields for word in (name, *field.get("enum", ()))),
    }
