"""Carries the run into threads and pools, which start with an empty context.

A pool's worker serves many runs, so each piece of work carries its own, and the worker has none.
"""

import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from opentelemetry import context as otel_context

from flight_recorder._context.activity import Active
from flight_recorder._context.run_scope import ContinuedRun, current_context
from flight_recorder._context.scope import SCOPE, Scope, current_observation, current_scope, set_for_block
from flight_recorder._context.spans import request_user
from flight_recorder._patches import Patches
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_client.runs.sender import sender

_POOL_METHODS = ("apply_async", "_map_async", "imap", "imap_unordered")


def install(patches: Patches) -> None:
    def patch_pool(module: ModuleType) -> None:
        patches.wrap(module, "Pool.__init__", _outside_any_run)
        for name in _POOL_METHODS:
            patches.wrap(module.Pool, name, _submit)

    def patch_executor(name: str) -> Callable[[ModuleType], None]:
        return lambda module: patches.wrap(module, f"{name}.submit", _submit)

    patches.wrap(threading.Thread, "start", _start_thread)
    patches.when_imported("concurrent.futures.thread", patch_executor("ThreadPoolExecutor"))
    patches.when_imported("concurrent.futures.process", patch_executor("ProcessPoolExecutor"))
    patches.when_imported("multiprocessing.pool", patch_pool)
    patches.when_imported(
        "multiprocessing.process", lambda m: patches.wrap(m, "BaseProcess.start", _start_process)
    )


class _InScope:
    """Work for a thread."""

    def __init__(self, function: Callable[..., Any], scope: Scope | None) -> None:
        self._function, self._scope, self._context = function, scope, otel_context.get_current()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with Active(self._scope, self._context):
            return self._function(*args, **kwargs)


class _InRun:
    """Work for another process. It is pickled with the function."""

    def __init__(self, function: Callable[..., Any], context: RunContext) -> None:
        self._function, self._context = function, context

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with ContinuedRun(self._context):
            return self._function(*args, **kwargs)


def _start_thread(wrapped: Callable[..., None], thread: Any, args: Any, kwargs: Any) -> None:
    if not own_work.depth and (scope := current_scope()) and thread.ident is None:
        _lend_scope(thread, scope._replace(borrowed=True))
    return wrapped(*args, **kwargs)


@harmless
def _lend_scope(thread: Any, scope: Scope) -> None:
    original, own = thread.run, vars(thread).get("run")

    def run() -> None:
        delattr(thread, "run") if own is None else setattr(thread, "run", own)
        SCOPE.set(scope)
        original()

    thread.run = run


def _outside_any_run(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    with set_for_block(SCOPE, None):
        return wrapped(*args, **kwargs)


def _submit(wrapped: Callable[..., Any], pool: Any, args: Any, kwargs: Any) -> Any:
    scope = current_scope()
    # Outside any run, a request's user must still reach the tools that it calls through a pool.
    if own_work.depth or not (scope or request_user()):
        return wrapped(*args, **kwargs)
    uses_threads = any(kind.__name__ in ("ThreadPool", "ThreadPoolExecutor") for kind in type(pool).__mro__)

    def carry(function: Callable[..., Any]) -> Callable[..., Any]:
        return _InScope(function, scope) if uses_threads else _for_process(function) or function

    if args:
        args = (carry(args[0]), *args[1:])
    elif "func" in kwargs:
        kwargs = kwargs | {"func": carry(kwargs["func"])}
    return _outside_any_run(wrapped, pool, args, kwargs)


def submit_to_thread(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    """For a pool of native threads beside greenlets, whose first argument is the work."""
    if not args or own_work.depth or (scope := current_scope()) is None:
        return wrapped(*args, **kwargs)
    return _outside_any_run(wrapped, None, (_InScope(args[0], scope), *args[1:]), kwargs)


def _start_process(wrapped: Callable[..., None], process: Any, args: Any, kwargs: Any) -> None:
    sender.has_children = True
    if current_scope() and getattr(process, "_target", None):
        process._target = _for_process(process._target) or process._target
    return wrapped(*args, **kwargs)


@harmless
def _for_process(function: Callable[..., Any]) -> Callable[..., Any] | None:
    if observation := current_observation():
        observation.process_starting("multiprocessing", None)
    context = current_context()
    return _InRun(function, context) if context else None
