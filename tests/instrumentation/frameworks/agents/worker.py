"""Runs one case for each line of its input, because importing a framework takes seconds."""

import asyncio
import contextvars
import importlib
import inspect
import json
import os
import sys
import traceback


def answer(module, case, folder, arguments):
    os.chdir(folder)
    # Each case is an agent of its own, whose tools are worded as those of an earlier case's MCP server.
    if servers := sys.modules.get("flight_recorder_client.resources.mcp_servers"):
        servers._known.clear()
    function = getattr(importlib.import_module(module), case)
    try:
        result = function(**arguments)
        return {"result": asyncio.run(result) if inspect.iscoroutine(result) else result}
    except Exception as error:
        traceback.print_exc()
        return {"error": type(error).__name__, "message": str(error)}


if __name__ == "__main__":
    # The frameworks print freely.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for line in sys.stdin:
        # A plain loop's run stays current where it ran, and would take in the next case's work.
        reply = contextvars.copy_context().run(answer, **json.loads(line))
        print(json.dumps(reply, default=str), file=answers)
