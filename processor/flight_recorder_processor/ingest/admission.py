"""Bounds on the work that senders can queue. Bulk telemetry and facts each have a lane of their own."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flight_recorder_processor.base.errors import BadInput, RecorderError, Refused, TooLarge, Unavailable
from flight_recorder_processor.config.ingest import LimitSettings

RETRY_SECONDS = 1


class Overloaded(Unavailable):
    def __init__(self, setting: str) -> None:
        super().__init__(f"The recorder is at limits.{setting}. Try again shortly.")


class TooSlow(Unavailable):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"The request did not arrive within {seconds:g} s (limits.read_seconds).")


_REASONS = (
    (Overloaded, "overloaded"),
    (TooSlow, "too_slow"),
    (TooLarge, "too_large"),
    (BadInput, "malformed"),
    (Refused, "unauthorised"),
)


def reason_of(error: RecorderError) -> str:
    return next((reason for kind, reason in _REASONS if isinstance(error, kind)), "unavailable")


def check_count(count: int, limits: LimitSettings) -> None:
    if count > limits.items_per_request:
        raise TooLarge(
            f"The request holds more than {limits.items_per_request:,} items. "
            "Send smaller batches, or raise limits.items_per_request."
        )


class Lane:
    """Limits on the requests and bytes that are in the recorder at once."""

    def __init__(self, limits: LimitSettings) -> None:
        self._limits = limits
        self._lock = threading.Lock()
        self._requests = self._bytes = 0

    @contextmanager
    def place(self) -> Iterator[None]:
        """Holds a place for one request. Raises Overloaded."""
        with self._lock:
            if self._requests >= self._limits.concurrent_requests:
                raise Overloaded("concurrent_requests")
            self._requests += 1
        try:
            yield
        finally:
            with self._lock:
                self._requests -= 1

    @contextmanager
    def room(self, *, always_fits: int = 0) -> Iterator[Callable[[int], None]]:
        """Yields a function that holds a request's bytes as they arrive. That raises Overloaded."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            with self._lock:
                if held + size > always_fits and self._bytes + size > self._limits.bytes_in_flight:
                    raise Overloaded("bytes_in_flight")
                self._bytes += size
                held += size

        try:
            yield hold
        finally:
            with self._lock:
                self._bytes -= held
