"""What differs between versions 1 and 2 of the MCP SDK.

They also name their models' fields differently, and version 1 silently ignores a wrong name. So the other
modules build models from the protocol's own names, with `model_validate`.
"""

import importlib.metadata
import importlib.util
from typing import TYPE_CHECKING

_HAS_SDK_2 = importlib.util.find_spec("mcp.server.mcpserver") is not None
if TYPE_CHECKING or _HAS_SDK_2:
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
else:
    from mcp.server.fastmcp import FastMCP as MCPServer
    from mcp.server.fastmcp.exceptions import ToolError

__all__ = ["MCPServer", "ToolError", "new_server"]


def new_server() -> MCPServer:
    version = importlib.metadata.version("hutch")
    if _HAS_SDK_2:
        return MCPServer("hutch", version=version, log_level="WARNING")
    server = MCPServer("hutch", log_level="WARNING")
    # Version 1 has no argument for this, and would report the SDK's own version.
    server._mcp_server.version = version  # type: ignore[attr-defined]
    return server
