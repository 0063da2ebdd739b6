"""Background work. Each job has a thread of its own, so a slow or failing one delays no other."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from flight_recorder_processor.base.errors import RecorderError

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 10
_LONGEST_BACKOFF_SECONDS = 30
_WAITING_SECONDS = 0.25


@dataclass(frozen=True)
class Job:
    """One kind of background work, done in steps."""

    name: str
    step: Callable[[], object]
    """Does a bounded piece of work, and returns True if more is waiting. It is tried again if it raises."""
    interval_seconds: float
    drains: bool = False
    """Whether to finish the waiting work at shutdown, for at most DRAIN_SECONDS."""
    backs_off: bool = True
    waits_while: Callable[[], bool] = lambda: False


@contextmanager
def running(jobs: Iterable[Job]) -> Iterator[None]:
    stopping = threading.Event()
    abandoned = threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(job, stopping, abandoned), name=job.name, daemon=True)
        for job in jobs
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        deadline = time.monotonic() + DRAIN_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                logger.warning("%s was still busy at shutdown; it goes on at the next start.", thread.name)
        abandoned.set()


def _repeat(job: Job, stopping: threading.Event, abandoned: threading.Event) -> None:
    delay = 0.0
    last_failure = ""
    while not abandoned.is_set():
        draining = stopping.wait(delay)
        is_waiting = job.waits_while()
        if draining and (is_waiting or not job.drains):
            return
        if is_waiting:
            delay = _WAITING_SECONDS
            continue
        try:
            more = job.step() is True
        except Exception as error:
            more = False
            delay = max(
                job.interval_seconds, min(2 * delay, _LONGEST_BACKOFF_SECONDS) if job.backs_off else 0
            )
            if repr(error) != last_failure:
                expected = isinstance(error, RecorderError | OSError)
                reason = error if expected else type(error).__name__
                logger.error("%s failed: %s", job.name, reason, exc_info=not expected)
            last_failure = repr(error)
        else:
            delay = 0 if more else job.interval_seconds
            if last_failure:
                logger.info("%s works again.", job.name)
            last_failure = ""
        if draining and not more:
            return
