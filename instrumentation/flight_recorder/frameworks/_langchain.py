"""LangChain's chains, tools and retrievers.

A call is wrapped at the tool's `_run`, not at `BaseTool.run`. By then its arguments are valid and a
callback-based instrumentor has opened its span, and what callbacks read or write is not the tool's doing.
"""

import sys
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace

from flight_recorder._context.scope import set_for_block
from flight_recorder.frameworks._adapter_api import RunScope, ToolCall, agent_run, declared_effect, harmless
from flight_recorder.frameworks._facts import as_retrieval, class_name, is_top_level, record_history
from flight_recorder.frameworks._hooks import Adapter, Hook, hook_class
from flight_recorder.frameworks._langchain_batches import batch_hooks
from flight_recorder.frameworks._wrappers import Invocation, as_run, as_tool, dig, noting, text_of

_USER_KEYS = ("user.id", "enduser.id", "user_id", "langgraph_auth_user_id")
# With these, `AgentExecutor` tells the model that it could not make sense of its answer.
_STEERING = ("ExceptionTool", "InvalidTool")

# The `BaseTool.run` in progress, kept for the hook on that tool's `_run`.
_waiting: ContextVar[list[Invocation] | None] = ContextVar("flight_recorder_langchain_call", default=None)


def configured_run(name: object, configs: Iterable[object], user: object = None) -> RunScope:
    """The run that these `RunnableConfig`s describe. Each field comes from the first that sets it."""
    tables = [
        table
        for config in configs
        for table in (dig(config, "configurable"), dig(config, "metadata"), config)
        if isinstance(table, Mapping)
    ]

    def setting(*keys: str) -> object:
        return next((table[key] for table in tables for key in keys if table.get(key) is not None), None)

    conversation = setting("thread_id") or setting("session_id", "conversation_id")
    return agent_run(name, conversation_id=conversation, user_id=setting(*_USER_KEYS) or user)


def is_outermost(config: object) -> bool:
    """A chain that is a step of something else is no run of its own."""
    return is_top_level() and not dig(config, "callbacks.parent_run_id")


def _chain_run(chain: Any, config: object) -> RunScope | None:
    if not is_outermost(config):
        return None
    name = dig(config, "run_name") or chain.name
    return configured_run(None if name == "RunnableWithMessageHistory" else name, [config])


def _chain(call: Invocation) -> RunScope | None:
    return _chain_run(call.instance, call.argument(1, "config"))


def _note_history(call: Invocation) -> None:
    """With no key of its own, the history comes with the new messages, which are no recall."""
    chain, given, count = call.instance, call.argument(0, "value"), len(call.result or ())
    if count and not chain.history_messages_key:
        key = chain.input_messages_key
        count -= len(chain._get_input_messages(given[key] if key else given))
    record_history(count, call.began)


def _run(wrapped: Callable[..., Any], tool: Any, args: Any, kwargs: Any) -> Any:
    if not _hook_class(tool):
        return _whole_run(wrapped, tool, args, kwargs)
    with set_for_block(_waiting, [Invocation(tool, args, kwargs)]):
        return wrapped(*args, **kwargs)


async def _arun(wrapped: Callable[..., Any], tool: Any, args: Any, kwargs: Any) -> Any:
    if not _hook_class(tool):
        return await _whole_arun(wrapped, tool, args, kwargs)
    with set_for_block(_waiting, [Invocation(tool, args, kwargs)]):
        return await wrapped(*args, **kwargs)


@harmless
def _hook_class(tool: Any) -> bool:
    """False for a tool whose `_run` is not its class's."""
    hook_class(type(tool), "_run", _own_run)
    hook_class(type(tool), "_arun", _own_arun)
    return not {"_run", "_arun"} & vars(tool).keys()


def _take_waiting(inner: Invocation) -> ToolCall | None:
    waiting = _waiting.get()
    if not waiting or waiting[0].instance is not inner.instance:
        return None
    return _tool_call(waiting.pop(), _callback_span())


def _tool_call(run: Invocation, span: trace.Span | None = None) -> ToolCall | None:
    tool, given = run.instance, run.argument(0, "tool_input")
    if class_name(run) in _STEERING and type(tool).__module__.startswith("langchain_classic."):
        return None
    has_artifact = dig(tool, "response_format") == "content_and_artifact"
    return ToolCall(
        tool.name,
        # Injected arguments hold the whole state of the graph.
        lambda: (dig(tool, "_filter_injected_args") or dict)(given) if isinstance(given, dict) else given,
        call_id=run.kwargs.get("tool_call_id"),
        effect=declared_effect(dig(tool, "func", "coroutine")),
        annotations=dig(tool, "metadata.mcp.tool.annotations", "metadata"),
        failed=lambda result: dig(result, "type") == "tool" and dig(result, "status") == "error",
        unwrap=lambda result: text_of(result[0]) if has_artifact else result,
        span=span,
        layer="langchain",
    )


@harmless
def _callback_span() -> trace.Span | None:
    """OpenInference never makes its spans current, but its handler finds them by LangChain's run id."""
    config = sys.modules["langchain_core.runnables.config"].var_child_runnable_config.get()
    for handler in dig(config, "callbacks.handlers") or ():
        if type(handler).__module__.startswith("openinference."):
            span: trace.Span | None = handler.get_span(config["callbacks"].parent_run_id)
            return span
    return None


_own_run, _own_arun = as_tool(_take_waiting, "call"), as_tool(_take_waiting, "call_async")
_whole_run, _whole_arun = as_tool(_tool_call, "call"), as_tool(_tool_call, "call_async")
_retrieve = as_retrieval(
    "search",
    source=lambda call: dig(call.instance, "name", "vectorstore.__class__.__name__") or class_name(call),
    query=lambda call: call.argument(0, "input"),
)

_RUNNABLES, _HISTORY = "langchain_core.runnables.base", "langchain_core.runnables.history"

ADAPTER = Adapter(
    "langchain-core",
    "langchain_core",
    (
        Hook(_RUNNABLES, "RunnableSequence.invoke", as_run(_chain, "call")),
        Hook(_RUNNABLES, "RunnableSequence.ainvoke", as_run(_chain, "call_async")),
        Hook(_RUNNABLES, "RunnableSequence.transform", as_run(_chain, "iterate")),
        Hook(_RUNNABLES, "RunnableSequence.atransform", as_run(_chain, "iterate_async")),
        Hook(_RUNNABLES, "RunnableEachBase.invoke", as_run(_chain, "call")),
        Hook(_RUNNABLES, "RunnableEachBase.ainvoke", as_run(_chain, "call_async")),
        *batch_hooks(_chain_run),
        Hook(_HISTORY, "RunnableWithMessageHistory._enter_history", noting(after=_note_history)),
        Hook(_HISTORY, "RunnableWithMessageHistory._aenter_history", noting(after=_note_history)),
        Hook("langchain_core.tools.base", "BaseTool.run", _run),
        Hook("langchain_core.tools.base", "BaseTool.arun", _arun),
        Hook("langchain_core.retrievers", "BaseRetriever.invoke", _retrieve),
        Hook("langchain_core.retrievers", "BaseRetriever.ainvoke", _retrieve),
    ),
)
