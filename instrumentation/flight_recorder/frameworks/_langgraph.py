"""LangGraph's runs, its checkpoints and its interrupts. Its tools are LangChain's."""

import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from flight_recorder.frameworks._adapter_api import RunScope, record_gate_decision, record_gate_request
from flight_recorder.frameworks._facts import (
    current_tool_name,
    effect_of,
    record_cache_hit,
    record_cached,
    record_history,
)
from flight_recorder.frameworks._hooks import Adapter, Hook
from flight_recorder.frameworks._langchain import configured_run
from flight_recorder.frameworks._langgraph_store import STORE_HOOKS, hook_batches
from flight_recorder.frameworks._wrappers import Invocation, as_run, dig, noting

# A node runs again from its start when it is resumed, so an interrupt is known by its place in the node.
_interrupts: ContextVar[tuple[object, int]] = ContextVar("flight_recorder_interrupts", default=(None, 0))


def _run(call: Invocation) -> RunScope:
    name = dig(call.instance, "name")
    configs = call.argument(1, "config"), dig(call.instance, "config")
    return configured_run(None if name == "LangGraph" else name, configs, dig(call.kwargs, "context.user_id"))


def _note_checkpoint(call: Invocation) -> None:
    """A thread's saved state holds what its earlier runs read."""
    checkpoint = call.instance.checkpoint
    if checkpoint["channel_versions"]:
        messages = dig(checkpoint, "channel_values.messages")
        record_history(len(messages) if messages and isinstance(messages, list) else 1)


def _note_given_results(call: Invocation) -> None:
    """An application that keeps the conversation itself passes in what earlier runs' tools returned."""
    messages = dig(call.instance, "input.messages")
    if isinstance(messages, list) and not call.instance.is_nested:
        record_history(sum(dig(message, "type", "role") == "tool" for message in messages))


def _cache_key(loop: Any, task: Any) -> tuple[object, ...]:
    return id(loop.cache), task.cache_key.ns, task.cache_key.key


def _note_node_result(call: Invocation) -> None:
    task = (dig(call.instance, "tasks") or {}).get(call.argument(0, "task_id"))
    if dig(task, "cache_key") and not call.kwargs.get("cached"):
        record_cached(_cache_key(call.instance, task))


def _note_cached_nodes(call: Invocation) -> None:
    for task in call.result or ():
        record_cache_hit(_cache_key(call.instance, task), task.name)


def _interrupted(call: Invocation) -> None:
    if call.error and type(call.error).__name__ != "GraphInterrupt":
        return
    config = sys.modules["langgraph.config"].get_config()
    task = config["configurable"]
    attempt, count = _interrupts.get()
    count = count + 1 if attempt is task["__pregel_scratchpad"] else 1
    _interrupts.set((task["__pregel_scratchpad"], count))
    asker = current_tool_name() or dig(config, "metadata.langgraph_node")
    for index, (action, answer) in enumerate(_questions(call.argument(0, "value"), call.result)):
        gate = f"{task['__pregel_task_id']}-{count}-{index}"
        if call.error:
            record_gate_request(action or asker, gate=gate)
        else:
            record_gate_decision(gate, effect=effect_of(answer), action=action or asker)


def _questions(question: Any, answer: Any) -> Iterator[tuple[object, object]]:
    """HumanInTheLoopMiddleware names the tools that it asks about, and may ask about several at once."""
    if isinstance(requests := dig(question, "action_requests"), list):
        decisions = dig(answer, "decisions") or [None] * len(requests)
        yield from zip((dig(request, "name") for request in requests), decisions, strict=False)
    else:
        yield dig(question, "name") if dig(question, "type") == "tool_approval" else None, answer


_LOOP = "langgraph.pregel._loop"

ADAPTER = Adapter(
    "langgraph",
    "langgraph",
    (
        Hook("langgraph.pregel.main", "Pregel.stream", as_run(_run, "iterate")),
        Hook("langgraph.pregel.main", "Pregel.astream", as_run(_run, "iterate_async")),
        Hook(
            _LOOP,
            "PregelLoop._first",
            noting(before=_note_checkpoint, after=_note_given_results),
        ),
        Hook(_LOOP, "PregelLoop._first", noting(before=hook_batches)),
        Hook("langgraph.types", "interrupt", noting(after=_interrupted)),
        Hook(_LOOP, "PregelLoop.put_writes", noting(after=_note_node_result)),
        Hook(_LOOP, "SyncPregelLoop.match_cached_writes", noting(after=_note_cached_nodes)),
        Hook(_LOOP, "AsyncPregelLoop.amatch_cached_writes", noting(after=_note_cached_nodes)),
        *STORE_HOOKS,
    ),
)
