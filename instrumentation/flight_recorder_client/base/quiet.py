"""Keeps our own work out of the observer's sight, and our warnings few and off stdout."""

import logging
import threading

MAX_WARNINGS = 200

# The application's handlers may write to stdout, which can be an MCP channel. Without them, this is stderr.
log = logging.getLogger("flight_recorder")
log.propagate = False

_warned: set[str] = set()


class _OwnWork(threading.local):
    """While `depth` is above zero, what this thread opens or starts is ours and is not observed."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *exception: object) -> None:
        self.depth -= 1


own_work = _OwnWork()


def warn_once(message: str) -> None:
    if message not in _warned and len(_warned) < MAX_WARNINGS:
        _warned.add(message)
        log.warning("flight-recorder: %s", message)
