"""All that a request shows a model, and what it lets the model do."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from flight_recorder_proto.model_apis.fields import Json, field, listed, text_of
from flight_recorder_proto.model_apis.messages import Message, RecentConversations, as_read, read_messages

_MODEL_KEYS = ("model", "contents", "anthropic_version")
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction", "preamble")
_MESSAGE_KEYS = ("messages", "contents", "input", "prompt", "inputText", "message")
_MORE_KEYS = ("chat_history", "documents", "suffix", "template")
_SCHEMA_KEYS = ("response_format", "output_format", "format")
# Each names something that the provider keeps, and adds to the prompt.
_HELD_KEYS = ("conversation", "cachedContent", "cached_content", "context", "promptVariables")

# A tool's type at OpenAI and Anthropic, and its key at Google.
_HOSTED_TOOL = re.compile(
    r"(?i)(?:web|file|google|browser|x)_?search|web_fetch|code_?(?:interpreter|execution)|mcp|url_?context"
    r"|retrieval|enterprise_?web_?search|google_?maps|systemTool"
)
_HOSTED_OPTIONS = ("web_search_options", "search_parameters", "mcp_servers", "data_sources")
_SEARCHING_MODEL = re.compile(r"(?:^|/)sonar|-search\b|deep-research|:online$")


class ModelRequest(NamedTuple):
    messages: tuple[Message, ...] = ()
    """In the order that the model reads them."""
    tools: tuple[Message, ...] = ()
    previous_reply: str = ""
    """The id of a reply that the provider kept, with all that led to it."""
    forced_tool: str = ""
    """The one tool that the model has to call."""
    hosted: tuple[str, ...] = ()
    """Tools that the provider runs. Only names that are spelt out in this file, so no content."""

    @property
    def new_results(self) -> list[Message]:
        """The results that follow the model's last words."""
        results = []
        for message in reversed(self.messages):
            if message.role == "assistant":
                break
            if message.role == "tool":
                results.append(message)
        return results[::-1]


def names_a_model(body: object) -> bool:
    return field(body, *_MODEL_KEYS) is not None


def parse_request(body: object, recent: RecentConversations | None = None) -> ModelRequest | None:
    """None if it has no prompt in any form that is known here."""
    if not isinstance(body, dict):
        return None
    previous = text_of(field(body, "previous_response_id", "previous_interaction_id"))
    if field(body, *_MESSAGE_KEYS, *_HELD_KEYS) is None and not previous:
        return None
    tools = list(_tools(body))
    definitions = [*tools, *(body[key] for key in _SCHEMA_KEYS if isinstance(body.get(key), dict))]
    return ModelRequest(
        messages=tuple(_messages(body, recent)),
        tools=tuple(Message("tool_definition", (text,)) for text in map(as_read, definitions) if text),
        previous_reply=previous,
        forced_tool=_forced_tool(body, tools),
        hosted=tuple(_hosted_tools(body, tools)),
    )


def _messages(body: Json, recent: RecentConversations | None) -> Iterator[Message]:
    yield from (Message("user", held=key) for key in _HELD_KEYS if body.get(key))
    yield from read_messages(field(body, *_SYSTEM_KEYS) or None, "system")
    yield from (Message("user", (text_of(body[key]),)) for key in _MORE_KEYS if body.get(key))
    if isinstance(stored := body.get("prompt"), dict):
        yield Message("user", (text_of(stored.get("variables")),), held="prompt")
    for key in _MESSAGE_KEYS:
        if key != "prompt" or not isinstance(stored, dict):
            yield from (recent.read if recent else read_messages)(body.get(key))
    if images := listed(body.get("images")):
        yield Message("user", media=tuple(map(text_of, images)))


def _tools(body: Json) -> Iterator[Json]:
    for tool in listed(field(body, "tools", "functions") or field(body.get("toolConfig"), "tools")):
        if isinstance(tool, dict):
            keys = ("functionDeclarations", "function_declarations")
            yield from (declared for declared in listed(field(tool, *keys)) if isinstance(declared, dict))
            if rest := {key: value for key, value in tool.items() if key not in keys and value is not None}:
                yield rest


def _name(tool: object) -> str:
    return text_of(field(field(tool, "function", "custom", "toolSpec", "tool") or tool, "name"))


def _forced_tool(body: Json, tools: list[Json]) -> str:
    settings = field(body, "toolConfig", "tool_config")
    choice = field(body, "tool_choice", "function_call") or field(
        settings, "toolChoice", "functionCallingConfig", "function_calling_config"
    )
    if name := _name(choice):
        return name
    mode = "any" if field(choice, "any") is not None else field(choice, "mode", "type") or choice
    if str(mode).lower() not in ("any", "required"):
        return ""
    allowed = listed(field(choice, "allowedFunctionNames", "allowed_function_names"))
    names = allowed or list(filter(None, map(_name, tools)))
    return text_of(names[0]) if len(names) == 1 else ""


def _hosted_tools(body: Json, tools: list[Json]) -> Iterator[str]:
    for tool in tools:
        kinds = [tool["type"]] if "type" in tool else list(tool)
        yield from (found[0] for kind in kinds if (found := _HOSTED_TOOL.match(str(kind))))
    yield from (option for option in _HOSTED_OPTIONS if body.get(option) not in (None, []))
    if _SEARCHING_MODEL.search(str(body.get("model"))):
        yield "web_search"
