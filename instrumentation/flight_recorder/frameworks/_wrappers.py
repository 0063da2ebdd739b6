"""Makes a hook's wrapper from a function that only describes the call. A fault in that harms no one."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from flight_recorder._patches import Wrapper
from flight_recorder.frameworks._adapter_api import Activity, ToolCall, harmless
from flight_recorder_client.base.harmless import report_fault

Style = Literal["call", "call_async", "iterate", "iterate_async"]


@dataclass
class Invocation:
    """One call of a hooked function."""

    instance: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    began: int = field(default_factory=time.time_ns)
    result: Any = None
    error: Exception | None = None

    def argument(self, position: int, name: str) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name)


Describe = Callable[[Invocation], Activity | None]
Note = Callable[[Invocation], object]


def dig(value: Any, *paths: str) -> Any:
    """The first value found along one of these dotted paths of keys or attributes, else None."""
    for path in paths:
        found = value
        try:
            for name in path.split("."):
                found = found[name] if isinstance(found, Mapping) else getattr(found, name)
        except Exception:
            continue
        if found is not None:
            return found
    return None


def as_run(describe: Describe, style: Style) -> Wrapper:
    return _around(harmless(describe), style)


def as_tool(describe: Describe, style: Style) -> Wrapper:
    """`describe` gives None for what is no tool call. If it fails, the call counts as consequential."""

    def describe_or_assume(call: Invocation) -> Activity | None:
        try:
            return describe(call)
        except Exception as error:
            report_fault("describing a tool call", error)
            return ToolCall("unknown_tool", effect="consequential")

    return _around(describe_or_assume, style)


def _around(describe: Describe, style: Style) -> Wrapper:
    def wrapper(wrapped: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
        activity = describe(Invocation(instance, args, kwargs))
        if activity is None:
            return wrapped(*args, **kwargs)
        return getattr(activity, style)(wrapped, *args, **kwargs)

    return wrapper


def as_background_run(
    describe: Describe, task_of: Callable[[Any], "asyncio.Future[Any]"], after: Note | None = None
) -> Wrapper:
    """For a function that returns a handle at once, while the run goes on in a task."""

    def wrapper(wrapped: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
        call = Invocation(instance, args, kwargs)
        run = harmless(describe)(call)
        if run is None:
            return wrapped(*args, **kwargs)

        def finish(task: "asyncio.Future[Any]") -> None:
            if after:
                with run.active():
                    harmless(after)(call)
            # `task.exception()` would silence asyncio's report of an error that nobody awaited.
            run.finish(asyncio.CancelledError() if task.cancelled() else dig(task, "_exception"))

        run.begin()
        try:
            with run.active():
                call.result = wrapped(*args, **kwargs)
        except BaseException as error:
            run.finish(error)
            raise
        try:
            task_of(call.result).add_done_callback(finish)
        except Exception as fault:
            report_fault("following a run", fault)
            run.finish()
        return call.result

    return wrapper


def noting(*, before: Note | None = None, after: Note | None = None) -> Wrapper:
    """A wrapper that records and changes nothing, plain or async. `after` gets the result or the error."""

    def tell(note: Note | None, call: Invocation) -> None:
        if note:
            harmless(note)(call)

    async def follow(call: Invocation, pending: Awaitable[Any]) -> Any:
        try:
            call.result = await pending
        except Exception as error:
            call.error = error
            tell(after, call)
            raise
        tell(after, call)
        return call.result

    def wrapper(wrapped: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
        call = Invocation(instance, args, kwargs)
        tell(before, call)
        try:
            result = wrapped(*args, **kwargs)
        except Exception as error:
            call.error = error
            tell(after, call)
            raise
        if after and inspect.iscoroutine(result):
            return follow(call, result)
        call.result = result
        tell(after, call)
        return result

    return wrapper


def named_arguments(function: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> object:
    """Gives positional arguments the names of the function's parameters."""
    if not args:
        return kwargs
    try:
        bound = inspect.signature(function).bind_partial(*args).arguments  # type: ignore[arg-type]
    except (TypeError, ValueError):
        bound = {}
    if len(args) == 1 and not kwargs and (isinstance(args[0], Mapping) or set(bound) <= {"args"}):
        return args[0]
    return {**bound, **kwargs}


def text_of(blocks: object) -> object:
    """The text of a result that is one content block, as MCP and several frameworks wrap it."""
    if isinstance(blocks, list) and len(blocks) == 1:
        value = dig(blocks[0], "text", "json")
        return blocks if value is None else value
    return blocks
