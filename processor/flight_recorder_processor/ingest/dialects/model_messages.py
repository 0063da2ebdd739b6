"""Finds tool calls and their results in a model's messages.

Emitters use their own form, a framework's or a provider's. The forms do not clash, so one walk takes all.
"""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flight_recorder_processor.ingest.dialects.model_spans import FlatMessages, ModelMessages
from flight_recorder_proto.model_apis.messages import result_in
from flight_recorder_proto.model_apis.replies import Reply
from flight_recorder_proto.tools.values import first, structured, text_of

_MAX_DEPTH = 12
_MAX_CALLS = 5000
_MAX_UNANSWERED = 256
_CALL_TYPES = frozenset({"tool_call", "tool-call", "tool_use"})
_RESULT_TYPES = frozenset({"tool_call_response", "tool-result"})
_CALL_KEYS = ("toolUse", "functionCall", "function_call")
_TOOL_ROLES = frozenset({"tool", "function", "tool-response"})
_MODEL_ROLES = frozenset({"assistant", "model", "ai", "tool-call"})
_CONTENT_KEYS = ("parts", "content", "contents")
_WRAPPER_KEYS = (
    *("messages", "message", "input", "output", "choices", "candidates", "generations"),
    *("kwargs", "data", "args"),
)
# The provider ran it, and what it read is in no form that the planner knows.
_HOSTED = re.compile(
    r"server_tool_\w+|mcp_(?:call|tool_use)|(?:web_search|file_search|code_interpreter)_call"
)
_BLOCKS_AS_TEXT = re.compile(r'\[\{.*?"(?:tool_use|tool_result|toolUse|toolResult)"', re.DOTALL)
_SMOLAGENTS_CALLS = "Calling tools:\n"


@dataclass(slots=True)
class MentionedCall:
    """The tool is empty for a result whose call is not in the same messages, and that does not name it."""

    tool: str
    id: str
    arguments: Any = None
    result: Any = None
    failed: bool = False
    turn: int = -1
    """How often the model had spoken when the result came, or -1 if none did."""


class Mentions(NamedTuple):
    sent: list[MentionedCall]
    asked: list[MentionedCall]
    last_turn: int
    """The results of this turn are new to the model."""
    is_whole: bool
    """False if some messages could not be read, or the provider ran a tool."""


def read_mentions(exchange: ModelMessages) -> Mentions:
    request, reply = _Walk(), _Walk()
    try:
        request.read(exchange.request)
        reply.read(exchange.reply)
    except (TypeError, RecursionError):  # a value that JSON cannot hold, such as bytes
        request.is_whole = False
    # The reply was left out, or is in a form that is not known here.
    misses_call = exchange.ends_in_call and exchange.request is not None and not reply.calls
    is_whole = request.is_whole and reply.is_whole and not misses_call
    return Mentions(request.calls, reply.calls, request.turn, is_whole)


