"""A change to an agent's long-term memory: consequential, since later runs will recall it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager
from typing import Any, NamedTuple

from flight_recorder._patches import Wrapper
from flight_recorder._recording.tool_call import INTENT_LAYER
from flight_recorder.frameworks._adapter_api import ToolCall, harmless, in_run, outside_the_call
from flight_recorder.frameworks._wrappers import Invocation
from flight_recorder_client.calls.arguments import GivenArguments
from flight_recorder_client.runs.run import MAX_ACCESSES_PER_FACT
from flight_recorder_client.watching.tree import housekeeping


class MemoryChange(NamedTuple):
    address: str
    """The name under which a recall reads it."""
    tool: str = "put_memory"
    content: object = None


Changes = Callable[[Invocation], Iterable[MemoryChange]]


class _MemoryCall(ToolCall):
    """Changes of one kind, under one intent. It is never taken for a tool of the same name around it."""

    def __init__(self, changes: Sequence[MemoryChange]) -> None:
        given = [{"uri": change.address, "content": change.content} for change in changes]
        super().__init__(changes[0].tool, given[0], effect="consequential", layer=INTENT_LAYER)
        self.items = [GivenArguments(each) for each in given]

    def _items(self) -> Sequence[GivenArguments]:
        return self.items


@contextmanager
def store_at_work() -> Iterator[None]:
    """A store's own files and locks are not what was written, so no call observes them."""
    with outside_the_call(), housekeeping:
        yield


def changing_memory(changes: Changes, *, counts: bool = False) -> Wrapper:
    """With `counts`, the hooked function returns how many memories it changed."""

    def wrapper(wrapped: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
        calls = _calls(changes, Invocation(instance, args, kwargs))
        with ExitStack() as stack:
            for call in calls:
                call.begin()
                stack.push(lambda kind, error, traceback, call=call: call.finish(error))
            if calls:
                stack.enter_context(store_at_work())
            return _settle(calls, wrapped(*args, **kwargs), counts)

    return wrapper


def changing_memory_async(changes: Changes, *, counts: bool = False, outside_runs: bool = False) -> Wrapper:
    async def wrapper(wrapped: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
        calls = _calls(changes, Invocation(instance, args, kwargs), outside_runs)
        async with AsyncExitStack() as stack:
            for call in calls:
                await call.begin_async()
                stack.push_async_exit(lambda kind, error, traceback, call=call: call.finish_async(error))
            if calls:
                stack.enter_context(store_at_work())
            return _settle(calls, await wrapped(*args, **kwargs), counts)

    return wrapper


def _settle(calls: list[_MemoryCall], result: object, counts: bool) -> object:
    if counts and type(result) is int and result == 0:
        for call in calls:
            call.items.clear()
    return result


def _calls(changes: Changes, call: Invocation, outside_runs: bool = False) -> list[_MemoryCall]:
    """Outside a run it is the application filling its store, which is no act of an agent."""
    found = _last_of_each(changes, call) if outside_runs or in_run() else []
    by_tool = defaultdict(list)
    for change in [MemoryChange("memory://unknown")] if found is None else found:
        by_tool[change.tool].append(change)
    return [
        _MemoryCall(alike[start : start + MAX_ACCESSES_PER_FACT])
        for alike in by_tool.values()
        for start in range(0, len(alike), MAX_ACCESSES_PER_FACT)
    ]


@harmless
def _last_of_each(changes: Changes, call: Invocation) -> list[MemoryChange]:
    return list({change.address: change for change in changes(call)}.values())
