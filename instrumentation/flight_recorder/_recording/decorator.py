"""`fr.tool`."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, cast, overload

from flight_recorder._context.activity import first_step
from flight_recorder._recording import waiting_calls
from flight_recorder._recording.tool_call import ToolCall
from flight_recorder_client.calls.profile import Effect

F = TypeVar("F", bound=Callable[..., Any])
NewCall = Callable[[tuple[Any, ...], dict[str, Any]], ToolCall]

_EFFECT = "_flight_recorder_effect"
_EFFECTS: dict[str | None, Effect | None] = {
    None: None,
    "read": "read",
    "consequential": "consequential",
    "write": "consequential",
}


@overload
def tool(function: F, /, *, effect: str | None = None, name: str | None = None) -> F: ...


@overload
def tool(*, effect: str | None = None, name: str | None = None) -> Callable[[F], F]: ...


def tool(
    function: F | None = None, /, *, effect: str | None = None, name: str | None = None
) -> F | Callable[[F], F]:
    """Records each call of a function, a coroutine function, or a generator function of either kind.

    `effect` is "read" or "consequential". Without it, the name decides, and leans to consequential.
    A consequential call raises IntentNotRecorded instead of running unless its intent was recorded.
    """
    if effect not in _EFFECTS:
        raise ValueError(f'effect must be "read" or "consequential", not {effect!r}')
    if function is None:
        return lambda function: tool(function, effect=effect, name=name)
    if isinstance(function, staticmethod | classmethod):
        return cast(F, type(function)(tool(function.__func__, effect=effect, name=name)))
    if not callable(function):
        raise TypeError(
            f"fr.tool decorates a function, not this {type(function).__name__}. Put it below a framework's "
            "own decorator, and give it options by keyword: @fr.tool(name=...)"
        )
    declared = _EFFECTS[effect]
    tool_name = name or getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    waiting_calls.declare(tool_name, declared)
    positional, defaults = _parameters(function)

    def new_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall:
        arguments = {**defaults, **dict(zip(positional, args, strict=False)), **kwargs}
        arguments.pop("self", None)
        return ToolCall(tool_name, arguments, effect=declared, layer="fr.tool")

    wrapper = functools.wraps(function)(_wrapper_like(function, new_call))
    setattr(wrapper, _EFFECT, declared)
    return cast(F, wrapper)


def declared_effect(function: object) -> Effect | None:
    """The effect given to `fr.tool`, for a framework's tool that is made of such a function."""
    effect = getattr(function, _EFFECT, None)
    return _EFFECTS.get(effect) if isinstance(effect, str) else None


def _parameters(function: Callable[..., Any]) -> tuple[list[str], dict[str, Any]]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return [], {}
    positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return positional, {
        p.name: p.default for p in parameters if p.default is not p.empty and p.default is not None
    }


def _wrapper_like(function: Callable[..., Any], new_call: NewCall) -> Callable[..., Any]:
    """Frameworks inspect a tool to learn how to call it, so the wrapper is of the same kind."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return new_call(args, kwargs).call(function, *args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await new_call(args, kwargs).call_async(function, *args, **kwargs)

    def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from new_call(args, kwargs).iterate(function, *args, **kwargs))

    async def iterate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        # What `yield from` would do, if async generators had it.
        inner = new_call(args, kwargs).iterate_async(function, *args, **kwargs)
        step = first_step(inner)
        while True:
            try:
                item = await step
            except StopAsyncIteration:
                return
            try:
                sent = yield item
            except GeneratorExit:
                await inner.aclose()
                raise
            except BaseException as thrown:
                step = inner.athrow(thrown)
            else:
                step = inner.asend(sent)

    target = (
        function
        if inspect.isroutine(function) or isinstance(function, functools.partial)
        else type(function).__call__
    )
    if inspect.isasyncgenfunction(target):
        return iterate_async
    if inspect.isgeneratorfunction(target):
        return iterate
    return call_async if inspect.iscoroutinefunction(target) else call
