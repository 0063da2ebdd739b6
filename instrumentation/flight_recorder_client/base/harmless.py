"""Keeps our own work and our own faults away from the agent."""

import functools
import logging
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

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


def report_fault(where: str, error: BaseException) -> None:
    # Only the type: an error's text may quote the agent's content.
    warn_once(f"{where} failed with {type(error).__name__}; the record may be incomplete")
    log.debug("flight-recorder: details of the fault", exc_info=error)


def harmless(function: Callable[P, T]) -> Callable[P, T | None]:
    """The function warns and returns None instead of raising."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            report_fault(function.__qualname__, error)
            return None

    return guarded
