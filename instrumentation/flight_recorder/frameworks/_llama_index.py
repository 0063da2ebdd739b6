"""LlamaIndex's agents, workflows, tools, retrievers and memory."""

import hashlib
import os
import re
from typing import Any

from flight_recorder.frameworks._adapter_api import (
    ReportedHit,
    RunScope,
    ToolCall,
    agent_run,
    current_tool_call,
    declared_effect,
    escape_name,
    record_gate_decision,
    record_gate_request,
    record_retrieval,
)
from flight_recorder.frameworks._facts import (
    as_retrieval,
    class_name,
    current_tool_name,
    effect_of,
    is_top_level,
    record_history,
)
from flight_recorder.frameworks._hooks import Adapter, Hook
from flight_recorder.frameworks._memories import MemoryChange, changing_memory_async
from flight_recorder.frameworks._wrappers import (
    Invocation,
    as_background_run,
    as_tool,
    dig,
    named_arguments,
    noting,
)

_AGENT = "llama_index.core.agent.workflow.base_agent"
_TEAM = "llama_index.core.agent.workflow.multi_agent_workflow"
# How RetrieverTool passes its argument on.
_TOOL_QUERY = re.compile(r"\n\w+ is (.*)\n", re.DOTALL)


def _run(call: Invocation) -> RunScope:
    name = dig(call.instance, "root_agent", "name")
    memory = call.argument(2, "memory")
    return agent_run(None if name == "Agent" else name, conversation_id=dig(memory, "session_id"))


def _workflow(call: Invocation) -> RunScope | None:
    """An agent is a workflow too, and has opened its run by now."""
    return agent_run(class_name(call)) if is_top_level() else None


def _task_of(handler: Any) -> Any:
    return dig(handler, "_result_task") or handler


def _tool_call(tool: Any, arguments: object) -> ToolCall:
    return ToolCall(
        tool.metadata.name,
        arguments,
        effect=declared_effect(dig(tool, "real_fn")),
        failed=lambda output: dig(output, "is_error"),
        unwrap=lambda output: output.raw_output,
        layer="llama-index",
    )


def _function_call(call: Invocation) -> ToolCall | None:
    tool = call.instance
    if dig(tool, "real_fn.__module__") == _TEAM:  # LlamaIndex's own tool for passing to another agent
        return None
    given = {name: value for name, value in call.kwargs.items() if name != tool.ctx_param_name}
    return _tool_call(tool, named_arguments(tool.real_fn, call.args, given))


def _other_call(call: Invocation) -> ToolCall | None:
    tool = call.argument(1, "tool")
    return None if hasattr(tool, "real_fn") else _tool_call(tool, call.argument(2, "tool_input"))


def _query(call: Invocation) -> object:
    given = call.argument(0, "str_or_query_bundle")
    if not isinstance(given, str):
        return dig(given, "query_str")
    return wrapped[1] if (wrapped := _TOOL_QUERY.fullmatch(given)) else given


def _hit(scored: Any) -> ReportedHit:
    name = dig(scored.node, "metadata.url", "metadata.file_path", "node_id")
    return ReportedHit(name, dig(scored.node, "metadata.title"), scored.score, text=dig(scored.node, "text"))


def _note_history(call: Invocation) -> None:
    """The memory already holds the message that began this run, which is no recall."""
    roles = [message.role for message in call.result or ()]
    if "user" in roles:
        earlier = roles[: len(roles) - roles[::-1].index("user") - 1]
        record_history(sum(role != "system" for role in earlier), call.began)


def _note_memory_block(call: Invocation) -> None:
    if call.result:
        record_retrieval("recall", source=call.instance.name, hits=[ReportedHit()], began=call.began)


def _block_changes(call: Invocation) -> list[MemoryChange]:
    block = call.instance
    is_declined = call.argument(1, "from_short_term_memory") and not block.accept_short_term_memory
    if is_declined or class_name(call) == "StaticMemoryBlock":
        return []
    return [MemoryChange(f"memory://{escape_name(block.name)}")]


def _note_question(call: Invocation) -> None:
    """The step runs again once the answer has come, and then asks with the same arguments."""
    question = call.argument(1, "waiter_event")
    if not any(kind.__name__ == "InputRequiredEvent" for kind in type(question).__mro__):
        return
    # A waiter's id is often the text of the question.
    action, asking = current_tool_name() or "input", current_tool_call()
    key = ascii(
        (asking and asking.run.id, action, call.argument(2, "waiter_id"), call.argument(3, "requirements"))
    )
    gate = "gate_" + hashlib.sha256(_SALT + key.encode()).hexdigest()[:24]
    if type(call.error).__name__ == "WaitingForEvent":
        record_gate_request(action, gate=gate)
    elif call.error is None:
        record_gate_decision(gate, effect=effect_of(dig(call.result, "response")), action=action)


_SALT = os.urandom(16)
_background_run = as_background_run(_run, _task_of)
_retrieve = as_retrieval("search", source=class_name, query=_query, hits=lambda nodes: map(_hit, nodes))

ADAPTER = Adapter(
    "llama-index-core",
    "llama_index.core",
    (
        Hook(_AGENT, "BaseWorkflowAgent.run", _background_run),
        Hook(_TEAM, "AgentWorkflow.run", _background_run),
        Hook("llama_index.core.workflow", "Workflow.run", as_background_run(_workflow, _task_of)),
        Hook(_AGENT, "BaseWorkflowAgent._call_tool", as_tool(_other_call, "call_async")),
        Hook(_TEAM, "AgentWorkflow._call_tool", as_tool(_other_call, "call_async")),
        Hook("llama_index.core.tools.function_tool", "FunctionTool.call", as_tool(_function_call, "call")),
        Hook(
            "llama_index.core.tools.function_tool",
            "FunctionTool.acall",
            as_tool(_function_call, "call_async"),
        ),
        Hook("llama_index.core.base.base_retriever", "BaseRetriever.retrieve", _retrieve),
        Hook("llama_index.core.base.base_retriever", "BaseRetriever.aretrieve", _retrieve),
        Hook("llama_index.core.memory.memory", "Memory.aget", noting(after=_note_history)),
        Hook("llama_index.core.memory.memory", "BaseMemoryBlock.aget", noting(after=_note_memory_block)),
        Hook("llama_index.core.memory.memory", "BaseMemoryBlock.aput", changing_memory_async(_block_changes)),
        Hook(
            "llama_index.core.memory.chat_memory_buffer", "ChatMemoryBuffer.get", noting(after=_note_history)
        ),
        Hook("llama_index.core.workflow", "Context.wait_for_event", noting(after=_note_question)),
    ),
)
