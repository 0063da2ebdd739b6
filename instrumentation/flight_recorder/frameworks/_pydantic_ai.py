"""Pydantic AI. `Agent.iter` is left alone, since it names an agent by looking at its caller's frame."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any

from flight_recorder.frameworks._adapter_api import (
    ToolCall,
    agent_run,
    declared_effect,
    harmless,
    record_gate_decision,
    record_gate_request,
)
from flight_recorder.frameworks._facts import effect_of, record_history
from flight_recorder.frameworks._hooks import Adapter, Hook
from flight_recorder.frameworks._wrappers import Invocation, as_tool, dig, noting


@asynccontextmanager
async def _run(wrapped: Callable[..., Any], prepared: Any, args: Any, kwargs: Any) -> AsyncIterator[Any]:
    name = dig(prepared, "agent_name")
    async with agent_run(
        None if name == "agent" else name,
        conversation_id=dig(prepared, "state.conversation_id"),
        user_id=dig(prepared, "state.user_id"),
        span=dig(prepared, "graph_deps.instrumentation_settings") is None,
    ):
        _note_what_it_resumes(prepared)
        async with wrapped(*args, **kwargs) as run:
            yield run


@harmless
def _note_what_it_resumes(prepared: Any) -> None:
    history = prepared.state.message_history
    record_history(len(history))
    parts = (part for message in history for part in message.parts)
    _note_decisions(prepared.user_prompt_node.deferred_tool_results, parts)


def _tool_call(call: Invocation) -> ToolCall:
    validated = call.argument(0, "validated")
    name = validated.call.tool_name
    functions = dig(validated, "tool.toolset.tools")
    return ToolCall(
        name,
        validated.call.args,
        call_id=validated.call.tool_call_id,
        effect=declared_effect(dig(functions.get(name), "function")) if isinstance(functions, dict) else None,
        annotations=dig(validated, "tool.tool_def.metadata.annotations"),
        unwrap=lambda result: result.return_value if type(result).__name__ == "ToolReturn" else result,
        layer="pydantic-ai",
    )


def _note_requests(call: Invocation) -> None:
    for part in call.argument(0, "requests").approvals:
        record_gate_request(part.tool_name, gate=part.tool_call_id, call_id=part.tool_call_id)


def _note_inline_decisions(call: Invocation) -> None:
    _note_decisions(call.result, call.argument(0, "requests").approvals)


def _note_decisions(results: Any, parts: Iterable[Any]) -> None:
    if results is None:
        return
    tools = {dig(part, "tool_call_id"): dig(part, "tool_name") for part in parts}
    for call_id, answer in results.approvals.items():
        approved = answer if isinstance(answer, bool) else answer.kind == "tool-approved"
        by = (dig(results, "answered_by") or {}).get(call_id)
        record_gate_decision(
            call_id, effect=effect_of(approved), by=by, action=tools.get(call_id), call_id=call_id
        )


ADAPTER = Adapter(
    "pydantic-ai-slim",
    "pydantic_ai",
    (
        Hook("pydantic_ai.agent", "_PreparedAgentRun.open", _run),
        Hook("pydantic_ai.tool_manager", "ToolManager._raw_execute", as_tool(_tool_call, "call_async")),
        Hook(
            "pydantic_ai.tool_manager",
            "ToolManager.resolve_deferred_tool_calls",
            noting(before=_note_requests, after=_note_inline_decisions),
        ),
    ),
)
