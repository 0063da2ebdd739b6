"""Runs, approvals and memories, as several frameworks have them."""

import inspect
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from flight_recorder._context.scope import scope_at_work, set_for_block
from flight_recorder._patches import Wrapper
from flight_recorder.frameworks._adapter_api import ReportedHit, current_tool_call, record_retrieval
from flight_recorder.frameworks._wrappers import Invocation, dig, noting
from flight_recorder_client.calls.retrievals import Operation
from flight_recorder_client.calls.reuse import is_from_another_run, note_stored
from flight_recorder_proto.record_pb2 import Gap

_EFFECTS = {
    **dict.fromkeys(("y", "yes", "ok", "allow", "approve", "approved", "accept", "edit"), "allow"),
    **dict.fromkeys(
        ("n", "no", "deny", "denied", "reject", "rejected", "decline", "cancel", "respond"), "deny"
    ),
}

_runs_with_history: WeakSet[object] = WeakSet()
_is_retrieving = ContextVar("flight_recorder_retrieving", default=False)


def effect_of(answer: object) -> str:
    """What a person's answer means. One that is not plainly yes or no is only "answered"."""
    if isinstance(answer, Mapping):
        answer = dig(answer, "approved", "approve", "confirmed", "decision", "type", "action")
    if isinstance(answer, bool):
        return "allow" if answer else "deny"
    return _EFFECTS.get(answer.strip().lower(), "answered") if isinstance(answer, str) else "answered"


def current_tool_name() -> str:
    call = current_tool_call()
    return call.name if call else ""


def is_top_level() -> bool:
    """Whether no run is in progress here. A task may still carry a run that has ended."""
    scope = scope_at_work()
    return scope is None or scope.run.is_over


def as_retrieval(
    operation: Operation,
    *,
    source: Callable[[Invocation], object],
    query: Callable[[Invocation], object],
    hits: Callable[[Any], Iterable[object]] = list,
) -> Wrapper:
    """`hits` is given the result, unless the call failed."""

    def record(call: Invocation) -> None:
        found = None if call.error else hits(call.result)
        record_retrieval(operation, source=source(call), query=query(call), hits=found, began=call.began)

    return retrieving(noting(after=record))


def retrieving(recording: Wrapper) -> Wrapper:
    """Marks what `recording` wraps as one lookup, so that the vector store beneath it is not counted too."""

    async def follow(pending: Awaitable[Any]) -> Any:
        with set_for_block(_is_retrieving, True):
            return await pending

    def wrapper(wrapped: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
        with set_for_block(_is_retrieving, True):
            result = recording(wrapped, instance, args, kwargs)
        return follow(result) if inspect.iscoroutine(result) else result

    return wrapper


def is_retrieving() -> bool:
    return _is_retrieving.get()


def record_history(messages: int, began: int = 0) -> None:
    """Earlier turns were loaded. They have no ids, and the session's own id is never kept."""
    scope = scope_at_work()
    # Some frameworks load them again at each step.
    if messages > 0 and scope and scope.run not in _runs_with_history:
        _runs_with_history.add(scope.run)
        source = "conversation-history"
        record_retrieval("recall", source=source, tool=source, hits=[ReportedHit()] * messages, began=began)


def class_name(call: Invocation) -> str:
    return type(call.instance).__name__


def record_cached(key: Hashable) -> None:
    if scope := scope_at_work():
        note_stored(key, scope.run)


def record_cache_hit(key: Hashable, name: object) -> None:
    """What was read for a result that another run cached is in that run's manifest."""
    if (scope := scope_at_work()) and is_from_another_run(key, scope.run, is_shared=True):
        scope.run.note_gap(Gap.REASON_UNOBSERVED, str(name))
