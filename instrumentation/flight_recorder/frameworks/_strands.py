"""Strands Agents. It makes its own agent and tool spans."""

from flight_recorder.frameworks._adapter_api import (
    ReportedHit,
    RunScope,
    ToolCall,
    agent_run,
    declared_effect,
    record_denial,
    record_gate_decision,
    record_gate_request,
)
from flight_recorder.frameworks._facts import as_retrieval, effect_of, record_history
from flight_recorder.frameworks._hooks import Adapter, Hook
from flight_recorder.frameworks._memories import MemoryChange, changing_memory_async
from flight_recorder.frameworks._wrappers import Invocation, as_run, as_tool, dig, noting, text_of


class _StreamedCall(ToolCall):
    """A tool's result, or its failure, is one of the events that it yields."""

    def yielded(self, item: object) -> None:
        if (result := dig(item, "tool_result")) is not None:
            self.result = text_of(dig(result, "content"))
            if dig(result, "status") == "error":
                error = getattr(item, "exception", None)
                self.mark_failed(type(error).__qualname__ if error else "tool_error")
        elif dig(item, "tool_interrupt_event") is not None:
            self.mark_failed("InterruptException")


def _run(call: Invocation) -> RunScope:
    name, traced = dig(call.instance, "name"), dig(call.instance, "trace_attributes") or {}
    return agent_run(
        None if name == "Strands Agents" else name,
        conversation_id=traced.get("session.id") or dig(call.instance, "session_id"),
        user_id=traced.get("user.id") or dig(call.kwargs, "invocation_state.user_id"),
        span=False,
    )


def _tool_call(call: Invocation) -> ToolCall | None:
    context = call.argument(0, "ctx")
    if context.tool is None or dig(context.tool, "tool_type") == "structured_output":
        return None
    if dig(context.tool, "_tool_func.__module__") == "strands.multiagent.swarm":  # a swarm's hand-off
        return None
    return _StreamedCall(
        context.tool_use["name"],
        context.tool_use.get("input"),
        call_id=context.tool_use.get("toolUseId"),
        effect=declared_effect(dig(context.tool, "_tool_func")),
        annotations=dig(context.tool, "mcp_tool.annotations"),
        layer="strands",
    )


def _note_interrupt(call: Invocation) -> None:
    name = call.argument(0, "name")
    gate, action = call.instance._interrupt_id(name), dig(call.instance, "tool_use.name") or name
    if call.error is None:
        record_gate_decision(gate, effect=effect_of(call.result), action=action)
    elif type(call.error).__name__ == "InterruptException":
        record_gate_request(action, gate=gate)


def _note_cancellation(call: Invocation) -> None:
    event = call.argument(0, "event")
    if dig(event, "cancel_tool"):
        record_denial(event.tool_use["name"], rule="cancel_tool", call_id=event.tool_use.get("toolUseId"))


def _note_history(call: Invocation) -> None:
    record_history(len(call.instance.messages))


_recall = as_retrieval(
    "recall",
    source=lambda call: "strands",
    query=lambda call: call.argument(0, "query"),
    hits=lambda entries: [
        ReportedHit(dig(entry, "metadata.id"), class_name=entry.store_name) for entry in entries
    ],
)
_CHANGES = [MemoryChange("memory://strands")]
_remember = changing_memory_async(lambda call: _CHANGES)
# It saves what the agent heard and said, even if the application flushes it later.
_extract = changing_memory_async(lambda call: _CHANGES, counts=True, outside_runs=True)

ADAPTER = Adapter(
    "strands-agents",
    "strands",
    (
        Hook("strands.agent.agent", "Agent.stream_async", as_run(_run, "iterate_async")),
        # A plain call goes on to save its memories, once the stream has ended.
        Hook("strands.agent.agent", "Agent._invoke_async_and_flush", as_run(_run, "call_async")),
        Hook("strands.agent.agent", "Agent._run_loop", noting(before=_note_history)),
        Hook("strands.multiagent.graph", "Graph.stream_async", as_run(_run, "iterate_async")),
        Hook("strands.multiagent.swarm", "Swarm.stream_async", as_run(_run, "iterate_async")),
        Hook("strands.tools.executors._executor", "_run_tool", as_tool(_tool_call, "iterate_async")),
        Hook("strands.memory.memory_manager", "MemoryManager.search", _recall),
        Hook("strands.memory.memory_manager", "MemoryManager.add", _remember),
        Hook("strands.memory.extraction.coordinator", "ExtractionCoordinator._write", _extract),
        Hook("strands.types.interrupt", "_Interruptible.interrupt", noting(after=_note_interrupt)),
        Hook(
            "strands.hooks.registry", "HookRegistry.invoke_callbacks_async", noting(after=_note_cancellation)
        ),
    ),
)
