"""Tells a record that a destination will never take from a destination that takes nothing.

An answer cannot tell them apart: a wrong tenant is a 400, and one bad span can be a 500. Nor can an empty
request, which a collector answers without asking its backend. So a refused batch is halved until a record is
alone. That record is then a suspect, and the records after it are its controls: it is set aside only when it
is refused again after one of them was taken.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from flight_recorder_processor.export.forwarding.interface import (
    EncodedItem,
    Faulted,
    Hold,
    PartialRefusal,
    Rejected,
)
from flight_recorder_processor.export.forwarding.otlp_messages import LOGS

# Most internal errors pass. With the forwarder's waits, these attempts take most of a minute.
_ATTEMPTS_BEFORE_HALVING = 8
# A failing destination takes a request now and then, so one control proves little against an internal error.
_CONTROLS_FOR_A_FAULT = 5
# After an error that passed, so many requests must be taken at the first try before errors count again.
_TAKEN_TO_BE_STEADY = 10
# Enough to halve any batch and try a dozen controls. Past it, each request waits as in an outage.
_REFUSALS_WITHOUT_WAITING = 24


@dataclass(eq=False)
class _Batch:
    items: list[EncodedItem]
    was_refused: bool = False
    """Itself, or as part of a larger one."""
    faults: int = 0
    """Internal errors in a row."""
    has_control: bool = False
    """Whether something else was taken since it was last refused."""
    strikes: int = 0
    """Refusals after a control."""

    def is_control_for(self, suspect: "_Batch") -> bool:
        # Traces and logs may go to different servers, and one of them can be down alone.
        # Spans may still speak for a log event that was rejected, as many runs send no other.
        lane = suspect.items[0].lane
        return self.items[0].lane == lane or (lane == LOGS and not suspect.faults)


class Backlog:
    """What was read for a destination, and is neither delivered nor set aside."""

    def __init__(self) -> None:
        self._waiting: deque[_Batch] = deque()
        self._suspects: deque[_Batch] = deque()
        self._just_taken: _Batch | None = None
        self._refusals_in_a_row = 0
        self._until_steady = 0

    def __bool__(self) -> bool:
        return bool(self._waiting or self._suspects)

    def __iter__(self) -> Iterator[EncodedItem]:
        return (item for batch in (*self._suspects, *self._waiting) for item in batch.items)

    @property
    def first_seq(self) -> int | None:
        return min((batch.items[0].seq for batch in (*self._suspects, *self._waiting)), default=None)

    @property
    def lacks_control(self) -> bool:
        return bool(self._suspects) and not self._controls()

    def extend(self, batches: Iterable[list[EncodedItem]]) -> None:
        self._waiting.extend(map(_Batch, batches))

    def send_next(
        self, send: Callable[[Sequence[EncodedItem]], list[PartialRefusal]], *, must_make_room: bool = False
    ) -> list[PartialRefusal] | None:
        """One request. None if it settled nothing, and the next may follow at once. Raises Hold.

        With `must_make_room` the other lane goes ahead, since a control may lie beyond it.
        """
        is_last_resort = self.lacks_control
        batch = self._waiting[0] if must_make_room and self._waiting else self._bring_next_forward()
        just_taken, self._just_taken = self._just_taken, None
        try:
            refusals = send(batch.items)
        except (Rejected, Faulted) as error:
            batch.faults = batch.faults + 1 if isinstance(error, Faulted) else 0
            if 0 < batch.faults < _ATTEMPTS_BEFORE_HALVING and not batch.was_refused and not self._suspects:
                raise
            if batch.was_refused and just_taken and just_taken.is_control_for(batch):
                batch.has_control = True
            self._refusals_in_a_row += not batch.has_control
            if self._note_refused(batch):
                return [PartialRefusal(batch.items, 1, str(error))]
            if is_last_resort or self._refusals_in_a_row > _REFUSALS_WITHOUT_WAITING:
                wait = error.retry_after_seconds if isinstance(error, Faulted) else 0
                raise Hold(f"{error} No record is set aside unless it takes others.", wait) from None
            return None
        if sum(refusal.refused for refusal in refusals) < len(batch.items):
            self._note_taken(batch)
        else:
            # Settled, but no sign that the destination takes anything.
            self._waiting.popleft()
        return refusals

    def _controls(self) -> list[_Batch]:
        return [batch for batch in self._waiting if batch.is_control_for(self._suspects[0])]

    def _bring_next_forward(self) -> _Batch:
        if self._suspects and not (self._waiting and self._waiting[0].has_control):
            self._waiting.appendleft(self._take_control() or self._suspects.popleft())
        return self._waiting[0]

    def _take_control(self) -> _Batch | None:
        if not (controls := self._controls()):
            return None
        # After a long row of refusals, the newest record is the least likely to be more of the same.
        end = -1 if self._refusals_in_a_row > _REFUSALS_WITHOUT_WAITING else 0
        source = controls[end]
        item = source.items.pop(end)
        if not source.items:
            self._waiting.remove(source)
        return _Batch([item], source.was_refused)

    def _note_refused(self, batch: _Batch) -> bool:
        """Whether that settles it."""
        self._waiting.popleft()
        if middle := len(batch.items) // 2:
            for half in (batch.items[middle:], batch.items[:middle]):
                self._waiting.appendleft(_Batch(half, was_refused=True))
            return False
        batch.strikes += batch.has_control and not (batch.faults and self._until_steady)
        if batch.has_control and batch.strikes >= (_CONTROLS_FOR_A_FAULT if batch.faults else 1):
            return True
        batch.was_refused, batch.has_control = True, False
        self._suspects.append(batch)
        return False

    def _note_taken(self, batch: _Batch) -> None:
        self._waiting.popleft()
        self._just_taken, self._refusals_in_a_row = batch, 0
        self._until_steady = max(0, self._until_steady - 1)
        if batch.faults:
            # The same record failed and then passed, so the destination's errors say nothing of records.
            self._until_steady = _TAKEN_TO_BE_STEADY
            for other in (*self._suspects, *self._waiting):
                other.strikes = 0
        for suspect in reversed([*self._suspects]):
            if batch.is_control_for(suspect):
                suspect.has_control = True
                self._suspects.remove(suspect)
                self._waiting.appendleft(suspect)
