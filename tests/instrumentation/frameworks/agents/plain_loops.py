"""Hand-written agents on each provider's SDK. Nothing here knows of the recorder."""

import asyncio
import json
import urllib.request
from pathlib import Path


def read_file(path: str) -> str:
    """Reads a file."""
    return Path(path).read_text()


def write_file(path: str, content: str) -> str:
    """Writes a file."""
    Path(path).write_text(content)
    return "written"


TOOLS = {"read_file": read_file, "write_file": write_file}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "content": {"type": "string"}}}
FUNCTIONS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in TOOLS]
ANTHROPIC_TOOLS = [{"name": name, "input_schema": SCHEMA} for name in TOOLS]
AWS = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}


def run(sdk, url, issue, stream=False, is_async=False):
    """Each loop is written once, as a coroutine. A synchronous one never suspends."""
    rules = Path("AGENTS.md").read_text()
    with urllib.request.urlopen(issue) as page:
        task = f"Fix this issue:\n{page.read().decode()}"
    sdk, _, model = sdk.partition(":")
    loop = globals()[f"_{sdk}"](url, rules, task, stream, is_async, *filter(None, [model]))
    if is_async:
        return asyncio.run(loop)
    try:
        loop.send(None)
    except StopIteration as stop:
        return stop.value


async def _got(value):
    return await value if hasattr(value, "__await__") else value


async def _all(stream):
    stream = await _got(stream)
    return [item async for item in stream] if hasattr(stream, "__anext__") and _on_loop() else list(stream)


def _on_loop():
    return asyncio._get_running_loop() is not None


def _use(name, arguments):
    return TOOLS[name](**json.loads(arguments) if isinstance(arguments, str) else arguments)


async def _chat_loop(create, rules, task, stream):
    messages = [{"role": "system", "content": rules}, {"role": "user", "content": task}]
    while True:
        reply = create(messages=messages, tools=FUNCTIONS, stream=stream)
        if stream:
            parts = [chunk.choices[0].delta for chunk in await _all(reply) if chunk.choices]
        else:
            parts = [(await _got(reply)).choices[0].message]
        text, calls = "".join(part.content or "" for part in parts), []
        for call in (call for part in parts for call in part.tool_calls or ()):
            if call.function.name:
                function = {"name": call.function.name, "arguments": ""}
                calls.append({"id": call.id, "type": "function", "function": function})
            calls[-1]["function"]["arguments"] += call.function.arguments or ""
        if not calls:
            return text
        messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        messages += [
            {"role": "tool", "tool_call_id": c["id"], "content": _use(**c["function"])} for c in calls
        ]


def _openai_client(url, is_async):
    import openai

    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{url}/v1", api_key="none")


async def _openai(url, rules, task, stream, is_async):
    create = _openai_client(url, is_async).chat.completions.create
    return await _chat_loop(lambda **given: create(model="m", **given), rules, task, stream)


async def _litellm(url, rules, task, stream, is_async, model):
    import litellm

    create = litellm.acompletion if is_async else litellm.completion
    options = {"model": model, "api_base": url, "num_retries": 2}
    options |= AWS | {"aws_region_name": "us-east-1"} if model.startswith("bedrock") else {"api_key": "none"}
    return await _chat_loop(lambda **given: create(**options, **given), rules, task, stream)


async def _langchain(url, rules, task, stream, is_async):
    """A framework's model and tools, with no agent around them."""
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    tools = {name: tool(function) for name, function in TOOLS.items()}
    model = ChatOpenAI(model="m", base_url=f"{url}/v1", api_key="none", streaming=stream)
    model, messages = model.bind_tools([*tools.values()]), [("system", rules), ("user", task)]
    while (reply := await _got((model.ainvoke if is_async else model.invoke)(messages))).tool_calls:
        messages += [reply, *(tools[call["name"]].invoke(call) for call in reply.tool_calls)]
    return reply.content


async def _responses(url, rules, task, stream, is_async):
    """It leaves the history with the provider."""
    create, given = _openai_client(url, is_async).responses.create, {"input": task}
    tools = [{"type": "function", **tool["function"]} for tool in FUNCTIONS]
    while True:
        reply = create(model="m", instructions=rules, tools=tools, stream=stream, **given)
        reply = (await _all(reply))[-1].response if stream else await _got(reply)
        results = [
            {
                "type": "function_call_output",
                "call_id": call.call_id,
                "output": _use(call.name, call.arguments),
            }
            for call in reply.output
            if call.type == "function_call"
        ]
        if not results:
            return reply.output_text
        given = {"input": results, "previous_response_id": reply.id}


async def _messages_loop(ask, task):
    messages = [{"role": "user", "content": task}]
    while True:
        content = await ask(messages)
        results = [
            {
                "type": "tool_result",
                "tool_use_id": block["id"],
                "content": _use(block["name"], block["input"]),
            }
            for block in content
            if block["type"] == "tool_use"
        ]
        if not results:
            return content[0]["text"]
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]


