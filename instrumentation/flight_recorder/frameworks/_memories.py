"""A change to an agent's long-term memory: consequential, since later runs will recall it."""

from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, ExitStack
from typing import Any, NamedTuple

from flight_recorder._adapter_api import ToolCall, harmless, in_run
from flight_recorder._patches import Wrapper
from flight_recorder.frameworks._wrappers import Invocation


class Change(NamedTuple):
    address: str
    """The name under which a recall reads it."""
    tool: str = "put_memory"
    content: object = None


Changes = Callable[[Invocation], Iterable[Change]]


def changing_memory(changes: Changes) -> Wrapper:
    """The calls are never made active: a store's own files and locks are not what was written."""

    def wrapper(wrapped: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
        with ExitStack() as stack:
            for call in _calls(changes, Invocation(instance, args, kwargs)):
                call.begin()
                stack.push(lambda kind, error, traceback, call=call: call.finish(error))
            return wrapped(*args, **kwargs)

    return wrapper


def changing_memory_async(changes: Changes, *, outside_runs: bool = False) -> Wrapper:
    async def wrapper(wrapped: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
        async with AsyncExitStack() as stack:
            for call in _calls(changes, Invocation(instance, args, kwargs), outside_runs):
                await call.begin_async()
                stack.push_async_exit(lambda kind, error, traceback, call=call: call.finish_async(error))
            return await wrapped(*args, **kwargs)

    return wrapper


def _calls(changes: Changes, call: Invocation, outside_runs: bool = False) -> list[ToolCall]:
    """Outside a run it is the application filling its store, which is no act of an agent."""
    found = _listed(changes, call) if outside_runs or in_run() else []
    return [
        ToolCall(tool, {"uri": address, "content": content}, effect="consequential")
        for address, tool, content in ([Change("memory://unknown")] if found is None else found)
    ]


@harmless
def _listed(changes: Changes, call: Invocation) -> list[Change]:
    return list(changes(call))
