"""The `diff` command."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from beliefwax.cli.options import DEFAULT_STORE, Format, FormatOption, OutputOption, StoreOption

if TYPE_CHECKING:
    import polars as pl

_ROWS_SHOWN = 10


def diff(
    before: Annotated[Path, typer.Argument(help="A store.", metavar="STORE")],
    after: Annotated[
        Path | None, typer.Argument(help="Another; with just one, --store.", metavar="OTHER")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    result: Annotated[
        list[str] | None, typer.Option(help="Compare just this result.", metavar="NAME")
    ] = None,
    format: FormatOption = Format.TABLE,
    output: OutputOption = None,
) -> None:
    """Show what changed between two stores, such as the same log under other rules.

    Example: beliefwax diff out strict
    """
    from beliefwax.analytics import Store
    from beliefwax.analytics.diff import KEYS, changed_rules
    from beliefwax.analytics.store import open_ledgers
    from beliefwax.cli.output import write, write_sections

    first, second = Store(before), Store(after or store)
    changes = first.diff(second, *result or ())
    if format is not Format.TABLE:
        write(changes, format, output)
        return
    sections: list[tuple[str, pl.DataFrame | None]] = []
    with open_ledgers(first) as old, open_ledgers(second) as new:
        if rules := changed_rules(old.rules, new.rules):
            sections.append(("Rules", _rules_table(rules)))
    for (name,), rows in changes.partition_by("result", as_dict=True).items():
        keys = (key for key in KEYS[name] if key in rows)
        shown = rows.head(_ROWS_SHOWN).select(*keys, "measure", "before", "after", "change")
        title = f"{name}: {rows.height:,} changed"
        title += f", of which these {_ROWS_SHOWN} moved most" if rows.height > _ROWS_SHOWN else ""
        sections.append((title, shown))
    if changes.is_empty():
        sections.append(("No result differs.", None))
    write_sections(sections, output)


def _rules_table(rules: list[tuple[str, object, object]]) -> "pl.DataFrame":
    import polars as pl

    rows = [
        (name, *(None if value is None else json.dumps(value) for value in values))
        for name, *values in rules
    ]
    return pl.DataFrame(rows, dict.fromkeys(("rule", "before", "after"), pl.String), orient="row")
