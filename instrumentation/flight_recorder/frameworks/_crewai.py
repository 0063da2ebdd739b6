"""CrewAI. Its own tool hooks cannot block: a call goes on when one raises."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from flight_recorder.frameworks._adapter_api import (
    ReportedHit,
    RunScope,
    ToolCall,
    agent_run,
    declared_effect,
    escape_name,
    in_run,
    record_denial,
    record_gate_decision,
    record_gate_request,
)
from flight_recorder.frameworks._facts import (
    as_retrieval,
    class_name,
    effect_of,
    record_cache_hit,
    record_cached,
    record_history,
)
from flight_recorder.frameworks._hooks import Adapter, Hook, hook_class
from flight_recorder.frameworks._memories import MemoryChange, changing_memory, store_at_work
from flight_recorder.frameworks._wrappers import Invocation, as_run, as_tool, dig, named_arguments, noting


def _run(call: Invocation) -> RunScope | None:
    if dig(call.instance, "stream"):  # It returns at once, and calls itself again to do the work.
        return None
    name = dig(call.instance, "role", "name")
    return agent_run(None if name == "crew" else name)


def _flow(call: Invocation) -> RunScope | None:
    """Leaves out the flows that CrewAI itself uses for its executor and its memory."""
    kind = type(call.instance)
    is_own = kind.__module__.startswith("crewai.") and kind.__name__ != "Flow"
    if dig(call.instance, "stream") or (is_own and (in_run() or kind.__name__ != "AgentExecutor")):
        return None
    conversation = dig(call.argument(0, "inputs"), "id") or (None if is_own else call.instance.flow_id)
    return agent_run(dig(call.instance, "name") or kind.__name__, conversation_id=conversation)


def _resumed_flow(call: Invocation) -> RunScope:
    return agent_run(dig(call.instance, "name") or class_name(call), conversation_id=call.instance.flow_id)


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


def _note_answer(call: Invocation) -> None:
    if isinstance(call.result, str):
        record_gate_decision(record_gate_request("input"), effect=effect_of(call.result), action="input")


def _note_review(call: Invocation) -> None:
    """An empty answer accepts a task's output. Any other sends the agent back to work."""
    if isinstance(call.result, str):
        effect = "answered" if call.result.strip() else "allow"
        record_gate_decision(record_gate_request("output"), effect=effect, action="output")


def _feedback_gate(method: str) -> str:
    """A flow that pauses keeps its execution's id for the run that resumes."""
    return f"{sys.modules['crewai.execution'].get_execution_uuid()}-{method}"


def _note_feedback_request(call: Invocation) -> None:
    method = call.argument(0, "method_name")
    record_gate_request(method, gate=_feedback_gate(method))


def _note_feedback(call: Invocation) -> None:
    if given := call.result:
        effect = effect_of(given.outcome or given.feedback)
        record_gate_decision(_feedback_gate(given.method_name), effect=effect, action=given.method_name)


def _cache_key(call: Invocation) -> tuple[int, str, str]:
    return id(call.instance), call.argument(0, "tool"), call.argument(1, "input")


def _note_cache_hit(call: Invocation) -> None:
    # `@CrewBase` keeps its agents and tasks in such a cache too, under a tuple of arguments.
    if call.result is not None and not call.argument(1, "input").startswith("("):
        record_cache_hit(_cache_key(call), call.argument(0, "tool"))


def _changes(tool: str, ids: Iterable[str] | None) -> list[MemoryChange]:
    names = [""] if ids is None else [f"/{escape_name(each)}" for each in ids]
    return [MemoryChange(f"memory://crewai{name}", tool) for name in names]


_STORAGE_CHANGES = {
    "save": lambda call: _changes("put_memory", [record.id for record in call.argument(0, "records")]),
    "update": lambda call: _changes("put_memory", [call.argument(0, "record").id]),
    "delete": lambda call: _changes("delete_memory", call.argument(2, "record_ids") or None),
    "reset": lambda call: _changes("delete_memory", None),
}


def _hook_storage(call: Invocation) -> None:
    """Hooks the storage, since a new memory gets its id there and a recall names it by that id."""
    kind = type(call.instance._storage)
    for method, changes in _STORAGE_CHANGES.items():
        if hasattr(kind, method):
            hook_class(kind, method, changing_memory(changes, counts=method == "delete"))
    if hasattr(kind, "touch_records"):
        hook_class(kind, "touch_records", _touch)


def _touch(wrapped: Callable[..., Any], storage: Any, args: Any, kwargs: Any) -> Any:
    """A recall notes when its hits were last used, under a lock file."""
    with store_at_work():
        return wrapped(*args, **kwargs)


_restored = noting(before=lambda call: record_history(1))
_search = as_retrieval(
    "search",
    source=lambda call: dig(call.instance, "collection_name", "storage.collection_name") or "knowledge",
    query=lambda call: " ".join(call.argument(0, "query")),
)
_recall = as_retrieval(
    "recall",
    source=lambda call: "crewai",
    query=lambda call: call.argument(0, "query"),
    hits=lambda matches: [
        ReportedHit(match.record.id, score=match.score, text=dig(match.record, "content"))
        for match in matches
    ],
)

_FLOW, _MEMORY = "crewai.flow.runtime", "crewai.memory.unified_memory"
_CACHE, _HUMAN = "crewai.agents.cache.cache_handler", "crewai.core.providers.human_input"

ADAPTER = Adapter(
    "crewai",
    "crewai",
    (
        Hook("crewai.crew", "Crew.kickoff", as_run(_run, "call")),
        Hook("crewai.crew", "Crew.akickoff", as_run(_run, "call_async")),
        Hook("crewai.agent.core", "Agent.kickoff", as_run(_run, "call")),
        Hook("crewai.agent.core", "Agent.kickoff_async", as_run(_run, "call_async")),
        Hook(_FLOW, "Flow.kickoff_async", as_run(_flow, "call_async")),
        Hook(_FLOW, "Flow._restore_state", _restored),
        Hook(_FLOW, "Flow.resume_async", _restored),
        Hook(_FLOW, "Flow.resume_async", as_run(_resumed_flow, "call_async")),
        Hook(_FLOW, "Flow._run_human_feedback_step", noting(before=_note_feedback_request)),
        Hook(_FLOW, "Flow._finalize_human_feedback", noting(after=_note_feedback)),
        Hook(_FLOW, "Flow.ask", noting(after=_note_answer)),
        Hook(_HUMAN, "SyncHumanInputProvider._prompt_input", noting(after=_note_review)),
        Hook(_HUMAN, "SyncHumanInputProvider._prompt_input_async", noting(after=_note_review)),
        Hook(
            "crewai.hooks.tool_hooks", "ToolCallHookContext.request_human_input", noting(after=_note_answer)
        ),
        Hook(_CACHE, "CacheHandler.add", noting(after=lambda call: record_cached(_cache_key(call)))),
        Hook(_CACHE, "CacheHandler.read", noting(after=_note_cache_hit)),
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
        Hook(_MEMORY, "Memory.recall", _recall),
        *(
            Hook(_MEMORY, f"Memory.{method}", noting(before=_hook_storage))
            for method in ("_encode_batch", "update", "forget", "reset", "recall")
        ),
        Hook("crewai.hooks.tool_hooks", "run_before_tool_call_hooks", noting(after=_note_blocked)),
        Hook("crewai.utilities.guardrail", "process_guardrail", noting(after=_note_guardrail)),
    ),
)
