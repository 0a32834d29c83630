"""The public surface of this version. Before a release, add it to `promised.json`:

python -m tests.surface.present
"""

import inspect
import json
import tempfile
from importlib import import_module
from pathlib import Path

import typer.main
from msgspec.structs import fields

from beliefwax.analytics import Store
from beliefwax.analytics.catalog import RESULTS
from beliefwax.cli.app import app
from beliefwax.connectors.store.folder import FORMAT, Manifest, StoreFolder
from beliefwax.flows.process.metrics import CATALOGUE
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.rules import load_rules, rules_table
from beliefwax.service.app import build_app
from beliefwax.service.live import LiveStore
from beliefwax.service.mcp.tools import TOOLS
from beliefwax.service.openapi import document
from docs.python_reference import PACKAGES

PROMISED = Path(__file__).with_name("promised.json")


def surface():
    """Each public thing, with the names of its parts."""
    with tempfile.TemporaryDirectory() as empty:
        StoreFolder(Path(empty)).save(Manifest(FORMAT, "", 0, 1, 0, [], {}))
        every = (python(), commands(), tables(Store(empty)), rules(), service(Path(empty)))
        return {thing: list(parts) for each in every for thing, parts in each}


def python():
    for package in map(import_module, (*PACKAGES, "beliefwax.operators")):
        yield f"package {package.__name__}", package.__all__
        for name in package.__all__:
            value = getattr(package, name)
            if inspect.isclass(value) and issubclass(value, Exception):
                yield f"error {name}", [base.__name__ for base in value.__mro__[1:-2]]
                continue
            yield f"call {name}", arguments(value)
            is_plain = hasattr(value, "__struct_fields__") or not inspect.isclass(value)
            for method in () if is_plain else vars(value):
                if method[0] != "_" and inspect.isroutine(found := getattr(value, method)):
                    yield f"call {name}.{method}", arguments(found)


def arguments(function):
    """One that may be given by position is promised at that position."""
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name != "self":
            yield f"{at}:{each.name}" if each.kind is each.POSITIONAL_OR_KEYWORD else each.name


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        shown = [each for each in command.params if not each.hidden]
        flags = [flag for each in shown for flag in each.opts if flag.startswith("-")]
        yield f"command {name}", flags + [each.envvar for each in shown if each.envvar]


def tables(store):
    for name, result in RESULTS.items():
        yield f"result {name}", [*store.query(name).columns, *result.flags]
    for name, ledger in ledgers(load_rules()).items():
        yield f"ledger {name}", [column.name for column in ledger.columns]
    for series in CATALOGUE:
        yield f"metric {series.name}", series.labels


def rules():
    for section, table in rules_table(load_rules()).items():
        yield f"rules {section}", table


def service(store):
    live = LiveStore(store)
    for path, methods in document(build_app(live), live.view())["paths"].items():
        for method, route in methods.items():
            yield f"route {method} {path}", [each["name"] for each in route.get("parameters", ())]
    for name, tool in TOOLS.items():
        yield f"tool {name}", (field.encode_name for field in fields(tool.arguments))


def promised():
    return {thing: parts.split() for thing, parts in json.loads(PROMISED.read_text()).items()}


if __name__ == "__main__":
    things = promised()
    for thing, parts in surface().items():
        things[thing] = dict.fromkeys([*things.get(thing, ()), *parts])
    lines = {thing: " ".join(things[thing]) for thing in sorted(things)}
    PROMISED.write_text(json.dumps(lines, indent=0) + "\n")
