"""The rules file: its defaults, and a user's changes laid over them."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import Id, Number, Unit
from beliefwax.schemas.memory import MemoryRules
from beliefwax.schemas.places import PlaceRules, tag_name
from beliefwax.schemas.python_values import to_json
from beliefwax.schemas.queen import QueenRules
from beliefwax.schemas.scenes import SceneRules
from beliefwax.schemas.vitals import HealthRules, Seconds, TrendRules, VitalRules

Table = dict[str, Any]
RulesGiven = Path | str | Mapping[str, Any] | None

PRESETS = Path(__file__).with_name("presets")

_SPELLINGS: dict[tuple[str, ...], Callable[[str], str]] = {
    ("places", "tags"): tag_name,
    ("places", "channels"): str.upper,
    ("query", "staleness"): str.upper,
}


class EventRules(Struct, frozen=True, forbid_unknown_fields=True):
    keep: bool


class DuplicateRules(Struct, frozen=True, forbid_unknown_fields=True):
    window: Annotated[int, Meta(ge=1, le=100_000_000)]


class QueryRules(Struct, frozen=True, forbid_unknown_fields=True):
    alpha: Number
    beta: Number
    overall: dict[str, Number]
    groups: dict[Id, tuple[Id, ...]]
    conviction_bands: dict[Id, Unit]
    trend: TrendRules
    health: HealthRules
    staleness: dict[Id, Seconds]
    hard_stale_factor: Annotated[float, Meta(ge=1, le=1e6)]
    hard_stale_resources: Unit

    def __post_init__(self) -> None:
        group_of: dict[str, str] = {}
        for group, places in self.groups.items():
            for place in places:
                if group_of.setdefault(place, group) != group:
                    raise ValueError(
                        f"`{place}` is in two groups, `{group_of[place]}` and `{group}`"
                    )


class Rules(Struct, frozen=True, forbid_unknown_fields=True):
    """Every rule. Each model's section has the model's name."""

    places: PlaceRules
    queen: QueenRules
    scenes: SceneRules
    memory: MemoryRules
    vitals: VitalRules
    events: EventRules
    duplicates: DuplicateRules
    query: QueryRules

    def __post_init__(self) -> None:
        for unknown in self.query.overall.keys() - self.places.dimensions:
            raise ValueError(f"query.overall names `{unknown}`, which is not among the dimensions")

    def weights(self) -> dict[str, float]:
        """Of the dimensions in `overall`. Where the rules give none, it is their mean."""
        dimensions = self.places.dimensions
        return self.query.overall or dict.fromkeys(dimensions, 1 / len(dimensions))


def default_text() -> str:
    folder = files("beliefwax.schemas") / "defaults"
    parts = ("general", "places", "queen", "scenes", "memory", "vitals")
    return "\n".join((folder / f"{part}.toml").read_text("utf-8") for part in parts)


def load_rules(given: RulesGiven = None) -> Rules:
    """The defaults, with a TOML file laid over them, or a dict of the same shape."""
    if isinstance(given, Mapping):
        return rules_from(json.loads(to_json(given)))
    return rules_from({} if given is None else read_table(Path(given)), str(given))


def read_table(path: Path) -> Table:
    """Where no file has that path, it may be the name of a preset."""
    if not path.exists() and (preset := PRESETS / f"{path}.toml").parent == PRESETS:
        path = preset if preset.exists() else path
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise BeliefwaxError(
            f"{path}: {error.strerror}; `beliefwax rules` prints a rules file to start from"
        ) from error
    except UnicodeDecodeError as error:
        raise BeliefwaxError(f"{path}: not UTF-8; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise BeliefwaxError(
            f"{path}: not valid TOML: {error}; compare it with `beliefwax rules`"
        ) from error


def rules_from(changes: Table, origin: str = "rules", base: Rules | None = None) -> Rules:
    """Lay `changes` over `base`, or over the defaults. Errors name `origin`."""
    under = tomllib.loads(default_text()) if base is None else rules_table(base)
    if isinstance(places := changes.get("places"), dict) and places.get("defaults") is False:
        under["places"] |= {"dimensions": [], "tags": {}}
        under["query"]["overall"] = {}
    table = _overlay(under, changes, ())
    try:
        return msgspec.convert(table, Rules)
    except msgspec.ValidationError as error:
        raise BeliefwaxError(
            f"{origin}: {_describe(table, str(error))}; `beliefwax rules` shows every rule"
        ) from error


def rules_table(rules: Rules) -> Table:
    """The rules as plain values, which `rules_from` reads back."""
    table: Table = msgspec.json.decode(msgspec.json.encode(rules))
    return table


def differences(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each rule that differs between two tables: its dotted name, and both values."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield path, old, new


def detail_impacts(table: Table) -> dict[tuple[str, str], Table]:
    """By tag and dimension, the impacts in a table of rules that read a detail."""
    return {
        (tag, dimension): impact
        for tag, impacts in table.get("places", {}).get("tags", {}).items()
        for dimension, impact in impacts.items()
        if isinstance(impact, dict) and "detail" in impact
    }


def _overlay(under: Any, over: Any, path: tuple[str, ...]) -> Any:
    if path == ("places", "dimensions") and isinstance(over, list):
        return under + [name for name in over if name not in under]
    is_impact = path[:2] == ("places", "tags") and len(path) == 4  # replaced whole
    if is_impact or not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    spell = _SPELLINGS.get(path, str)
    merged = dict(under)
    for key, value in over.items():
        merged[spell(key)] = _overlay(merged.get(spell(key)), value, (*path, key))
    return merged


def _describe(table: Table, message: str) -> str:
    """Lead with the place, and fill in the table keys that msgspec shows as `[...]`."""
    found = re.fullmatch(r"(.*) - at (?:`key` in )?`\$\.(.*)`", message, re.DOTALL)
    if found is None:
        return message
    path, node = [], table
    for step in re.findall(r"\[[^]]*\]|[^.[]+", found[2]):
        if step == "[...]":
            step = _culprit(table, node, message)
        path.append(step.strip("[]"))
        node = node[int(path[-1])] if isinstance(node, list) else node[step]
    return f"{'.'.join(path)}: {found[1]}"


def _culprit(table: Table, node: Table, message: str) -> str:
    """The first key of `node` that, left alone in it, fails in the same way."""
    for key, value in dict(node).items():
        node.clear()
        node[key] = value
        try:
            msgspec.convert(table, Rules)
        except msgspec.ValidationError as error:
            if str(error) == message:
                break
    return key
