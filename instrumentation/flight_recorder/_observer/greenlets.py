"""Carries the run into greenlets, and keeps a late monkey patch by gevent or eventlet working.

A program patches on its first line, but under the wrapper, threads and TLS modules are there before that.
"""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from traceback import walk_stack
from types import ModuleType
from typing import Any

from flight_recorder._context.scope import SCOPE, Scope, current_observation, current_scope
from flight_recorder._observer import processes, workers
from flight_recorder._patches import Patches
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.calls.observation import WHEN_OPENING

# The span exporters load these, and they take names from modules that are patched later.
_LOADED_EARLY = ("urllib3", "requests")
_PATCHED_LATER = ("ssl", "socket", "select", "time", "queue")
_DEPTH = "_flight_recorder_depth"


def install(patches: Patches) -> None:
    def patch_gevent(module: ModuleType) -> None:
        _count_own_work_by_greenlet()
        module.Greenlet.add_spawn_callback(_lend_to_spawned)
        patches.on_undo(partial(module.Greenlet.remove_spawn_callback, _lend_to_spawned))
        patches.wrap(module, "spawn_raw", _spawning(lambda _, spawned: spawned))

    def follow_gevent(events: ModuleType) -> None:
        def on_event(event: object) -> None:
            if isinstance(event, events.GeventWillPatchModuleEvent) and event.module_name == "threading":
                _let_native_threads_end()
            elif isinstance(event, events.GeventDidPatchModuleEvent):
                _renew_early_imports()

        events.subscribers.append(on_event)
        patches.on_undo(partial(events.subscribers.remove, on_event))

    def patch_eventlet(module: ModuleType) -> None:
        _count_own_work_by_greenlet()
        patches.wrap(module.greenthread, "GreenThread.__init__", _spawning(lambda made, _: made))
        patches.wrap(module.greenthread, "_spawn_n", _spawning(lambda _, result: result[1]))
        for owner in (module, module.patcher):
            patches.wrap(owner, "monkey_patch", _monkey_patch)

    patches.when_imported("gevent", patch_gevent)
    patches.when_imported("gevent.events", follow_gevent)
    patches.when_imported("gevent.threading", lambda module: _ThreadsAfterFork().install(patches))
    patches.when_imported("eventlet", patch_eventlet)
    for module in ("gevent.subprocess", "eventlet.green.subprocess"):
        patches.when_imported(module, partial(patches.wrap, name="Popen.__init__", wrapper=processes.popen))
    # Its `run` and `check_output` come from a copy of the standard module, with a class of its own.
    patches.when_imported(
        "eventlet.green.subprocess",
        lambda module: patches.wrap(module.run.__globals__["Popen"], "__init__", processes.popen),
    )
    for module, name, wrapper in (
        ("gevent.threadpool", "ThreadPool.spawn", workers.submit_to_thread),
        ("eventlet.tpool", "execute", _execute_unseen),
    ):
        patches.when_imported(module, partial(patches.wrap, name=name, wrapper=wrapper))
    patches.when_imported("greenlet", lambda module: _trace_in_calls(patches))


