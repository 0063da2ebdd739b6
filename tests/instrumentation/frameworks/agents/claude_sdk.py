"""Run as a program: an agent on the Claude Agent SDK, whose person says no to `rm`. Prints what it saw."""

import json
import sys
from pathlib import Path

import anyio
import claude_agent_sdk as sdk

import flight_recorder as fr

OPTIONS = json.loads(sys.argv[1])
heard = []


@sdk.tool("get_note", "Gives the note.", {})
async def get_note(arguments):
    return {"content": [{"type": "text", "text": Path("later.md").read_text()}]}


async def ask_person(tool, arguments, context):
    is_allowed = not arguments.get("command", "").startswith("rm")
    return sdk.PermissionResultAllow() if is_allowed else sdk.PermissionResultDeny(message="No.")


async def own_hook(payload, call_id, context):
    heard.append(payload["tool_name"])
    return {}


async def converse():
    options = sdk.ClaudeAgentOptions(
        can_use_tool=ask_person,
        permission_mode="default",
        hooks={"PreToolUse": [sdk.HookMatcher(hooks=[own_hook])]},
        mcp_servers={"own": sdk.create_sdk_mcp_server("own", tools=[get_note])},
        **OPTIONS,
    )
    with fr.run(id="application", on_behalf_of="usr_42"):
        async with sdk.ClaudeSDKClient(options) as client:
            await client.query("CANARY-prompt")
            return [message async for message in client.receive_response()]


async def ask_once():
    options = sdk.ClaudeAgentOptions(permission_mode="acceptEdits", **OPTIONS)
    return [message async for message in sdk.query(prompt="CANARY-prompt", options=options)]


messages = anyio.run(globals()[sys.argv[2]])
print(json.dumps({"session": messages[-1].session_id, "heard": heard}))