async def _anthropic(url, rules, task, stream, is_async):
    import anthropic

    api = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(
        base_url=url, api_key="none"
    ).messages

    async def ask(messages):
        given = {
            "model": "m",
            "max_tokens": 9,
            "system": rules,
            "tools": ANTHROPIC_TOOLS,
            "messages": messages,
        }
        if not stream:
            reply = await _got(api.create(**given))
        elif is_async:
            async with api.stream(**given) as events:
                reply = await events.get_final_message()
        else:
            with api.stream(**given) as events:
                reply = events.get_final_message()
        return [block.model_dump(exclude_none=True) for block in reply.content]

    return await _messages_loop(ask, task)


async def _genai(url, rules, task, stream, is_async, platform=""):
    """The SDK runs the tools by itself."""
    from google import genai

    client = genai.Client(vertexai=platform == "vertex", api_key="none", http_options={"base_url": url})
    models = client.aio.models if is_async else client.models
    given = {
        "model": "m",
        "contents": task,
        "config": {"system_instruction": rules, "tools": [*TOOLS.values()]},
    }
    try:
        if not stream:
            return (await _got(models.generate_content(**given))).text
        chunks = await _all(models.generate_content_stream(**given))
        return [part.text for chunk in chunks for part in chunk.parts if part.text][-1]
    finally:
        if is_async:
            await client.aio.aclose()


def _bedrock(url):
    import boto3

    return boto3.client("bedrock-runtime", endpoint_url=url, region_name="us-east-1", **AWS)


async def _converse(url, rules, task, stream, is_async):
    client, messages = _bedrock(url), [{"role": "user", "content": [{"text": task}]}]
    tools = [{"toolSpec": {"name": name, "inputSchema": {"json": SCHEMA}}} for name in TOOLS]
    given = {
        "modelId": "m",
        "system": [{"text": rules}],
        "toolConfig": {"tools": tools},
        "messages": messages,
    }
    while True:
        content = [] if stream else client.converse(**given)["output"]["message"]["content"]
        for event in client.converse_stream(**given)["stream"] if stream else ():
            delta = event.get("contentBlockDelta", {}).get("delta", {})
            if "contentBlockStart" in event:
                content.append({"toolUse": event["contentBlockStart"]["start"]["toolUse"] | {"input": ""}})
            elif "toolUse" in delta:
                content[-1]["toolUse"]["input"] += delta["toolUse"]["input"]
            elif delta:
                content.append(delta)
        results = [
            {
                "toolResult": {
                    "toolUseId": use["toolUseId"],
                    "content": [{"text": _use(use["name"], use["input"])}],
                }
            }
            for block in content
            if (use := block.get("toolUse"))
        ]
        if not results:
            return content[0]["text"]
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]


async def _invoke(url, rules, task, stream, is_async):
    client = _bedrock(url)

    async def ask(messages):
        body = {"anthropic_version": "1", "system": rules, "tools": ANTHROPIC_TOOLS, "messages": messages}
        if not stream:
            return json.load(client.invoke_model(modelId="m", body=json.dumps(body))["body"])["content"]
        content = []
        for chunk in client.invoke_model_with_response_stream(modelId="m", body=json.dumps(body))["body"]:
            event = json.loads(chunk["chunk"]["bytes"])
            if event["type"] == "content_block_start":
                content.append(event["content_block"] | {"input": ""})
            elif event["type"] == "content_block_delta":
                key = "text" if "text" in event["delta"] else "input"
                content[-1][key] += event["delta"].get("text") or event["delta"]["partial_json"]
        return content

    return await _messages_loop(ask, task)


async def _ollama_loop(ask, rules, task):
    messages = [{"role": "system", "content": rules}, {"role": "user", "content": task}]
    while True:
        parts = [
            part["message"] for part in await ask({"model": "m", "messages": messages, "tools": FUNCTIONS})
        ]
        text = "".join(part["content"] for part in parts)
        if not (calls := [call for part in parts for call in part.get("tool_calls") or ()]):
            return text
        messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        messages += [{"role": "tool", "content": _use(**call["function"])} for call in calls]


async def _ollama(url, rules, task, stream, is_async):
    import ollama

    client = (ollama.AsyncClient if is_async else ollama.Client)(url)

    async def ask(body):
        reply = client.chat(**body, stream=stream)
        return [part.model_dump() for part in (await _all(reply) if stream else [await _got(reply)])]

    return await _ollama_loop(ask, rules, task)


async def _bare(url, rules, task, stream, is_async, client):
    """With no SDK at all."""

    async def ask(body):
        address, body = f"{url}/api/chat", body | {"stream": stream}
        if client == "requests":
            import requests

            reply = requests.post(address, json=body, stream=stream)
            return [*map(json.loads, reply.iter_lines())] if stream else [reply.json()]
        if client == "urllib3":
            import urllib3

            reply = urllib3.request("POST", address, json=body, preload_content=not stream)
            return [*map(json.loads, reply)] if stream else [reply.json()]
        if client == "aiohttp":
            import aiohttp

            async with aiohttp.request("POST", address, json=body) as reply:
                return [json.loads(line) async for line in reply.content] if stream else [await reply.json()]
        with urllib.request.urlopen(address, json.dumps(body).encode()) as reply:
            return [*map(json.loads, reply)] if stream else [json.load(reply)]

    return await _ollama_loop(ask, rules, task)
