"""Calls an MCP tool over HTTP: from a session of its own, and from one that a tool opens."""

import asyncio
import json
import socket
import threading

import uvicorn
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import MCPServer

import flight_recorder as fr
from flight_recorder.testing import capture

server = MCPServer("sums")


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


async def ask():
    async with (
        streamable_http_client(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp") as streams,
        ClientSession(*streams[:2]) as session,
    ):
        await session.initialize()
        return (await session.call_tool("add", {"a": 1, "b": 2})).content[0].text


listener = socket.create_server(("127.0.0.1", 0))
web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error"))
threading.Thread(target=web.run, args=([listener],), daemon=True).start()
with capture() as recording, fr.run():
    answers = [asyncio.run(ask()), asyncio.run(fr.tool(ask)())]
is_read = "mcp://sums/add" in recording.read_paths
print(json.dumps({"answers": answers, "gaps": sorted(recording.gaps), "is_read": is_read}))
