"""CrewAI. Its own tool hooks cannot block: a call goes on when one raises."""

from flight_recorder._adapter_api import (
    Hit,
    RunScope,
    ToolCall,
    agent_run,
    declared_effect,
    in_run,
    record_denial,
)
from flight_recorder.frameworks._facts import as_retrieval
from flight_recorder.frameworks._hooks import Adapter, Hook
from flight_recorder.frameworks._wrappers import Invocation, as_run, as_tool, dig, named_arguments, noting


def _run(call: Invocation) -> RunScope | None:
    if dig(call.instance, "stream"):  # It returns at once, and calls itself again to do the work.
        return None
    name = dig(call.instance, "role", "name")
    return agent_run(None if name == "crew" else name)


def _flow(call: Invocation) -> RunScope | None:
    """CrewAI's own executor and memory are flows too."""
    kind = type(call.instance)
    is_own = kind.__module__.startswith("crewai.") and kind.__name__ != "Flow"
    if dig(call.instance, "stream") or (is_own and (in_run() or kind.__name__ != "AgentExecutor")):
        return None
    return agent_run(
        dig(call.instance, "name") or kind.__name__, conversation_id=dig(call.argument(0, "inputs"), "id")
    )


def _tool_call(call: Invocation, arguments: object) -> ToolCall:
    return ToolCall(
        call.instance.name,
        arguments,
        effect=declared_effect(dig(call.instance, "_original_tool.func", "func", "_run")),
        failed=lambda result: type(result).__name__ == "ToolFailure",
    )


def _native_call(call: Invocation) -> ToolCall:
    return _tool_call(call, named_arguments(dig(call.instance, "func", "_run"), call.args, call.kwargs))


def _structured_call(call: Invocation) -> ToolCall:
    return _tool_call(call, call.argument(0, "input"))


def _note_blocked(call: Invocation) -> None:
    if call.result is True:
        record_denial(call.argument(0, "context").tool_name, rule="before_tool_call")


def _note_guardrail(call: Invocation) -> None:
    if dig(call.result, "success") is False:
        guardrail = call.argument(1, "guardrail")
        record_denial("output", rule=dig(guardrail, "__name__", "__class__.__name__"))


_search = as_retrieval(
    "search",
    source=lambda call: dig(call.instance, "collection_name", "storage.collection_name") or "knowledge",
    query=lambda call: " ".join(call.argument(0, "query")),
)
_recall = as_retrieval(
    "recall",
    source=lambda call: "crewai",
    query=lambda call: call.argument(0, "query"),
    hits=lambda matches: [Hit(match.record.id, score=match.score) for match in matches],
)

ADAPTER = Adapter(
    "crewai",
    "crewai",
    (
        Hook("crewai.crew", "Crew.kickoff", as_run(_run, "call")),
        Hook("crewai.crew", "Crew.akickoff", as_run(_run, "call_async")),
        Hook("crewai.agent.core", "Agent.kickoff", as_run(_run, "call")),
        Hook("crewai.agent.core", "Agent.kickoff_async", as_run(_run, "call_async")),
        Hook("crewai.flow.runtime", "Flow.kickoff_async", as_run(_flow, "call_async")),
        Hook("crewai.tools.base_tool", "BaseTool.run", as_tool(_native_call, "call")),
        Hook("crewai.tools.base_tool", "BaseTool.arun", as_tool(_native_call, "call_async")),
        Hook("crewai.tools.base_tool", "Tool.run", as_tool(_native_call, "call")),
        Hook("crewai.tools.base_tool", "Tool.arun", as_tool(_native_call, "call_async")),
        Hook("crewai.tools.structured_tool", "CrewStructuredTool.invoke", as_tool(_structured_call, "call")),
        Hook(
            "crewai.tools.structured_tool",
            "CrewStructuredTool.ainvoke",
            as_tool(_structured_call, "call_async"),
        ),
        Hook("crewai.knowledge.knowledge", "Knowledge.query", _search),
        Hook("crewai.knowledge.knowledge", "Knowledge.aquery", _search),
        Hook("crewai.memory.unified_memory", "Memory.recall", _recall),
        Hook("crewai.hooks.tool_hooks", "run_before_tool_call_hooks", noting(after=_note_blocked)),
        Hook("crewai.utilities.guardrail", "process_guardrail", noting(after=_note_guardrail)),
    ),
)
