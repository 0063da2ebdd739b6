"""What one query may take: time, memory, and the patience of whoever asked."""

import math
import time

from flight_recorder_processor.base.errors import TooLarge, Unavailable

_ADVICE = "Narrow the question, or run the command on the recorder's machine, where it has no such limit."


class Budget:
    """One query's limits on time and memory; none by default. Another thread may abandon the query."""

    def __init__(self, seconds: float = math.inf, megabytes: float = math.inf) -> None:
        self._seconds, self._megabytes = seconds, megabytes
        self._deadline = time.monotonic() + seconds
        self._bytes_left = megabytes * 1e6
        self._is_abandoned = False

    def abandon(self) -> None:
        self._is_abandoned = True

    def hold(self, size: int = 0) -> None:
        """Counts bytes that the query keeps, or lets go if negative. Raises Unavailable or TooLarge."""
        self._bytes_left -= size
        if self._is_abandoned:
            raise Unavailable("The query was stopped, because its client has gone.")
        if time.monotonic() > self._deadline:
            raise Unavailable(f"The query took longer than {self._seconds:g} seconds. {_ADVICE}")
        if self._bytes_left < 0:
            raise TooLarge(f"The query needs more than {self._megabytes:g} MB. {_ADVICE}")
