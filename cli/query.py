"""The commands that read a store."""

import logging
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated, Any

import typer

from beliefwax.cli.options import (
    DEFAULT_STORE,
    Format,
    FormatOption,
    OutputOption,
    RulesOption,
    StoreOption,
)
from beliefwax.schemas.query_options import FILTERS, OPTIONS, from_texts, option

log = logging.getLogger(__name__)


def _annotation(name: str) -> Any:
    declared = option(name)
    flag = typer.Option(
        "--" + name.replace("_", "-"),
        help=declared.help if name in OPTIONS else None,
        metavar=declared.metavar,
        rich_help_panel="Grouping, time and search" if name in OPTIONS else "Filters",
    )
    return Annotated[declared.type | None, flag]


def _with_result_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a signature, so this spells out the command's `**options` in it."""
    *own, _ = signature(command).parameters.values()
    added = {name: _annotation(name) for name in (*OPTIONS, *FILTERS)}
    own += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in added.items()
    ]
    vars(command)["__signature__"] = Signature(own)
    command.__annotations__ |= added
    return command


if TYPE_CHECKING:
    AsOf = str | None
    AsOfTick = int | None
else:
    AsOf, AsOfTick = _annotation("as_of"), _annotation("as_of_tick")


@_with_result_options
def query(
    name: Annotated[
        str | None, typer.Argument(help="beliefs, ranking, yield, ... With none, lists them all.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    format: FormatOption = Format.TABLE,
    output: OutputOption = None,
    rules: RulesOption = None,
    **options: Any,
) -> None:
    """Print a named result.

    Example: beliefwax query yield --by engineer --since 2026-03-01
    """
    from beliefwax.analytics import Store
    from beliefwax.analytics.catalog import RESULTS, json_columns
    from beliefwax.cli.output import say, write

    if name is None:
        for result in RESULTS.values():
            label = f"{result.name:18}"
            say(fill(result.description, 100, initial_indent=label, subsequent_indent=" " * 18))
        return
    if options["chain"]:
        options["chain"] = from_texts("chain", options["chain"])
    frame = Store(store, rules=rules).query(name, **options)
    if options["budget"] is not None and format is Format.TABLE:  # a table would cut it short
        say("".join(frame["text"]), output, end="")
    else:
        write(frame, format, output, json_columns(name.lower(), frame.columns))
    if frame.height <= 1:  # the team's yield is one row, even of nothing
        hint_if_empty(store, no_rows=frame.is_empty() and not any(options.values()))


def hint_if_empty(store: Path, *, no_rows: bool = False) -> None:
    from beliefwax.analytics import Store

    read = Store(store).status()
    streams = read["stream"].filter(read["read"] > 0)
    if streams.is_empty():
        log.info("The store is empty so far; `beliefwax run FILE` or `run --kafka` fills it.")
    elif no_rows:
        log.info(
            "No rows. The store has read %s; `beliefwax status` says more.", ", ".join(streams)
        )


def sql(
    statement: Annotated[str, typer.Argument(help="Each ledger and result is a table.")],
    store: StoreOption = DEFAULT_STORE,
    format: FormatOption = Format.TABLE,
    output: OutputOption = None,
    rules: RulesOption = None,
) -> None:
    """Run Polars SQL over every ledger and result.

    Example: beliefwax sql "SELECT place, avg(safety) FROM beliefs GROUP BY place"
    """
    from beliefwax.analytics import Store
    from beliefwax.cli.output import write

    write(Store(store, rules=rules).sql(statement), format, output)


def analyze(store: StoreOption = DEFAULT_STORE, rules: RulesOption = None) -> None:
    """Write every result to results/NAME.parquet in the store.

    Example: beliefwax analyze --store out
    """
    from beliefwax.analytics import Store
    from beliefwax.cli.output import say

    say("\n".join(map(str, Store(store, rules=rules).analyze())))


def status(store: StoreOption = DEFAULT_STORE, format: FormatOption = Format.TABLE) -> None:
    """Show what each stream has read, how those records ended, and the lag.

    Example: beliefwax status --format jsonl
    """
    from beliefwax.analytics import Store
    from beliefwax.cli.output import write

    frame = Store(store).status()
    write(frame, format)
    if frame.is_empty():
        hint_if_empty(store)
