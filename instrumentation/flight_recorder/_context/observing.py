"""Whether the observer is on."""

import os
import threading

from flight_recorder._context.exporters import hurry_exports_to
from flight_recorder._patches import Patches
from flight_recorder_client.base.harmless import own_work
from flight_recorder_client.runs.sender import sender

_patches = Patches()
_lock = threading.RLock()
_is_observing = False
_was_stopped = False


def is_observing() -> bool:
    return _is_observing


def ensure_observing() -> None:
    """`fr.run` and `fr.tool` work without instrumenting, but do not undo an `uninstrument`."""
    if not _is_observing and not _was_stopped:
        start_observing()


def start_observing() -> None:
    global _is_observing, _was_stopped
    _was_stopped = False
    with own_work:
        # The one import that goes up a layer: a spawned worker enters a run with nothing else of ours loaded.
        from flight_recorder._observer.installation import install

        with _lock:
            if not _is_observing:
                install(_patches)
                _is_observing = True


def stop_observing() -> None:
    global _is_observing, _was_stopped
    with _lock:
        _patches.undo()
        _is_observing, _was_stopped = False, True


def forget_stop() -> None:
    """After `stop_observing`: as if the observer had never been on."""
    global _was_stopped
    _was_stopped = False


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)
sender.when_unreachable_at_exit.append(hurry_exports_to)
