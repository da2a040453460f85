"""A server on the official SDK that adds a tool and announces it. With PORT set it serves HTTP, and otherwise stdio."""

import os

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("growing", log_level="ERROR")


def grown() -> str:
    return "new"


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(grown)
    await context.notify_tools_changed()
    return str(context.protocol_version)


if "PORT" in os.environ:
    server.run("streamable-http", port=int(os.environ["PORT"]))
else:
    server.run()
