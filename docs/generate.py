"""Fills each `<!-- generated: NAME -->` block of the docs from the code. Run by `make docs`."""

import re
import tempfile
from collections.abc import Callable, Iterable
from enum import StrEnum
from pathlib import Path
from typing import Any

import typer.main

from beliefwax.analytics import Store
from beliefwax.analytics.catalog import RESULTS
from beliefwax.cli.app import app
from beliefwax.connectors.store.folder import FORMAT, Manifest, StoreFolder
from beliefwax.flows.process.metrics import CATALOGUE
from beliefwax.schemas.catalog import STREAMS, ledgers
from beliefwax.schemas.event_fields import DATED_BY_KAFKA, ROW, VERDICT
from beliefwax.schemas.ledgers import POSITION, SEQUENCE
from beliefwax.schemas.rules import default_text, load_rules
from beliefwax.schemas.tables import ARROW_TYPES
from docs.python_reference import python_reference
from docs.tables import field_table, quoted, summary, table

PAGES = sorted(Path(__file__).parent.rglob("*.md"))
_BLOCK = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def events() -> str:
    return "\n".join(
        f"### {stream}\n\n{summary(event.__doc__)}"
        + (" It needs a time.\n\n" if event.needs_time else "\n\n")
        + field_table(event)
        for stream, event in STREAMS.items()
    )


def ledger_columns() -> str:
    added = (*POSITION, SEQUENCE)

    def columns(of: Iterable[Any]) -> str:
        rows = ([f"`{c.name}`", f"`{ARROW_TYPES[c.type]}`", c.description] for c in of)
        return table("Column,Arrow type,Meaning", rows)

    declared = {n: each for n, each in ledgers(load_rules()).items() if not n.startswith("events_")}
    own = "".join(
        f"\n### {name}\n\n{ledger.description}\n\n"
        + columns(ledger.columns[:-4] if ledger.columns[-4:] == added else ledger.columns)
        for name, ledger in declared.items()
    )
    kept = columns((DATED_BY_KAFKA, *POSITION, ROW, *VERDICT))
    return (
        f"Every model's ledger ends with these columns:\n\n{columns(added)}{own}\n"
        "### events_STREAM\n\nOne row per decoded record, whatever came of it. It has a column for "
        "each of the event's\n[fields](events.md#fields), with nested values as JSON text and "
        f"times resolved, and then these:\n\n{kept}"
    )


def results() -> str:
    with tempfile.TemporaryDirectory() as empty:
        StoreFolder(Path(empty)).save(Manifest(FORMAT, "", 0, 1, 0, [], {}))
        return table(
            "Result,Rows,Columns,Takes",
            (
                [
                    f"`{name}`",
                    result.description,
                    quoted(Store(empty).query(name).columns),
                    quoted(result.flags),
                ]
                for name, result in RESULTS.items()
            ),
        )


def commands() -> str:
    group: Any = typer.main.get_command(app)
    return "\n".join(
        f"## {name}\n\n{summary(command.help)}\n\n"
        + table("Argument,Default,Meaning", map(_parameter, _shown(command)))
        for name, command in group.commands.items()
    )


def _shown(command: Any) -> list[Any]:
    return [parameter for parameter in command.params if not getattr(parameter, "hidden", False)]


def _parameter(parameter: Any) -> list[str]:
    is_option = parameter.opts[0].startswith("-")
    choices = type(parameter.default) if isinstance(parameter.default, StrEnum) else ()
    value = parameter.metavar or "|".join(choices)
    name = f"{parameter.opts[0]} {value}" if is_option else value or parameter.name.upper()
    name += "..." * (parameter.nargs == -1)
    default = f"`{parameter.default}`" if parameter.default else ""
    return [f"`{name.strip()}`", default, parameter.help or ""]


def metrics() -> str:
    rows = [[f"`{each.name}`", quoted(each.labels), each.description] for each in CATALOGUE]
    return table("Metric,Labels,Meaning", rows)


BLOCKS: dict[str, Callable[[], str]] = {
    "commands": commands,
    "default-rules": lambda: f"```toml\n{default_text()}```\n",
    "events": events,
    "ledgers": ledger_columns,
    "metrics": metrics,
    "python": python_reference,
    "results": results,
}


def filled(page: Path) -> str:
    return _BLOCK.sub(lambda block: block[1] + BLOCKS[block[2]]() + block[3], page.read_text())


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(filled(each))
