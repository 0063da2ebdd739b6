"""All that a framework adapter calls. Nothing here raises, except IntentNotRecorded from a tool call.

A tool call, in each calling style (`Activity` lists them all):

    call = ToolCall(tool.name, arguments, call_id=call_id, effect=declared_effect(tool.func))
    return call.call(wrapped, *args, **kwargs)              # or: await call.call_async(wrapped, ...)
    return call.iterate(wrapped, *args, **kwargs)           # or: call.iterate_async(wrapped, ...)

    async with ToolCall(name, arguments, external=True, source="mcp://wiki", annotations=hints) as call:
        call.result = await wrapped(*args, **kwargs)
        if call.result.is_error:
            call.mark_failed()                              # or pass failed=lambda result: result.is_error

A run takes the same styles. For a framework that returns a handle and works on in tasks:

    run = agent_run(agent.name, conversation_id=thread_id, user_id=user)
    run.begin()
    with run.active():
        handle = wrapped(*args, **kwargs)
    handle.add_done_callback(lambda _: run.finish())

Across processes, put `export_context()` in the request, and serve it inside `continued_run(that)`.
"""

from flight_recorder._context.activity import Active, Activity
from flight_recorder._context.run_scope import (
    RunScope,
    agent_run,
    continued_run,
    export_context,
    scope_or_ambient,
)
from flight_recorder._context.scope import current_scope, scope_at_work
from flight_recorder._patches import Patches
from flight_recorder._recording.declarations import (
    record_denial,
    record_gate_decision,
    record_gate_request,
    record_read,
    record_retrieval,
)
from flight_recorder._recording.decorator import declared_effect
from flight_recorder._recording.tool_call import ToolCall
from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.base.harmless import harmless, own_work, warn_once
from flight_recorder_client.calls.retrievals import ReportedHit, escape_name
from flight_recorder_proto.record_pb2 import Gap

__all__ = [
    "Activity",
    "IntentNotRecorded",
    "Patches",
    "ReportedHit",
    "RunScope",
    "ToolCall",
    "agent_run",
    "continued_run",
    "current_tool_call",
    "declared_effect",
    "escape_name",
    "export_context",
    "harmless",
    "in_run",
    "outside_the_call",
    "own_work",
    "record_denial",
    "record_gap",
    "record_gate_decision",
    "record_gate_request",
    "record_read",
    "record_retrieval",
    "warn_once",
]


def in_run() -> bool:
    return scope_at_work() is not None


def current_tool_call() -> ToolCall | None:
    """The innermost call in progress, so that a deeper hook can `mark_failed` it."""
    scope = current_scope()
    call = scope.call if scope else None
    return call if isinstance(call, ToolCall) and call.observation else None


def outside_the_call() -> Active:
    """For a framework's own housekeeping during a tool call, which is not that tool's reading or writing."""
    scope = current_scope()
    return Active(scope._replace(call=None, is_housekeeping=True) if scope else None, None)


@harmless
def record_gap(detail: str) -> None:
    """Something ran where the observer cannot see, such as a hosted tool. `detail` is its name."""
    scope_or_ambient().run.note_gap(Gap.REASON_UNOBSERVED, detail)
