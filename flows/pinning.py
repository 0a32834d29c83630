"""Which changes of rules a store accepts."""

from collections.abc import Iterable, Iterator
from typing import Any

from beliefwax.schemas.rules import Rules, rules_table


def forbidden_changes(pinned: Rules, given: Rules, models: Iterable[str]) -> Iterator[str]:
    """Each change that would alter what these models have stored. A new tag does not."""
    old, new = rules_table(pinned), rules_table(given)
    tags = new["places"]["tags"]
    new["places"]["tags"] = {tag: tags[tag] for tag in tags if tag in pinned.places.tags}
    for model in models:
        yield from _differences(model, old.get(model), new.get(model))
        if model == "places" and list(new[model]["tags"]) != list(old[model]["tags"]):
            yield "the order of places.tags differs"


def _differences(path: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(f"{path}.{key}", old.get(key), new.get(key))
    elif old != new:
        was, now = ("absent" if value is None else value for value in (old, new))
        yield f"{path} was {was}, and is now {now}"
