"""HTTP, MCP and the explorer. Their routes and tools come from the catalogue of results."""
