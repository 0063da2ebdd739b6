"""LangGraph's runs, its checkpoints, its store and its interrupts. Its tools are LangChain's."""

import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote

from flight_recorder._adapter_api import (
    Hit,
    RunScope,
    ToolCall,
    in_run,
    record_gate_decision,
    record_gate_request,
    record_retrieval,
)
from flight_recorder.frameworks._facts import as_retrieval, current_tool_name, effect_of, record_history
from flight_recorder.frameworks._hooks import Adapter, Hook
from flight_recorder.frameworks._langchain import configured_run
from flight_recorder.frameworks._wrappers import Invocation, Style, as_run, as_tool, dig, noting

_STORE = "memory://langgraph"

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


def _address(*labels: object) -> str:
    return "/".join([_STORE, *(quote(str(label), safe="@") for label in labels)])


def _hit(item: Any) -> Hit:
    return Hit(_address(*item.namespace, item.key), score=dig(item, "score"))


def _opened(call: Invocation) -> None:
    key = call.argument(1, "key")
    hits = None if call.error else [] if call.result is None else [_hit(call.result)]
    record_retrieval("open", source=_STORE, query=key, hits=hits, began=call.began)


def _change(tool: str, call: Invocation) -> ToolCall | None:
    """Outside a run it is the application filling its store, which is no act of an agent."""
    if not in_run():
        return None
    address = _address(*call.argument(0, "namespace"), call.argument(1, "key"))
    return ToolCall(tool, {"uri": address}, effect="consequential")


def _store_hooks(module: str, store: str) -> Iterator[Hook]:
    search = as_retrieval(
        "recall",
        source=lambda call: _STORE,
        query=lambda call: call.kwargs.get("query"),
        hits=lambda items: map(_hit, items),
    )
    styles: dict[str, Style] = {"": "call", "a": "call_async"}
    for prefix, style in styles.items():
        yield Hook(module, f"{store}.{prefix}search", search)
        yield Hook(module, f"{store}.{prefix}get", noting(after=_opened))
        yield Hook(module, f"{store}.{prefix}put", as_tool(lambda call: _change("put_memory", call), style))
        yield Hook(
            module, f"{store}.{prefix}delete", as_tool(lambda call: _change("delete_memory", call), style)
        )


ADAPTER = Adapter(
    "langgraph",
    "langgraph",
    (
        Hook("langgraph.pregel.main", "Pregel.stream", as_run(_run, "iterate")),
        Hook("langgraph.pregel.main", "Pregel.astream", as_run(_run, "iterate_async")),
        Hook("langgraph.pregel._loop", "PregelLoop._first", noting(before=_note_checkpoint)),
        Hook("langgraph.types", "interrupt", noting(after=_interrupted)),
        *_store_hooks("langgraph.store.base", "BaseStore"),
        # Its plain methods hand over to the async ones, so only those are hooked.
        *(
            hook
            for hook in _store_hooks("langgraph.store.base.batch", "AsyncBatchedBaseStore")
            if hook.name.startswith("AsyncBatchedBaseStore.a")
        ),
    ),
)
