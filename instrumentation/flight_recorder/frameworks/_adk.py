"""Google's Agent Development Kit. It makes its own agent and tool spans."""

from typing import Any

from flight_recorder.frameworks._adapter_api import (
    ReportedHit,
    RunScope,
    ToolCall,
    agent_run,
    current_tool_call,
    declared_effect,
    escape_name,
    record_gap,
    record_gate_decision,
    record_gate_request,
    record_read,
)
from flight_recorder.frameworks._facts import (
    as_retrieval,
    class_name,
    current_tool_name,
    effect_of,
    record_history,
)
from flight_recorder.frameworks._hooks import Adapter, Hook, hook_class
from flight_recorder.frameworks._memories import MemoryChange, changing_memory_async
from flight_recorder.frameworks._wrappers import Invocation, as_run, as_tool, dig, noting
from flight_recorder_proto.vocabulary.pauses import AWAITING_APPROVAL

_FLOW, _CONTEXT = "google.adk.flows.llm_flows.tools", "google.adk.agents.context"
# The kit's own tools that only steer the conversation.
_STEERING = ("transfer_to_agent", "set_model_response", "exit_loop")


def _run(call: Invocation) -> RunScope:
    return agent_run(
        dig(call.instance, "agent.name"),
        conversation_id=dig(call.kwargs, "session_id", "session.id"),
        user_id=dig(call.kwargs, "user_id", "session.user_id"),
        span=False,
    )


def _flow_call(call: Invocation) -> ToolCall | None:
    return _tool_call(call.argument(0, "tool"), call.argument(1, "args"), call.argument(2, "tool_context"))


def _direct_call(call: Invocation) -> ToolCall | None:
    if current_tool_name() == call.instance.name:
        return None
    return _tool_call(call.instance, call.kwargs.get("args"), call.kwargs.get("tool_context"))


def _hook_tool(call: Invocation) -> None:
    """A workflow's tool node calls the tool's own `run_async`, just after asking for confirmation."""
    hook_class(type(call.argument(0, "tool")), "run_async", as_tool(_direct_call, "call_async"))


def _tool_call(tool: Any, arguments: object, context: object) -> ToolCall | None:
    if tool.name in _STEERING and dig(tool, "func.__module__", "__module__").startswith("google.adk."):
        return None
    return ToolCall(
        tool.name,
        arguments,
        call_id=dig(context, "function_call_id"),
        effect=declared_effect(dig(tool, "func")),
        annotations=dig(tool, "raw_mcp_tool.annotations"),
        failed=lambda result: isinstance(result, dict) and bool(result.get("error")),
        layer="adk",
    )


def _note_own_request(call: Invocation) -> None:
    """Records that a tool asked for confirmation itself. `_note_confirmation` covers ADK's requests."""
    if asking := current_tool_call():
        call_id = call.instance.function_call_id
        record_gate_request(asking.name, gate=call_id, call_id=call_id)
        asking.mark_failed(AWAITING_APPROVAL)


def _note_confirmation(call: Invocation) -> None:
    action, context = call.argument(0, "tool").name, call.argument(2, "tool_context")
    call_id = context.function_call_id
    if (answer := context.tool_confirmation) is not None:
        record_gate_decision(call_id, effect=effect_of(answer.confirmed), action=action, call_id=call_id)
    elif call_id in context.actions.requested_tool_confirmations and not current_tool_name():
        record_gate_request(action, gate=call_id, call_id=call_id)


def _note_history(call: Invocation) -> None:
    record_history(sum(event.content is not None for event in dig(call.result, "events") or ()), call.began)


def _code_call(call: Invocation) -> ToolCall:
    """The model's own code runs in another process, or on another machine."""
    record_gap(class_name(call))
    return ToolCall("execute_code", effect="consequential")


def _hook_code_executor(call: Invocation) -> None:
    if call.result is not None:
        hook_class(type(call.result), "execute_code", as_tool(_code_call, "call"))


def _artifact(call: Invocation, part: object) -> MemoryChange:
    address = f"artifact://adk/{escape_name(call.argument(0, 'filename'))}"
    return MemoryChange(address, "save_artifact", dig(part, "inline_data.data", "text"))


def _note_artifact(call: Invocation) -> None:
    if call.result is not None:
        artifact = _artifact(call, call.result)
        record_read(artifact.address, content=artifact.content, external=True)


def _memory_service(call: Invocation) -> object:
    return dig(call.instance, "_invocation_context.memory_service.__class__.__name__")


_remember = changing_memory_async(lambda call: [MemoryChange(f"memory://{_memory_service(call)}")])
_save_artifact = changing_memory_async(lambda call: [_artifact(call, call.argument(1, "artifact"))])
_recall = as_retrieval(
    "recall",
    source=_memory_service,
    query=lambda call: call.argument(0, "query"),
    hits=lambda response: [ReportedHit(memory.id) for memory in response.memories],
)

ADAPTER = Adapter(
    "google-adk",
    "google.adk",
    (
        Hook("google.adk.runners", "Runner.run_async", as_run(_run, "iterate_async")),
        Hook("google.adk.runners", "Runner.run_live", as_run(_run, "iterate_async")),
        Hook("google.adk.runners", "Runner._get_or_create_session", noting(after=_note_history)),
        Hook(f"{_FLOW}._caller", "_call_tool_async", as_tool(_flow_call, "call_async")),
        Hook(f"{_FLOW}._thread_pool", "_call_tool_in_thread_pool", as_tool(_flow_call, "call_async")),
        Hook(
            "google.adk.tools._confirmation_utils",
            "apply_confirmation_gate",
            noting(before=_hook_tool, after=_note_confirmation),
        ),
        Hook(
            "google.adk.flows.llm_flows.extensions._code_execution",
            "_resolve_code_executor",
            noting(after=_hook_code_executor),
        ),
        Hook(_CONTEXT, "Context.request_confirmation", noting(after=_note_own_request)),
        Hook(_CONTEXT, "Context.search_memory", _recall),
        Hook(_CONTEXT, "Context.add_memory", _remember),
        Hook(_CONTEXT, "Context.add_events_to_memory", _remember),
        Hook(_CONTEXT, "Context.add_session_to_memory", _remember),
        Hook(_CONTEXT, "Context.load_artifact", noting(after=_note_artifact)),
        Hook(_CONTEXT, "Context.save_artifact", _save_artifact),
    ),
)
