"""Which changes of rules a store accepts."""

from collections.abc import Iterable, Iterator
from typing import Any

from beliefwax.connectors.store.folder import Manifest
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.forgetting.eraser import Eraser
from beliefwax.schemas.rules import (
    Rules,
    Table,
    detail_impacts,
    differences,
    load_rules,
    rules_from,
    rules_table,
)

TOOL_TAGS = {"tool_ok", "tool_failed"}

_FORMAT_1_YES_WORDS = "yes y ok okay fine sure go ahead proceed approved lgtm"
_FORMAT_1_DEFAULTS = {"queen": {"yes_words": _FORMAT_1_YES_WORDS.split()}}
"""Those that have changed since. A later store records its own."""


def for_store(given: Rules, manifest: Manifest) -> Rules:
    """The given rules, less what differs from the store's only because a release has changed."""
    pinned = manifest.pinned_rules()
    then = manifest.defaults or _FORMAT_1_DEFAULTS
    table = _merged(rules_table(given), rules_table(load_rules()), rules_table(pinned), then)
    if manifest.first_format == 1:  # where an absent detail was 0, with no `default` to say so
        old = detail_impacts(rules_table(pinned))
        for where, impact in detail_impacts(table).items():
            if old.get(where, {}).get("default") == 0:
                impact.setdefault("default", 0.0)
    if given.places.dimensions == pinned.places.dimensions:
        table["places"]["tags"] = _with_tool_tags(table, rules_table(pinned))
    eraser = manifest.eraser()
    return rules_from(without_forgotten(table, eraser) if eraser else table)


def _with_tool_tags(given: Table, pinned: Table) -> Table:
    """`import` and `serve` add these by themselves, so a user's file cannot be expected to."""
    tags: Table = given["places"]["tags"]
    old = pinned["places"]["tags"]
    if not (added := old.keys() & TOOL_TAGS - tags.keys()):
        return tags
    return {tag: old[tag] for tag in old if tag in tags or tag in added} | tags


def without_forgotten(rules: Table, eraser: Eraser) -> Table:
    """So that a store does not pin a forgotten place again."""

    def others(places: Iterable[str]) -> list[str]:
        return [place for place in places if not eraser.is_subject(place, "place")]

    initial, groups = rules["places"]["initial"], rules["query"]["groups"]
    return rules | {
        "places": rules["places"] | {"initial": {name: initial[name] for name in others(initial)}},
        "query": rules["query"]
        | {"groups": {name: others(groups[name]) for name in others(groups)}},
    }


def _merged(given: Any, now: Any, pinned: Any, then: Any) -> Any:
    """A rule that was left at its default, and still is, stays as the store has it."""
    if all(isinstance(table, dict) for table in (given, now, pinned, then)):
        return {
            key: _merged(value, now.get(key), pinned.get(key), then[key]) if key in then else value
            for key, value in given.items()
        }
    return pinned if given == now and pinned == then else given


def check_weights(given: Rules, pinned: Rules | None) -> None:
    """A negative one would reward stamps or misses. A store that has pinned one keeps it."""
    for name in ("alpha", "beta"):
        weight = getattr(given.query, name)
        if weight < 0 and (pinned is None or weight != getattr(pinned.query, name)):
            raise BeliefwaxError(
                f"query.{name} is a penalty, so it cannot be {weight:g}; give 0 or more"
            )


def forbidden_changes(pinned: Rules, given: Rules, models: Iterable[str]) -> Iterator[str]:
    """Each change that would alter what these models have stored. A new tag does not."""
    old, new = rules_table(pinned), rules_table(given)
    tags = new["places"]["tags"]
    new["places"]["tags"] = {tag: tags[tag] for tag in tags if tag in pinned.places.tags}
    for model in models:
        for path, *values in differences(old.get(model), new.get(model), model):
            was, now = ("absent" if value is None else value for value in values)
            yield f"{path} was {was}, and is now {now}"
        if model == "places" and list(new[model]["tags"]) != list(old[model]["tags"]):
            yield "the order of places.tags differs"
