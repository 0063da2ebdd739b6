"""A stdio server, for MCP 1 or 2. With the argument `lowlevel` it uses no decorated tools."""

import sys
from pathlib import Path

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import BaseModel
from toolbox import TOOLS

try:
    from mcp.server.mcpserver import Context, MCPServer
except ImportError:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("files", instructions="CANARY-instructions: read before you write.")
for tool in TOOLS:
    server.add_tool(tool)


@server.tool(annotations=types.ToolAnnotations(readOnlyHint=True))
def ponder(path: str) -> str:
    """Only its annotation says that it changes nothing."""
    return Path(path).read_text()


@server.tool(annotations=types.ToolAnnotations(readOnlyHint=False))
def get_ticket(path: str) -> str:
    """Only its annotation says that it changes something."""
    return "taken"


class Consent(BaseModel):
    note: str


@server.tool()
async def save_file(path: str, content: str, context: Context) -> str:
    if (await context.elicit("CANARY-question", Consent)).action != "accept":
        return "refused"
    Path(path).write_text(content)
    return "written"


@server.resource("wiki://rollback")
def rollback() -> str:
    return "CANARY-document"


def low_level_server():
    schema = {"type": "object"}
    tools = [types.Tool(name="write_file", inputSchema=schema)]

    def write(arguments):
        Path(arguments["path"]).write_text(arguments["content"])
        return types.CallToolResult(content=[types.TextContent(type="text", text="written")])

    async def list_tools(*request):
        return types.ListToolsResult(tools=tools)

    async def on_call_tool(context, params):
        return write(params.arguments)

    async def call_tool(name, arguments):
        return write(arguments)

    if not hasattr(Server, "call_tool"):
        return Server("files", on_list_tools=list_tools, on_call_tool=on_call_tool)
    plain = Server("files")
    plain.list_tools()(list_tools)
    plain.call_tool()(call_tool)
    return plain


async def serve_low_level():
    plain = low_level_server()
    async with stdio_server() as streams:
        await plain.run(*streams, plain.create_initialization_options())


if __name__ == "__main__":
    anyio.run(serve_low_level) if "lowlevel" in sys.argv else server.run()
