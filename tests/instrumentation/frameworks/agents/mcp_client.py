from contextlib import nullcontext

from mcp import ClientSession, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from openai import OpenAI
from toolbox import MODEL_KEY, MODEL_URL

import flight_recorder as fr


async def converse(command, environment, calls, around=nullcontext):
    """Each call is a resource's URI, or a tool and its arguments. Questions are accepted, then declined."""
    replies = [
        types.ElicitResult(action="accept", content={"note": "CANARY"}),
        types.ElicitResult(action="decline"),
    ]

    async def reply(context, params):
        return replies.pop(0)

    parameters = StdioServerParameters(command=command[0], args=command[1:], env=environment)
    async with (
        stdio_client(parameters) as streams,
        ClientSession(*streams, elicitation_callback=reply) as session,
    ):
        await session.initialize()
        await session.list_tools()
        with around():
            return [await attempt(session, call) for call in calls]


async def attempt(session, call):
    try:
        result = await (session.read_resource(call) if isinstance(call, str) else session.call_tool(*call))
    except Exception as error:
        return {"raised": type(error).__name__}
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


async def list_then_run(prompt, command, environment):
    """Lists the tools in one run, and then before another, whose model is offered one of them."""
    parameters = StdioServerParameters(command=command[0], args=command[1:], env=environment)
    async with stdio_client(parameters) as streams, ClientSession(*streams) as session:
        with fr.run():
            await session.initialize()
            await session.list_tools()
        [tool] = [tool for tool in (await session.list_tools()).tools if tool.name == "ponder"]
    offered = {"type": "function", "function": {"name": tool.name, "description": tool.description}}
    request = {"model": "scripted", "messages": [{"role": "user", "content": prompt}], "tools": [offered]}
    with fr.run():
        OpenAI(base_url=MODEL_URL, api_key=MODEL_KEY).chat.completions.create(**request)
