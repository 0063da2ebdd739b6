"""The MCP SDK's client and server, in versions 1 and 2. The run travels in a request's `_meta`."""

import base64
import dataclasses
import inspect
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from flight_recorder._context.scope import scope_at_work
from flight_recorder.frameworks._adapter_api import (
    IntentNotRecorded,
    ToolCall,
    continued_run,
    export_context,
    harmless,
    record_gate_decision,
    record_gate_request,
    record_read,
)
from flight_recorder.frameworks._facts import current_tool_name, effect_of
from flight_recorder.frameworks._hooks import Adapter, Hook, patches
from flight_recorder.frameworks._wrappers import Invocation, as_tool, dig, noting, text_of
from flight_recorder_client.resources.accesses import Read
from flight_recorder_client.resources.mcp_servers import definition_reads, instruction_reads
from flight_recorder_proto.tools.server_items import server_address
from flight_recorder_proto.vocabulary import attributes

# By client session or by server.
_annotations: WeakKeyDictionary[Any, dict[str, object]] = WeakKeyDictionary()
_server_names: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


@harmless
def _learn_tools(holder: object, listing: Any) -> None:
    tools = dig(listing, "tools") or ()
    _annotations.setdefault(holder, {}).update(
        {dig(tool, "name"): dig(tool, "annotations") for tool in tools}
    )


def _learn_server(call: Invocation) -> None:
    answer = call.result or call.argument(0, "result")
    _server_names[call.instance] = dig(answer, "serverInfo.name")
    _note_in_run(instruction_reads(_server_of(call.instance), dig(answer, "instructions")), call.began)


def _learn_listing(call: Invocation) -> None:
    _learn_tools(call.instance, call.result)
    tools = [tool.model_dump(mode="json", by_alias=True) for tool in dig(call.result, "tools") or ()]
    _note_in_run(definition_reads(_server_of(call.instance), tools), call.began)


def _note_in_run(reads: list[Read], began: int) -> None:
    """Outside a run, they count once a request to a model shows them."""
    if (scope := scope_at_work()) and not scope.run.is_over:
        for read in reads:
            scope.run.note_read(read, began)


def _server_of(session: object) -> object:
    return dig(session, "server_info.name") or _server_names.get(session)


def _failure(result: Any) -> str | bool:
    if type(result).__name__ == "InputRequiredResult":
        return "input_required"
    return bool(dig(result, "is_error", "isError", "root.isError"))


def _value(result: Any) -> object:
    structured = dig(result, "structured_content", "structuredContent", "root.structuredContent")
    if isinstance(structured, dict):
        # The SDK puts any result that is not an object under this key.
        return structured["result"] if set(structured) == {"result"} else structured
    return text_of(dig(result, "content", "root.content"))


def _client_call(call: Invocation) -> ToolCall:
    session, name = call.instance, call.argument(0, "name")
    return ToolCall(
        name,
        call.argument(1, "arguments"),
        annotations=_annotations.get(session, {}).get(name),
        external=True,
        source=server_address(_server_of(session)),
        failed=_failure,
        unwrap=_value,
        layer="mcp-client",
    )


def _send_context(wrapped: Callable[..., Any], session: Any, args: Any, kwargs: Any) -> Any:
    return wrapped(*args, **kwargs | (_meta_argument(wrapped, kwargs) or {}))


