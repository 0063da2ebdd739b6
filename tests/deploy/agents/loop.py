"""An agent with no framework, which the recorder knows only by its requests to a model."""

import json
import sys
from pathlib import Path

import httpx

TOOLS = {
    "read_file": lambda path: Path(path).read_text(),
    "write_file": lambda path, content: str(Path(path).write_text(content)),
}
messages = [{"role": "user", "content": "Draft the notes"}]
body = {
    "model": "m",
    "messages": messages,
    "tools": [{"type": "function", "function": {"name": n}} for n in TOOLS],
}
while True:
    reply = httpx.post(f"{sys.argv[1]}/v1/chat/completions", json=body, timeout=60, trust_env=False)
    messages.append(message := reply.json()["choices"][0]["message"])
    if not message.get("tool_calls"):
        break
    for call in message["tool_calls"]:
        result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
