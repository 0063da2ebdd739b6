"""Slows the answers to repeated bad tokens. A good token never comes here, so it cannot be locked out."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

FREE_FAILURES = 5
FIRST_DELAY_SECONDS = 0.125
LONGEST_DELAY_SECONDS = 1.0
FORGET_AFTER_SECONDS = 300
MAX_PEERS = 10_000


class Throttle:
    """Counts recent bad tokens, to decide how long each refusal waits."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._failures: dict[str, tuple[int, float]] = {}

    def fail(self, peer: str) -> float:
        """Counts a failure, and returns how many seconds to hold its answer."""
        now = self._clock()
        with self._lock:
            count, last = self._failures.pop(peer, (0, now))
            count = 1 if now - last > FORGET_AFTER_SECONDS else count + 1
            self._failures[peer] = (count, now)
            if len(self._failures) > MAX_PEERS:
                del self._failures[next(iter(self._failures))]
        if count <= FREE_FAILURES:
            return 0
        return min(LONGEST_DELAY_SECONDS, FIRST_DELAY_SECONDS * 2.0 ** min(count - FREE_FAILURES - 1, 16))


class WaitingRoom:
    """Bounds how many answers are held at once: each takes a thread or a connection from good callers."""

    def __init__(self, seats: int) -> None:
        self._seats = threading.BoundedSemaphore(seats)

    @contextmanager
    def seat(self) -> Iterator[bool]:
        seated = self._seats.acquire(blocking=False)
        try:
            yield seated
        finally:
            if seated:
                self._seats.release()
