"""The commands that print a definition: `rules` and `schema`."""

from typing import Annotated

import typer

from beliefwax.cli.options import DEFAULT_STORE, StoreOption


def rules(store: StoreOption = DEFAULT_STORE) -> None:
    """Print the default rules, as a commented file to change.

    Example: beliefwax rules > rules.toml
    """
    from beliefwax.schemas.rules import default_text

    print(default_text(), end="")


def schema(
    name: Annotated[
        str,
        typer.Argument(
            help="A stream, such as episodes; rules; or updater, the delta record "
            "in the form that a language model's structured output takes."
        ),
    ],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Print the JSON Schema of a stream's events, or of the rules file.

    Example: beliefwax schema episodes > episodes.json
    """
    from beliefwax.schemas.json_schema import NAMES, schema_text

    if name.lower() not in NAMES:
        raise typer.BadParameter(f"no schema is called `{name}`; try {', '.join(NAMES)}")
    print(schema_text(name.lower()), end="")
