"""The Model Context Protocol: one set of tools, over HTTP and on stdio."""