@harmless
def _meta_argument(function: Callable[..., Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    if not (context := export_context()) or "meta" not in inspect.signature(function).parameters:
        return {}
    # It tells `flight-recorder mcp`, if that is in front of the server, that the call is recorded here.
    return {"meta": {**context, attributes.FACTS: "client", **(kwargs.get("meta") or {})}}


def _note_resource(call: Invocation) -> None:
    for content in dig(call.result, "contents") or ():
        blob = dig(content, "blob")
        data = dig(content, "text") if blob is None else base64.b64decode(blob)
        server = server_address(_server_of(call.instance))
        record_read(str(content.uri), content=data, external=True, server=server)


async def _serve_call(params: Any, annotations: object, handle: Callable[[], Awaitable[Any]]) -> Any:
    meta = dig(params, "meta.model_extra", "meta")
    call = ToolCall(
        dig(params, "name"),
        dig(params, "arguments"),
        annotations=annotations,
        failed=_failure,
        unwrap=_value,
        layer="mcp-server",
    )
    try:
        async with continued_run(meta if isinstance(meta, dict) else None):
            return await call.call_async(handle)
    except IntentNotRecorded as refusal:
        types = sys.modules["mcp.types"]
        return types.CallToolResult(content=[types.TextContent(type="text", text=str(refusal))], isError=True)


def _find_handler(wrapped: Callable[..., Any], server: Any, args: Any, kwargs: Any) -> Any:
    entry, method = wrapped(*args, **kwargs), Invocation(server, args, kwargs).argument(0, "method")

    async def list_tools(context: Any, params: Any) -> Any:
        listing = await entry.handler(context, params)
        _learn_tools(server, listing)
        return listing

    async def call_tool(context: Any, params: Any) -> Any:
        # A client may call a tool without listing them first.
        find = dig(entry.handler, "__self__._tool_manager.get_tool") or (lambda name: None)
        annotations = dig(find(params.name), "annotations") or _annotations.get(server, {}).get(params.name)
        return await _serve_call(params, annotations, partial(entry.handler, context, params))

    handler = {"tools/list": list_tools, "tools/call": call_tool}.get(method)
    return dataclasses.replace(entry, handler=handler) if entry and handler else entry


class _Version1Handler:
    def __init__(self, server: Any, handler: Callable[[Any], Awaitable[Any]]) -> None:
        self._server, self.handler = server, handler

    async def __call__(self, request: Any) -> Any:
        try:
            tool = await self._server._get_cached_tool_definition(request.params.name)
        except Exception:  # The handler asks again, and reports it.
            tool = None
        result = await _serve_call(request.params, dig(tool, "annotations"), partial(self.handler, request))
        types = sys.modules["mcp.types"]
        return types.ServerResult(result) if isinstance(result, types.CallToolResult) else result


def _hook_version_1_handler(call: Invocation) -> None:
    """Version 1 keeps its handlers in a plain dictionary."""
    handlers, kind = call.instance.request_handlers, sys.modules["mcp.types"].CallToolRequest
    if kind in handlers and not isinstance(handlers[kind], _Version1Handler):
        ours = handlers[kind] = _Version1Handler(call.instance, handlers[kind])
        patches.on_undo(lambda: handlers[kind] is ours and handlers.update({kind: ours.handler}))


async def _elicit(wrapped: Callable[..., Any], session: Any, args: Any, kwargs: Any) -> Any:
    action = current_tool_name() or "elicitation"
    gate = record_gate_request(action)
    answer = await wrapped(*args, **kwargs)
    # An accepted form may itself say no, as in {"confirmed": false}.
    said_no = effect_of(dig(answer, "content")) == "deny"
    record_gate_decision(gate, effect="deny" if said_no else effect_of(dig(answer, "action")), action=action)
    return answer


_CLIENT, _SERVER = "mcp.client.session", "mcp.server.lowlevel.server"

ADAPTER = Adapter(
    "mcp",
    "mcp",
    (
        Hook(_CLIENT, "ClientSession.call_tool", _send_context),
        Hook(_CLIENT, "ClientSession.call_tool", as_tool(_client_call, "call_async")),
        Hook(_CLIENT, "ClientSession.read_resource", noting(after=_note_resource)),
        Hook(_CLIENT, "ClientSession.list_tools", noting(after=_learn_listing)),
        Hook(_CLIENT, "ClientSession.initialize", noting(after=_learn_server), major_version=1),
        Hook(_CLIENT, "ClientSession.adopt", noting(after=_learn_server), major_version=2),
        Hook(_SERVER, "Server._handle_request", noting(before=_hook_version_1_handler), major_version=1),
        Hook(_SERVER, "Server.get_request_handler", _find_handler, major_version=2),
        Hook("mcp.server.session", "ServerSession.elicit_form", _elicit),
    ),
)
