"""Lets filtering, indexing and sealing take turns.

Side by side they spend CPU on passing the interpreter back and forth, and an intent queues behind them all.
"""

import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_LONGEST_WAIT_SECONDS = 0.25

_turn = threading.Lock()


def in_turn(work: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Makes the function wait its turn, but only briefly: this is no lock, and protects no data."""

    @wraps(work)
    def waiting(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        has_turn = _turn.acquire(timeout=_LONGEST_WAIT_SECONDS)
        try:
            return work(*args, **kwargs)
        finally:
            if has_turn:
                _turn.release()

    return waiting
