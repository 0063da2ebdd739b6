"""A fact stream: the numbered facts of one run in one process, kept until they are safe."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.base.harmless import warn_once
from flight_recorder_client.config.settings import Settings
from flight_recorder_client.transport.delivery import check_recorder, replay_file, send_facts
from flight_recorder_client.transport.errors import DeliveryError, DeliveryTimeout, LongOutage, Unreachable
from flight_recorder_client.transport.retries import until_deadline
from flight_recorder_client.transport.spool import write_spool
from flight_recorder_proto.record_pb2 import KIND_INTENT, Erasable, Fact, FactBatch, FactId, Record

MAX_BATCH_BYTES = 512 << 10
MAX_BATCH_FACTS = 500
# After a wait in vain, what may go to the spool goes there at once for this long, rather than waiting again.
HANG_SECONDS = 5.0

_timed_out_at: dict[str, float] = {}


class FactStream:
    def __init__(self, settings: Settings, common: Record) -> None:
        """`common` has what every fact gets unless it says otherwise: run, trace id and provenance."""
        self.id = os.urandom(16)
        self.settings = settings
        self.common = common
        self._next = 0
        # Serialised once, each as a batch of one, so that every resend is the same bytes.
        self._pending: dict[int, bytes] = {}
        # Intents that may be waited for. Unlike `_pending`, only the recorder's own answer removes one.
        self._unanswered: dict[int, bytes] = {}
        self._spooled: deque[Path] = deque()
        self._refused: dict[int, str] = {}
        # Re-entrant, because collecting an abandoned generator can finish a call at any point.
        self._lock = threading.RLock()
        self._spilling = threading.RLock()
        self._waiting = threading.Lock()

    @property
    def is_settled(self) -> bool:
        """Whether none of its facts is still waiting in memory."""
        return not self._pending

    @property
    def is_awaited(self) -> bool:
        return self._waiting.locked()

    def add(self, record: Record, erasable: Erasable | None = None) -> FactId:
        """Numbers a fact, whose text is already masked. It is timed now unless it has a start time."""
        fact = Fact(record=self.common, erasable=erasable)
        fact.record.MergeFrom(record)
        fact.record.start_time_unix_nano = record.start_time_unix_nano or time.time_ns()
        with self._lock:
            fact_id = FactId(stream=self.id, counter=self.skip())
            fact.record.fact_id.CopyFrom(fact_id)
            encoded = FactBatch(facts=[fact]).SerializeToString()
            if record.kind == KIND_INTENT and self.settings.intent != "off":
                self._unanswered[fact_id.counter] = encoded
            self._pending[fact_id.counter] = encoded
        return fact_id

    def skip(self) -> int:
        """Uses up a counter. For a fact that is dropped, the hole shows as a gap in the manifest."""
        with self._lock:
            self._next += 1
            return self._next - 1

    def confirm_intent(self, intent: FactId, action: str) -> None:
        """Returns once the action may go ahead under the intent mode. Raises IntentNotRecorded."""
        try:
            self._confirm(intent.counter, action)
        finally:
            self._unanswered.pop(intent.counter, None)

    def _confirm(self, intent: int, action: str) -> None:
        settings = self.settings
        if settings.problems:
            problems = "; ".join(settings.problems)
            raise IntentNotRecorded(
                f"{action} did not run, because Flight Recorder is misconfigured: {problems}."
            )
        if settings.intent == "off":
            return
        cause, deadline = None, time.monotonic() + settings.intent_timeout
        can_spool = settings.intent == "spool"

        def attempt() -> None:
            self._deliver(deadline)
            # It was spooled meanwhile. A file that is gone from the spool is no receipt, so ask again.
            if fact := self._unanswered.get(intent):
                deliver_pending(settings, [(self, intent, fact)], deadline)

        try:
            if can_spool and is_hanging(settings):
                cause = self._spool_intent()
            else:
                until_deadline(attempt, deadline, can_spool=can_spool)
        except DeliveryError as error:
            if error.retryable and not isinstance(error, Unreachable | LongOutage):
                _timed_out_at[settings.url] = time.monotonic()
            # A recorder that answers and says no, to a bad token say, is not unreachable.
            cause = self._spool_intent() if can_spool and error.retryable else str(error)
        if cause := cause or self._refused.get(intent):
            raise IntentNotRecorded(_refusal_message(settings, action, cause))

    def secure(self, timeout: float | None = None) -> bool:
        """Gets every fact to the recorder, or else to the spool. True if the recorder has them."""
        try:
            if is_hanging(self.settings):
                raise DeliveryTimeout
            self.deliver(self.settings.intent_timeout if timeout is None else timeout)
        except DeliveryError:
            self.try_spill()
            return False
        return True

    def deliver(self, timeout: float) -> None:
        """One attempt to send every fact so far, spooled ones included. Raises DeliveryError."""
        try:
            self._deliver(time.monotonic() + timeout)
        except DeliveryTimeout:
            if timeout >= self.settings.intent_timeout:
                _timed_out_at[self.settings.url] = time.monotonic()
            raise

    def _deliver(self, deadline: float) -> None:
        # One at a time, so that concurrent intents share a request instead of each resending the others.
        if not self._waiting.acquire(timeout=max(0.0, deadline - time.monotonic())):
            raise DeliveryTimeout
        try:
            with self._spilling:
                spooled, pending = list(self._spooled), self.pending()
            for path in spooled:
                replay_file(self.settings, path, deadline)
                self._spooled.popleft()
            deliver_pending(self.settings, pending, deadline)
        finally:
            self._waiting.release()

    def pending(self) -> list["Pending"]:
        # Without the lock: a collection here may finish a call, which takes its run's lock before ours.
        return [(self, counter, fact) for counter, fact in self._pending.copy().items()]

    def settle(self, counter: int, refusal: str | None = None) -> None:
        """The recorder has answered for this fact, or it is given up."""
        if refusal is not None and counter in self._unanswered:
            self._refused[counter] = refusal or "it was refused"
        self._unanswered.pop(counter, None)
        self._pending.pop(counter, None)

    def spill(self, *, durable: bool = True) -> None:
        """Moves the facts in memory to the spool. Raises OSError."""
        with self._spilling:
            for batch in _batches(self.pending()):
                payload = b"".join(fact for _, _, fact in batch)
                if self.settings.intent == "spool":
                    payload = _mark_spooled(payload)
                self._spooled.append(write_spool(self.settings.spool, "facts", payload, durable=durable))
                for _, counter, _ in batch:
                    self._pending.pop(counter, None)

    def try_spill(self, *, durable: bool = True) -> bool:
        try:
            self.spill(durable=durable or self.settings.intent == "spool")
        except OSError as error:
            warn_once(f"cannot spool to {self.settings.spool}: {error.strerror}; set FLIGHT_RECORDER_SPOOL")
            return False
        return True

    def _spool_intent(self) -> str | None:
        try:
            self.spill()
        except OSError as error:
            return _cannot_spool(self.settings, error)
        return None


Pending = tuple[FactStream, int, bytes]


def is_hanging(settings: Settings) -> bool:
    return time.monotonic() - _timed_out_at.get(settings.url, -HANG_SECONDS) < HANG_SECONDS


def why_intents_fail(settings: Settings, *, wait: bool = False) -> str | None:
    """Why an intent would be refused just now, if it would. Nothing is recorded by asking.

    With `wait`, it gives a recorder that is restarting as long as an intent would.
    """
    if settings.intent == "off":
        return None
    deadline = time.monotonic() + settings.intent_timeout
    try:
        if wait and settings.intent == "required":
            until_deadline(lambda: check_recorder(settings, deadline), deadline, can_spool=False)
        else:
            check_recorder(settings, deadline)
    except DeliveryError as error:
        if settings.intent != "spool" or not error.retryable:
            return str(error)
        try:
            write_spool(settings.spool, "facts", b"", durable=False).unlink(missing_ok=True)
        except OSError as fault:
            return _cannot_spool(settings, fault)
    return None


def deliver_pending(settings: Settings, pending: Iterable[Pending], deadline: float) -> None:
    """Sends facts of any streams in as few requests as fit. Raises DeliveryError."""
    for batch in _batches(pending):
        refused = send_facts(settings, b"".join(fact for _, _, fact in batch), deadline)
        _timed_out_at.pop(settings.url, None)
        for stream, counter, _ in batch:
            stream.settle(counter, refused.get((stream.id, counter)))


def _batches(pending: Iterable[Pending]) -> Iterator[list[Pending]]:
    batch: list[Pending] = []
    size = 0
    for item in pending:
        if batch and (size + len(item[2]) > MAX_BATCH_BYTES or len(batch) == MAX_BATCH_FACTS):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += len(item[2])
    if batch:
        yield batch


def _mark_spooled(payload: bytes) -> bytes:
    batch = FactBatch.FromString(payload)
    for fact in batch.facts:
        fact.record.spooled = fact.record.kind == KIND_INTENT
    return batch.SerializeToString()


def _cannot_spool(settings: Settings, error: OSError) -> str:
    return f"it is unreachable, and spooling to {settings.spool} failed: {error.strerror}"


def _refusal_message(settings: Settings, action: str, cause: str) -> str:
    return (
        f"{action} did not run, because its intent was not recorded at {settings.url} ({cause}). "
        f"{ways_out(settings)} If it only reads, declare it read-only."
    )


def ways_out(settings: Settings) -> str:
    """What to do about a recorder that takes nothing."""
    other_modes = "FLIGHT_RECORDER_INTENT=off to act without waiting for a record"
    if settings.intent == "required":
        other_modes = (
            f"FLIGHT_RECORDER_INTENT=spool to record on local disk while it is down, or {other_modes}"
        )
    return (
        "Start the recorder with `flight-recorder serve`, or point FLIGHT_RECORDER_URL at it. "
        f"Otherwise set {other_modes}."
    )
