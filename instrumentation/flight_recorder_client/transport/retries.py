"""When to try again: slowly in the background, and quickly for a caller who waits."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from flight_recorder_client.transport.errors import DeliveryError, DeliveryTimeout, LongOutage, Unreachable

T = TypeVar("T")

RETRY_DELAYS = (1.0, 2.0, 4.0)
# They grow quickly, or a fleet's attempts would take the CPU from a recorder that is starting.
FIRST_PAUSE_SECONDS, PAUSE_GROWTH, LONGEST_PAUSE_SECONDS = 0.05, 4, 1.0
LAST_ATTEMPT_SECONDS = 0.1

# Not the module's generator: drawing from that would change an agent's seeded results.
_jitter = random.SystemRandom()


def with_retries(attempt: Callable[[], T], sleep: Callable[[float], object] = time.sleep) -> T:
    """Tries again after 1, 2 and 4 s, with jitter, while the DeliveryError is retryable."""
    for delay in RETRY_DELAYS:
        try:
            return attempt()
        except DeliveryError as error:
            if not error.retryable:
                raise
        sleep(delay * _jitter.uniform(0.75, 1.25))
    return attempt()


def until_deadline(attempt: Callable[[], T], deadline: float, *, can_spool: bool) -> T:
    """Tries until the monotonic `deadline`, so that a restart or a crowd refuses nothing.

    A caller that can spool does not wait for a recorder to which there is no connection.
    """
    pause, earlier = FIRST_PAUSE_SECONDS, None
    while True:
        began = time.monotonic()
        try:
            return attempt()
        except DeliveryTimeout as error:
            # An attempt that had almost no time says less about the cause than the one before.
            raise (earlier if earlier and deadline - began < 5 * LAST_ATTEMPT_SECONDS else error) from None
        except DeliveryError as error:
            spare = deadline - time.monotonic() - LAST_ATTEMPT_SECONDS
            is_final = isinstance(error, LongOutage) or (can_spool and isinstance(error, Unreachable))
            if is_final or not error.retryable or spare <= 0:
                raise
            earlier = error
        time.sleep(min(spare, pause * _jitter.uniform(0.5, 1)))
        pause = min(PAUSE_GROWTH * pause, LONGEST_PAUSE_SECONDS)