@dataclass(slots=True)
class _Walk:
    calls: list[MentionedCall] = field(default_factory=list)
    unanswered: list[MentionedCall] = field(default_factory=list)
    turn: int = 0
    is_whole: bool = True

    def read(self, node: Any, depth: int = 0) -> None:
        if type(node) is str:
            text, node = node, structured(node)
            # A limit on an attribute's length has cut it.
            if node is text and text.startswith(('[{"', '{"', "[{'", "[[{")):
                self.is_whole = False
        elif type(node) is FlatMessages:
            node = node.nested()
        if depth > _MAX_DEPTH:
            self.is_whole = False
        elif type(node) is list:
            for each in node:
                self.read(each, depth + 1)
        elif type(node) is dict:
            self._read_object(node, depth + 1)

    def _read_object(self, node: dict[Any, Any], depth: int) -> None:
        kind = text_of(node.get("type"))
        if kind == "text":
            return
        if role := text_of(node.get("role")):
            self._read_message(node, role, depth)
        elif kind in _CALL_TYPES or (not kind and "toolCallId" in node):
            self._ask(node)
        elif kind in _RESULT_TYPES:
            self._answer(node, first(node, "response", "result", "output"))
        elif "content" in node and kind in ("ai", "tool"):  # LangChain's
            self._read_message(node, kind, depth)
        elif not self._read_providers_block(node, kind):
            self._read_content(node, depth)
            for key in _WRAPPER_KEYS:
                if key in node:
                    self.read(node[key], depth)

    def _read_providers_block(self, block: dict[Any, Any], kind: str) -> bool:
        if type(call := first(block, *_CALL_KEYS)) is dict:
            self._ask(call)
        elif _HOSTED.fullmatch(kind):
            self.is_whole = False
        elif kind.endswith("_call"):
            reply = Reply()
            reply.add({"output": [block]})
            for asked in reply.calls:
                self._ask({"name": asked.name, "id": asked.id, "arguments": asked.arguments})
        elif result := result_in(block):
            named = {"id": result.call_id, "name": result.tool, "is_error": result.is_error}
            self._answer(named, "\n".join(result.texts))
        else:
            return False
        return True

    def _read_message(self, message: dict[Any, Any], role: str, depth: int) -> None:
        if role in _MODEL_ROLES:
            self.turn += 1
        if role not in _TOOL_ROLES and "tool_call_id" not in message:
            self._read_content(message, depth)
            if type(call := message.get("function_call")) is dict:
                self._ask(call)
            return
        content = _content_of(message)
        if type(content) is list and any(map(_is_result, content)):
            self.read(content, depth)
        else:
            self._answer(message, content)

    def _read_content(self, message: dict[Any, Any], depth: int) -> None:
        content = _content_of(message)
        if message.get("role") == "tool-call" and type(content) is list and content:  # smolagents
            text = text_of(content[0].get("text")) if type(content[0]) is dict else ""
            message = {"tool_calls": text.rpartition(_SMOLAGENTS_CALLS)[2]}
        elif type(content) is not str:
            self.read(content, depth)
        if calls := message.get("tool_calls"):
            for call in _listed(structured(calls)):
                if type(call := structured(call)) is dict:
                    self._ask(call)

    def _ask(self, call: dict[Any, Any]) -> None:
        function = inner if type(inner := call.get("function") or call.get("custom")) is dict else call
        tool = text_of(function.get("name") or function.get("toolName"))
        call_id = text_of(first(call, "id", "toolCallId", "toolUseId"))
        # LangChain lists a call both as the provider's block and in its own form.
        if call_id and any(each.id == call_id and each.tool == tool for each in self.unanswered):
            return
        self.turn += 1
        self.unanswered.append(
            self._add(MentionedCall(tool, call_id, first(function, "arguments", "input", "args")))
        )
        del self.unanswered[:-_MAX_UNANSWERED]

    def _add(self, call: MentionedCall) -> MentionedCall:
        if len(self.calls) < _MAX_CALLS:
            self.calls.append(call)
        else:
            self.is_whole = False
        return call

    def _answer(self, message: dict[Any, Any], result: Any) -> None:
        call_id = text_of(first(message, "tool_call_id", "toolCallId", "id"))
        tool = text_of(first(message, "name", "toolName", "tool_name"))
        for place, call in enumerate(self.unanswered):
            if call.id == call_id if call.id and call_id else tool in ("", call.tool):
                del self.unanswered[place]
                break
        else:
            call = self._add(MentionedCall(tool, call_id))
        call.result, call.turn = result, self.turn
        call.failed = message.get("status") == "error" or message.get("is_error") is True


def _content_of(message: dict[Any, Any]) -> Any:
    content = first(message, *_CONTENT_KEYS)
    if type(content) is str:
        return structured(content) if _BLOCKS_AS_TEXT.match(content) else content
    if type(content) is dict and 0 in content:
        return [part.get("message_content", part) for part in content.values() if type(part) is dict]
    return content


def _listed(calls: Any) -> list[Any]:
    return list(calls.values()) if type(calls) is dict else calls if type(calls) is list else []


def _is_result(part: Any) -> bool:
    return type(part) is dict and (text_of(part.get("type")) in _RESULT_TYPES or result_in(part) is not None)
