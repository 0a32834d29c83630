"""The `mcp` command."""

from typing import Annotated

from beliefwax.cli.options import DEFAULT_STORE, RulesOption, StoreOption, setting
from beliefwax.schemas.errors import needs_extra


def mcp(
    store: StoreOption = DEFAULT_STORE,
    rules: RulesOption = None,
    read_only: Annotated[bool, setting("--read-only", "Offer only the tools that read.")] = False,
) -> None:
    """Give an LLM agent tools for a store, over MCP on stdin and stdout. Its client runs this.

    Example: claude mcp add beliefwax -- beliefwax mcp --store "$PWD/out"
    """
    with needs_extra("serve", "`beliefwax mcp`"):
        from beliefwax.service.mcp.stdio import serve_stdio
    serve_stdio(store, rules, read_only=read_only)
