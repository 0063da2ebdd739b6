"""Switches the observer, the span stamps and the framework adapters on and off."""

import os
import threading

from flight_recorder._patches import Patches
from flight_recorder_client.base.harmless import harmless, own_work

_patches = Patches()
_lock = threading.RLock()
_is_observing = False
_was_uninstalled = False


def is_observing() -> bool:
    return _is_observing


def ensure_observing() -> None:
    """`fr.run` and `fr.tool` work without instrumenting, but do not undo an `uninstrument`."""
    if not _is_observing and not _was_uninstalled:
        _observe()


def install() -> None:
    """Never raises. A second call does nothing."""
    from flight_recorder.frameworks import _installation as frameworks

    global _was_uninstalled
    _was_uninstalled = False
    _observe()
    harmless(frameworks.install)()


def uninstall() -> None:
    from flight_recorder.frameworks import _installation as frameworks

    global _is_observing, _was_uninstalled
    with _lock:
        harmless(frameworks.uninstall)()
        _patches.undo()
        _is_observing, _was_uninstalled = False, True


def reset() -> None:
    """After `uninstall`: as if we had never been installed."""
    global _was_uninstalled
    _was_uninstalled = False


def _observe() -> None:
    global _is_observing
    with own_work:
        # Imported here, because they in turn need the run scope, which needs this module.
        from flight_recorder._context import spans
        from flight_recorder._observer import connections, files, processes, urls, workers

        with _lock:
            if not _is_observing:
                handlers = processes.audit_handlers() | urls.audit_handlers() | connections.audit_handlers()
                harmless(files.install)(_patches, handlers)
                for part in (spans, connections, processes, urls, workers):
                    harmless(part.install)(_patches)
                _is_observing = True


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)
