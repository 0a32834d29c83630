"""Every tool, in one list."""

from beliefwax.service.mcp.tool import Tool
from beliefwax.service.mcp.tools import beliefs, memory, results, track_record

TOOLS: dict[str, Tool] = {
    tool.name: tool for tool in (track_record.TOOL, *beliefs.TOOLS, *memory.TOOLS, results.TOOL)
}
