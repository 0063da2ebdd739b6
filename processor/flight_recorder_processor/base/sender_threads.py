"""Threads for the work that a sender waits on. Exports and other reads can take all of the default pool."""

from collections.abc import Callable
from typing import TypeVar

import anyio
from anyio.lowlevel import RunVar

_Result = TypeVar("_Result")

_AT_ONCE = 40
_turns: RunVar[anyio.CapacityLimiter] = RunVar("sender turns")


async def in_sender_thread(work: Callable[[], _Result]) -> _Result:
    if (turns := _turns.get(None)) is None:
        _turns.set(turns := anyio.CapacityLimiter(_AT_ONCE))
    return await anyio.to_thread.run_sync(work, limiter=turns)
