"""Compares the erasable values with the commitments in their records."""

from collections.abc import Iterator, Sequence

from flight_recorder_processor.ledger.chain import commit_to_erasable
from flight_recorder_processor.ledger.findings import MAX_PROBLEMS, Problem
from flight_recorder_processor.ledger.seq_sets import SeqSet
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import NO_END, Log
from flight_recorder_proto.record_pb2 import Record


class ErasableCheck:
    def __init__(self, store: Store, log: Log, span: range) -> None:
        self._log = log
        # Values past the span are no concern: they are written before their records.
        self._values = store.erasable.scan(log, span.start, span.stop)
        self._missing = SeqSet()
        self._problems: list[Problem] = []
        self._advance()

    def add(self, records: Sequence[Record]) -> None:
        for record in records:
            commitment = record.erasable_commitment
            if not commitment and record.seq < self._seq:
                continue
            # Values of pruned records are passed over: a prune may be under way.
            while self._seq < record.seq:
                self._advance()
            if self._seq == record.seq:
                self._compare(record.seq, commitment)
                self._advance()
            elif commitment:
                self._missing.add(record.seq, record.seq + 1)

    def problems(self, erased: SeqSet, pruned_before: int) -> Iterator[Problem]:
        yield from self._problems
        unexplained = (seq for seq in self._missing.without(erased) if seq >= pruned_before)
        if (first := next(unexplained, None)) is not None:
            others = sum(1 for _ in unexplained)
            reason = f"the erasable value of record {first} is gone, and no erasure or prune record covers it"
            yield self._problem(first, reason + (f"; nor {others} more" if others else ""))

    def _advance(self) -> None:
        self._seq, self._value = next(self._values, (NO_END, b""))

    def _compare(self, seq: int, commitment: bytes) -> None:
        if commit_to_erasable(self._value) == commitment:
            return
        if len(self._problems) <= MAX_PROBLEMS:
            what = "changed" if commitment else "added afterwards"
            self._problems.append(self._problem(seq, f"the erasable value of record {seq} was {what}"))

    def _problem(self, seq: int, reason: str) -> Problem:
        return Problem(seq, reason, "erasable", self._log.origin)
