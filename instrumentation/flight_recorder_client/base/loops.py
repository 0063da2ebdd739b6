"""Waiting for blocking work without holding up an event loop."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from flight_recorder_client.base.harmless import own_work

T = TypeVar("T")


def in_thread(function: Callable[[], T]) -> Future[T]:
    """Runs our own blocking work in a thread that never holds up exit, as an executor's would."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            with own_work:
                future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    try:
        with own_work:
            threading.Thread(target=work, name="flight-recorder-wait", daemon=True).start()
    except RuntimeError:  # no more threads, or the interpreter is exiting
        work()
    return future


def on_event_loop() -> bool:
    # Looked up, not imported: a hook that has no loop should not pay for loading asyncio.
    events = sys.modules.get("asyncio.events")
    return events is not None and events._get_running_loop() is not None


async def off_loop(function: Callable[[], T]) -> T:
    """Waits for blocking work without blocking the event loop, or queueing in the application's executor."""
    if on_event_loop():
        import asyncio

        return await asyncio.wrap_future(in_thread(function))
    trio = sys.modules.get("trio")
    if trio and getattr(trio.lowlevel, "in_trio_task", bool)():
        result: T = await trio.to_thread.run_sync(function)
        return result
    return function()
