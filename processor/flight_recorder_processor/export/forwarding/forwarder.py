"""The one retry loop. It moves a destination's cursor only past what was delivered, or set aside."""

import logging
import random
import time

from flight_recorder_processor.base.errors import RecorderError
from flight_recorder_processor.config.destinations import Destination
from flight_recorder_processor.export.forwarding.cursors import Cursor, Failure, SetAside
from flight_recorder_processor.export.forwarding.interface import Delivery, Faulted, Hold, PartialRefusal
from flight_recorder_processor.export.forwarding.metrics import FAILURES, SET_ASIDE
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log

logger = logging.getLogger(__name__)

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 15
_LONGEST_RETRY_AFTER_SECONDS = 300
# Past this many entries, refusals for the same reason are kept as one range.
_EXACT_ENTRIES = 1000


class Forwarder:
    def __init__(self, store: Store, log: Log, settings: Destination, delivery: Delivery) -> None:
        self.name = settings.label
        self.cursor = Cursor(store, log, self.name)
        self.delivery = delivery
        self._store = store
        self._log = log
        self._wait = self._not_before = 0.0
        if self.cursor.position() is None:
            self.cursor.advance(None, store.records.size(log) if settings.start == "now" else 0)
        self.failure = self.cursor.failure()
        earlier = self.cursor.set_aside()
        self._entries = len(earlier)
        self._last_entry: SetAside | None = None

    def step(self) -> bool:
        """As a Job's step: after a failure it does nothing until the wait is over."""
        if time.monotonic() < self._not_before:
            return False
        try:
            return self.deliver()
        except RecorderError as error:
            self._not_before = time.monotonic() + self._next_wait(error)
            return False

    def deliver_all(self) -> None:
        """Raises what holds the cursor. An internal error is retried, since a record may be its cause."""
        while True:
            try:
                if not self.deliver():
                    return
            except Faulted as error:
                time.sleep(self._next_wait(error))

    def deliver(self) -> bool:
        """One attempt, which returns whether more is waiting. Raises what held the cursor."""
        position = self.cursor.position() or 0
        size = self._store.records.size(self._log)
        try:
            progress = self.delivery.advance(position, size) if position < size else None
        except Exception as error:
            self._note_failure(str(error) if isinstance(error, RecorderError) else type(error).__name__)
            raise
        self._note_success()
        if progress is None:
            return False
        for refusal in progress.refusals:
            self._put_aside(refusal)
        if progress.position != position:
            self.cursor.advance(position, progress.position)
        return progress.position < size

    def _next_wait(self, error: RecorderError) -> float:
        self._wait = min(max(2 * self._wait, _FIRST_WAIT_SECONDS), _LONGEST_WAIT_SECONDS)
        asked = error.retry_after_seconds if isinstance(error, Hold) else 0
        return max(self._wait * random.uniform(0.5, 1), min(asked, _LONGEST_RETRY_AFTER_SECONDS))

    def _note_failure(self, reason: str) -> None:
        FAILURES.labels(self.name).inc()
        if not self._wait or not self.failure or self.failure.reason != reason:
            logger.warning("Forwarding to %s is on hold, and nothing is lost: %s", self.name, reason)
            self.failure = Failure(reason, self.failure.since_unix_nano if self.failure else time.time_ns())
            self.cursor.note_failure(self.failure)

    def _note_success(self) -> None:
        self._wait = 0
        if self.failure:
            logger.info("Forwarding to %s works again.", self.name)
            self.cursor.note_failure(None)
            self.failure = None

    def _put_aside(self, refusal: PartialRefusal) -> None:
        first, last = refusal.items[0].seq, refusal.items[-1].seq
        entry = SetAside(first, last, refusal.refused, refusal.reason, time.time_ns())
        SET_ASIDE.labels(self.name).inc(entry.refused)
        earlier = self._last_entry
        if earlier and self._continues(earlier, entry):
            entry = entry._replace(first_seq=earlier.first_seq, refused=earlier.refused + entry.refused)
        else:
            self._entries += 1
            logger.warning(
                "%s refused %d of records %d to %d for good; `flight-recorder destinations` lists them: %s",
                *(self.name, entry.refused, first, last, entry.reason),
            )
        self.cursor.put_aside(entry)
        self._last_entry = entry

    def _continues(self, earlier: SetAside, entry: SetAside) -> bool:
        if earlier.reason != entry.reason or entry.first_seq <= earlier.last_seq:
            return False
        near = entry.first_seq == earlier.last_seq + 1 or self._entries >= _EXACT_ENTRIES
        # The operator may have dismissed the earlier one since.
        return near and self.cursor.has_set_aside(earlier.first_seq)