def _execute_unseen(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    """eventlet's locks, which ours then are, must not be shared with a native thread."""
    if (observation := current_observation()) and not own_work.depth:
        harmless(observation.went_unseen)()
    return wrapped(*args, **kwargs)


def _spawning(greenlet_of: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def spawn(wrapped: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
        result = wrapped(*args, **kwargs)
        _lend_to_spawned(greenlet_of(instance, result))
        return result

    return spawn


@harmless
def _lend_to_spawned(greenlet: Any) -> None:
    if not own_work.depth and greenlet.gr_context is None and (scope := current_scope()):
        greenlet.gr_context = Context()
        greenlet.gr_context.run(SCOPE.set, scope._replace(borrowed=True))


def _trace_in_calls(patches: Patches) -> None:
    @harmless
    def trace_this_thread(_: object) -> None:
        greenlet = sys.modules["greenlet"]
        if not isinstance(earlier := greenlet.gettrace(), _SwitchTracer):
            greenlet.settrace(_SwitchTracer(earlier))

    WHEN_OPENING.append(trace_this_thread)
    patches.on_undo(partial(WHEN_OPENING.remove, trace_this_thread))


class _SwitchTracer:
    """The only hook that a plain greenlet has. It runs in the greenlet that is switched to."""

    def __init__(self, earlier: Callable[..., object] | None) -> None:
        self._earlier = earlier

    def __call__(self, event: str, greenlets: tuple[Any, Any]) -> None:
        origin, target = greenlets
        context = origin.gr_context if target.parent is origin else None
        if context and context is not target.gr_context and (scope := context.get(SCOPE)):
            _lend_to_child(target, scope)
        if self._earlier:
            self._earlier(event, greenlets)


@harmless
def _lend_to_child(child: Any, scope: Scope) -> None:
    own = SCOPE.get()
    if (own is None or own.borrowed) and not _is_hub(child):
        SCOPE.set(scope._replace(borrowed=True))


def _is_hub(greenlet: Any) -> bool:
    """A hub is the parent of every greenlet that it schedules, whichever run they are in."""
    if (gevent := sys.modules.get("gevent.hub")) and isinstance(greenlet, gevent.Hub):
        return True
    eventlet = sys.modules.get("eventlet.hubs")
    hub = eventlet and getattr(eventlet._threadlocal, "hub", None)
    return hub is not None and hub.greenlet is greenlet


class _ThreadsAfterFork:
    """OpenTelemetry restarts its threads in a forked child. Under gevent, starting one runs other greenlets.

    That must wait for gevent's own handler, and must not happen in a child that is about to exec.
    """

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._waiting: list[Callable[[], object]] = []

    def install(self, patches: Patches) -> None:
        patches.wrap(threading.Thread, "start", self._start)
        os.register_at_fork(after_in_child=self._in_child)

    def _start(self, wrapped: Callable[..., None], _: object, args: Any, kwargs: Any) -> None:
        # After a fork from C no handler runs, and the application's threads must start all the same.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if os.getpid() != self._pid and caller.startswith("opentelemetry."):
            return self._waiting.append(partial(wrapped, *args, **kwargs))
        return wrapped(*args, **kwargs)

    def _in_child(self) -> None:
        self._pid, waiting, self._waiting = os.getpid(), self._waiting, []
        if not any(
            frame.f_globals.get("__name__") == "gevent.subprocess" for frame, _ in walk_stack(sys._getframe())
        ):
            for start in waiting:
                start()


def _monkey_patch(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    _let_native_threads_end()
    try:
        return wrapped(*args, **kwargs)
    finally:
        _renew_early_imports()


@harmless
def _renew_early_imports() -> None:
    """As if they had been imported after the patch. With the old SSLContext, HTTPS recurses for ever."""
    for module_name, module in sys.modules.copy().items():
        if module_name.partition(".")[0] in _LOADED_EARLY:
            for name, value in vars(module).copy().items():
                if callable(value) and (home := getattr(value, "__module__", "")) in _PATCHED_LATER:
                    setattr(module, name, getattr(sys.modules[home], getattr(value, "__name__", ""), value))


@harmless
def _let_native_threads_end() -> None:
    """Once `get_ident` is patched, a thread from before would fail to find itself as it ends."""
    running: dict[int | None, threading.Thread] = threading._active  # type: ignore[attr-defined]
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            vars(thread).setdefault("_delete", partial(running.pop, thread.ident, None))


def _count_own_work_by_greenlet() -> None:
    """While one greenlet waits for the recorder, the others in its thread must still be observed."""
    current = sys.modules["greenlet"].getcurrent
    kind: Any = type(own_work)

    def counts(self: object) -> dict[str, int]:
        with suppress(RuntimeError, AttributeError):  # there are no greenlets at the very end
            if (greenlet := current()).parent is not None:
                own: dict[str, int] = vars(greenlet)
                return own
        return vars(self)

    # Where the patch came first, the count is a greenlet's already.
    if kind.__mro__[1].__module__ == "_thread" and not isinstance(kind.depth, property):
        vars(own_work)[_DEPTH] = own_work.depth
        kind.depth = property(
            lambda self: counts(self).get(_DEPTH, 0), lambda self, depth: counts(self).update({_DEPTH: depth})
        )
