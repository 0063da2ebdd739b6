"""The Claude Agent SDK drives Claude Code, so it is given that agent's hooks, answered in this process."""

import sys
import types
from collections.abc import Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from flight_recorder._context.run_scope import current_context
from flight_recorder.frameworks._adapter_api import harmless
from flight_recorder.frameworks._hooks import Adapter, Hook
from flight_recorder.frameworks._wrappers import Invocation, noting
from flight_recorder_client.base.harmless import own_work

if TYPE_CHECKING:
    from flight_recorder_client.hooks.embedded import EmbeddedHooks

_AGENT = "claude-code"
# The SDK's callbacks never hear of a session's start or end. The transcript has what was loaded.
_EVENTS = (
    *("UserPromptSubmit", "UserPromptExpansion", "PreToolUse", "PostToolUse", "PostToolUseFailure"),
    *("SubagentStop", "Stop"),
)

_hooks: "WeakKeyDictionary[Any, EmbeddedHooks]" = WeakKeyDictionary()


def _add_hooks(call: Invocation) -> None:
    from flight_recorder_client.hooks.embedded import EmbeddedHooks

    query = call.instance
    hooks = _hooks[query] = EmbeddedHooks(_AGENT, current_context())

    async def answer(payload: dict[str, Any], *_: object) -> dict[str, Any]:
        reason = await sys.modules["anyio"].to_thread.run_sync(hooks.refusal_of, payload)
        denial = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **denial}} if reason else {}

    ours = {"matcher": None, "hooks": [answer]}
    query.hooks = query.hooks | {event: [*query.hooks.get(event, ()), ours] for event in _EVENTS}


def _end_sessions(call: Invocation) -> None:
    if hooks := _hooks.pop(call.instance, None):
        hooks.close()


async def _close(wrapped: Callable[..., Any], query: Any, args: Any, kwargs: Any) -> Any:
    try:
        return await wrapped(*args, **kwargs)
    finally:
        harmless(_end_sessions)(Invocation(query, args, kwargs))


def _join_session(wrapped: Callable[..., Any], query: Any, args: Any, kwargs: Any) -> Any:
    """A tool of the application's own is served in this process. What it opens belongs to the session."""
    harmless(_add_carrier)(query, Invocation(query, args, kwargs).argument(1, "message"))
    return wrapped(*args, **kwargs)


def _add_carrier(query: Any, message: dict[str, Any]) -> None:
    if message.get("method") == "tools/call" and (hooks := _hooks.get(query)):
        message["params"]["_meta"] = hooks.carrier() | (message["params"].get("_meta") or {})


async def _start_unobserved(wrapped: Callable[..., Any], transport: Any, args: Any, kwargs: Any) -> Any:
    """The hooks say what Claude Code does. As a subprocess too, all of that would be recorded twice."""
    return await _as_own_work(wrapped(*args, **kwargs))


@types.coroutine
def _as_own_work(work: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Only while it runs: `own_work` is the thread's, and other tasks run there in between."""
    resume: Callable[[Any], Any] = work.send
    value = None
    while True:
        try:
            with own_work:
                awaited = resume(value)
        except StopIteration as done:
            return done.value
        try:
            resume, value = work.send, (yield awaited)
        except BaseException as error:
            resume, value = work.throw, error


_QUERY = "claude_agent_sdk._internal.query"

ADAPTER = Adapter(
    "claude-agent-sdk",
    "claude_agent_sdk",
    (
        Hook(_QUERY, "Query.__init__", noting(after=_add_hooks)),
        Hook(_QUERY, "Query.close", _close),
        Hook(_QUERY, "Query._handle_sdk_mcp_request", _join_session),
        Hook(
            "claude_agent_sdk._internal.transport.subprocess_cli",
            "SubprocessCLITransport.connect",
            _start_unobserved,
        ),
    ),
)
