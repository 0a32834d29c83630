"""The `rules` command."""

from beliefwax.cli.options import DEFAULT_STORE, StoreOption


def rules(store: StoreOption = DEFAULT_STORE) -> None:
    """Print the default rules, as a commented file to change.

    Example: beliefwax rules > rules.toml
    """
    from beliefwax.schemas.rules import default_text

    print(default_text(), end="")
