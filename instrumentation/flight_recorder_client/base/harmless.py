"""Keeps our own work and our own faults away from the agent."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from flight_recorder_client.base.quiet import log, own_work, warn_once

__all__ = ["harmless", "log", "own_work", "report_fault", "warn_once"]

P = ParamSpec("P")
T = TypeVar("T")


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
