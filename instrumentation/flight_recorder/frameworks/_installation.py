"""Applies each hook once the application has imported its module, and warns of those that are missing."""

import logging
import threading
from collections.abc import Callable, Iterable
from functools import partial
from importlib import metadata
from types import ModuleType

import wrapt

from flight_recorder.frameworks._hooks import Adapter, Hook, Patch, module_exists

logger = logging.getLogger("flight_recorder")


def installed_version(adapter: Adapter) -> str | None:
    """None if the framework is absent, even when some other package has its import name."""
    try:
        return metadata.version(adapter.distribution)
    except metadata.PackageNotFoundError:
        return None


def expected_hooks(adapter: Adapter, version: str) -> list[Hook]:
    major = version.partition(".")[0]
    return [hook for hook in adapter.hooks if hook.major_version is None or str(hook.major_version) == major]


class Installation:
    def __init__(self, adapters: Iterable[Adapter]) -> None:
        self._patches: list[Patch] = []
        self._active = True
        self._lock = threading.RLock()
        for adapter in adapters:
            self._after_import(adapter.package, partial(self._attach, adapter))

    def undo(self) -> None:
        with self._lock:
            self._active = False
            while self._patches:
                self._patches.pop().undo()

    def _after_import(self, name: str, action: Callable[[ModuleType], None]) -> None:
        def guarded(module: ModuleType) -> None:
            try:
                # wrapt cannot withdraw a hook.
                if self._active:
                    action(module)
            except Exception:
                logger.exception("Flight Recorder could not hook %s, which will run UNRECORDED.", name)

        wrapt.register_post_import_hook(guarded, name)

    def _attach(self, adapter: Adapter, package: ModuleType) -> None:
        version = installed_version(adapter)
        if version is None and not any(module_exists(hook.module, package) for hook in adapter.hooks):
            return
        version = version or "(unknown version)"
        for hook in expected_hooks(adapter, version):
            if module_exists(hook.module, package):
                self._after_import(hook.module, partial(self._patch, adapter, version, hook))
            else:
                _warn_missing(adapter, version, hook)

    def _patch(self, adapter: Adapter, version: str, hook: Hook, module: ModuleType) -> None:
        try:
            with self._lock:
                if self._active:
                    self._patches.append(Patch(hook, module))
        except AttributeError:
            _warn_missing(adapter, version, hook)


def _warn_missing(adapter: Adapter, version: str, hook: Hook) -> None:
    logger.error(
        "Flight Recorder: %s %s has no %s. What passes through there is NOT RECORDED and NOT BLOCKED. "
        "Run `flight-recorder doctor`, and use a version of the framework that docs/frameworks.md lists.",
        adapter.distribution,
        version,
        hook,
    )
