"""A reply may arrive in a task or a thread of its own, whose caller then carries out its calls."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from flight_recorder._context.scope import SCOPE, Scope, set_for_block
from flight_recorder._patches import Patches


class _Caller:
    """Waits for one piece of work, which has a copy of its context."""

    scope: Scope | None = None
    has_several_runs = False


_caller: ContextVar[_Caller | None] = ContextVar("flight_recorder_caller", default=None)


def install(patches: Patches) -> None:
    patches.wrap(asyncio, "run", _call)
    patches.wrap(asyncio, "to_thread", _call_async)
    if sys.version_info < (3, 12):  # since then it makes no task
        patches.wrap(asyncio, "wait_for", _call_async)


def make_current(scope: Scope) -> None:
    """Here, and for the caller once this work returns."""
    SCOPE.set(scope)
    if caller := _caller.get():
        caller.has_several_runs |= caller.scope is not None and caller.scope.run is not scope.run
        caller.scope = scope


def _call(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    with _waiting():
        return wrapped(*args, **kwargs)


async def _call_async(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    with _waiting():
        return await wrapped(*args, **kwargs)


@contextmanager
def _waiting() -> Iterator[None]:
    with set_for_block(_caller, caller := _Caller()):
        yield
    if (scope := caller.scope) and not caller.has_several_runs:
        own = SCOPE.get()
        # A run that the work opened for itself is not the caller's.
        is_outside = own is None or own.run.is_recognised
        if (own and own.run is scope.run) or (is_outside and scope.run.is_recognised):
            make_current(scope)
