"""Queues and pipes to workers that were there before the call. What such a worker reads is not the call's."""

import inspect
import sys
from collections.abc import Callable
from functools import partial, wraps
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from flight_recorder._context.scope import current_observation
from flight_recorder._observer.noise import is_ignored_path
from flight_recorder._patches import Patches
from flight_recorder_client.base.harmless import harmless
from flight_recorder_client.calls.observation import Observation

_OUR_PACKAGES = ("flight_recorder", "flight_recorder_client")
_QUEUES = ("Queue", "SimpleQueue", "JoinableQueue", "PriorityQueue", "LifoQueue")
_CLASSES = {
    "queue": (*_QUEUES, "_PySimpleQueue"),
    "asyncio.queues": ("Queue",),
    "gevent.queue": (*_QUEUES, "Channel"),
    "eventlet.queue": ("LightQueue",),
    "multiprocessing.queues": _QUEUES,
    "multiprocessing.connection": ("_ConnectionBase",),
}
_METHODS = ("put", "put_nowait", "get", "get_nowait", "send", "send_bytes", "recv", "recv_bytes")
_COMPILED_IN = ("_queue", "gevent._")

# The ids of the queues that each call made. Their workers began in that call, and are observed with it.
_own_queues: WeakKeyDictionary[Observation, set[int]] = WeakKeyDictionary()


def install(patches: Patches) -> None:
    def patch_module(module: ModuleType, names: tuple[str, ...], *, again: bool = False) -> None:
        for name in names:
            if (kind := getattr(module, name, None)) is None or isinstance(kind, _StandIn):
                continue
            if kind.__module__.startswith(_COMPILED_IN):
                attributes = {"_original": kind, "__module__": module.__name__, "__doc__": kind.__doc__}
                stand_in = _StandIn(name, (kind,), attributes)
                _watch(patches, stand_in, dir(kind))
                patches.replace(module, name, stand_in)
            elif not again:
                _watch(patches, kind, list(vars(kind)))

    def follow_gevent(events: ModuleType) -> None:
        def on_event(event: object) -> None:
            if isinstance(event, events.GeventDidPatchModuleEvent) and event.module_name == "queue":
                patch_module(event.target, _QUEUES, again=True)

        events.subscribers.append(on_event)
        patches.on_undo(partial(events.subscribers.remove, on_event))

    patches.when_imported("gevent.events", follow_gevent)
    for module, names in _CLASSES.items():
        patches.when_imported(module, partial(patch_module, names=names))


class _StandIn(type):
    """A compiled class takes no patch. So the application gets a subclass, and libraries the original."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if (original := vars(cls).get("_original")) and not _is_called_by_application():
            return original(*args, **kwargs)
        return super().__call__(*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(vars(cls).get("_original", cls), subclass)


def _watch(patches: Patches, kind: type, defined: list[str]) -> None:
    for name in {"__init__", *_METHODS}.intersection(defined):
        method = getattr(kind, name)
        if inspect.iscoroutinefunction(method):
            patches.wrap(kind, name, _use_async)
        else:
            # Unlike a proxy, a plain function can be held by `weakref.WeakMethod`.
            patches.replace(
                kind, name, wraps(method)(_making(method) if name == "__init__" else _using(method))
            )


def _making(original: Callable[..., None]) -> Callable[..., None]:
    def make(queue: object, /, *args: Any, **kwargs: Any) -> None:
        original(queue, *args, **kwargs)
        if observation := current_observation():
            _own_queues.setdefault(observation, set()).add(id(queue))

    return make


def _using(original: Callable[..., Any]) -> Callable[..., Any]:
    def use(queue: object, /, *args: Any, **kwargs: Any) -> Any:
        if (observation := current_observation()) and _is_called_by_application():
            _note_use(observation, queue)
        return original(queue, *args, **kwargs)

    return use


def _use_async(wrapped: Callable[..., Any], queue: object, args: Any, kwargs: Any) -> Any:
    if (observation := current_observation()) and _is_called_by_application():
        _note_use(observation, queue)
    return wrapped(*args, **kwargs)


@harmless
def _note_use(observation: Observation, queue: object) -> None:
    if id(queue) not in _own_queues.get(observation, ()):
        observation.went_unseen()


def _is_called_by_application() -> bool:
    """Libraries keep their connections, logs and telemetry in queues, and so do we."""
    caller = sys._getframe(2)
    is_ours = str(caller.f_globals.get("__name__")).partition(".")[0] in _OUR_PACKAGES
    return not is_ours and not is_ignored_path(caller.f_code.co_filename, False)
