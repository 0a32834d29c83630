"""The `beliefwax` command."""
