"""The order of one process's facts, which its counters give. Its clock may have been put back."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate

from flight_recorder_processor.records.index_terms import start_of
from flight_recorder_proto.record_pb2 import KIND_COMMIT, KIND_DERIVATION, KIND_INTENT, KIND_OUTCOME, Record

_ACTS = frozenset({KIND_INTENT, KIND_OUTCOME, KIND_COMMIT, KIND_DERIVATION})


class StreamOrder:
    """Cut-offs are times, and are written into commits, so it is reads and gaps that are moved."""

    def __init__(self, records: Iterable[Record]) -> None:
        acts: dict[bytes, list[tuple[int, int]]] = defaultdict(list)
        for record in records:
            if record.kind in _ACTS and record.fact_id.stream:
                time = record.end_time_unix_nano or start_of(record)
                acts[record.fact_id.stream].append((record.fact_id.counter, time))
        self._counters: dict[bytes, list[int]] = {}
        self._earliest_from: dict[bytes, list[int]] = {}
        self._counter_at: dict[tuple[bytes, int], int] = {}
        for stream, numbered in acts.items():
            numbered.sort()
            self._counters[stream] = [counter for counter, _ in numbered]
            self._earliest_from[stream] = [*accumulate((time for _, time in reversed(numbered)), min)][::-1]
            self._counter_at.update(((stream, time), counter) for counter, time in numbered)

    def placed(self, record: Record, time: int) -> int:
        """The time of a read or a gap in `record`, put before every act with a higher counter."""
        if counters := self._counters.get(stream := record.fact_id.stream):
            index = bisect_left(counters, record.fact_id.counter + 1)
            if index < len(counters):
                return max(0, min(time, self._earliest_from[stream][index] - 1))
        return time

    def only_seems_before(self, record: Record, cutoff: int) -> bool:
        """Whether a fact follows the act with this cut-off, though the clock has it ending earlier."""
        counter = self._counter_at.get((record.fact_id.stream, cutoff))
        return (
            counter is not None
            and counter < record.fact_id.counter
            and 0 < record.end_time_unix_nano < cutoff
        )
