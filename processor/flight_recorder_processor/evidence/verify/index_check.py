"""Compares the index with the records, since a hidden index row would hide a read from `explain`.

Records come in seq order and rows in term order, so neither side is held: each adds keyed hashes of its
rows to a bounded number of sums. The key is new every time, so no rows can be made to cancel out.
"""

import secrets
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from operator import attrgetter

from flight_recorder_processor.ledger.chain import STRUCTURAL_KINDS
from flight_recorder_processor.ledger.findings import Problem, name_records
from flight_recorder_processor.records.index_terms import MAX_TERM_BYTES, index_records, kind_term
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import parse_record
from flight_recorder_processor.store.tables.index import MAX_SEGMENT_RECORDS, Posting, Segment, make_postings
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_proto.record_pb2 import KIND_DAY_SEAL, Record

# Each day also starts a stretch, so that a prune covers whole ones.
_STRETCHES = 1024
_STRUCTURAL_TERMS = frozenset(map(kind_term, STRUCTURAL_KINDS))
_MEND = "Run `flight-recorder reindex`"


@dataclass(slots=True)
class _Stretch:
    """Consecutive records whose index terms are summed, and compared, together."""

    start: int
    end: int
    # Each is the records' sum less the rows'. The structural rows must outlive a prune.
    structural: int = 0
    other: int = 0
    overreaches: bool = False


class IndexCheck:
    def __init__(self, store: Store, log: Log, span: range, indexed_size: int) -> None:
        self.pruned_before = 0
        """Set it before subtracting rows."""
        self._store = store
        self._log = log
        self._span = range(span.start, min(span.stop, indexed_size))
        self._hasher = blake2b(key=secrets.token_bytes(32), digest_size=16)
        self._segments = self._segments_in(self._span)
        self._stretches: list[_Stretch] = []
        self._starts: list[int] = []
        self._waiting: list[Record] = []
        self._summed = span.start
        self._day_ended = True
        self._last_row_start = -1
        self._segment = self._next_segment()

    def add(self, records: Sequence[Record], end_seq: int) -> None:
        """Takes the records up to `end_seq` that were not pruned."""
        if self._segment:
            self._waiting += records
        while self._segment and self._segment.end_seq <= end_seq:
            self._sum_segment(self._segment)
            self._segment = self._next_segment()

    def subtract(self, row: Posting) -> None:
        first_seq = max(0, row.first_seq)
        self._last_row_start = max(self._last_row_start, first_seq)
        if self._span.start <= first_seq < self._summed:
            stretch = self._stretches[bisect_right(self._starts, first_seq) - 1]
            self._count(stretch, row, -1)
            # Rows of pruned days may linger, but must not name records that were kept.
            if stretch.end <= self.pruned_before and max(row.seqs(), default=0) >= stretch.end:
                stretch.overreaches = True

    def problem(self) -> Problem | None:
        for stretch in self._stretches:
            differs = stretch.structural or (stretch.other and stretch.end > self.pruned_before)
            if differs or stretch.overreaches:
                return self._locate(stretch)
        if self._summed < self._span.stop:
            reason = f"the index skips the records from {self._summed}, so queries would miss them. {_MEND}"
            return Problem(self._summed, reason, "index", self._log.origin)
        # Read after the rows, since a live writer adds a segment together with its rows.
        last = self._store.index.last_segment(self._log)
        if self._last_row_start >= (end := last.end_seq if last else 0):
            reason = f"the index has rows from record {end} on that belong to no segment. {_MEND}"
            return Problem(end, reason, "index", self._log.origin)
        return None

    def _segments_in(self, span: range) -> Iterator[Segment]:
        for segment in self._store.index.segments(self._log):
            if segment.first_seq >= span.stop:
                return
            if segment.first_seq >= span.start:
                yield segment

    def _next_segment(self) -> Segment | None:
        segment = next(self._segments, None)
        if segment is None or segment.first_seq != self._summed:
            return None
        return segment if 0 < segment.end_seq - segment.first_seq <= MAX_SEGMENT_RECORDS else None

    def _sum_segment(self, segment: Segment) -> None:
        count = bisect_left(self._waiting, segment.end_seq, key=attrgetter("seq"))
        records, self._waiting = self._waiting[:count], self._waiting[count:]
        if self._day_ended or segment.first_seq - self._starts[-1] > len(self._span) // _STRETCHES:
            self._stretches.append(_Stretch(segment.first_seq, segment.end_seq))
            self._starts.append(segment.first_seq)
        stretch = self._stretches[-1]
        terms = index_records((record.seq, record) for record in records)
        for row in make_postings(self._log, segment.first_seq, terms):
            self._count(stretch, row, 1)
        stretch.end = self._summed = segment.end_seq
        self._day_ended = bool(records) and records[-1].kind == KIND_DAY_SEAL

    def _count(self, stretch: _Stretch, row: Posting, sign: int) -> None:
        hasher = self._hasher.copy()
        hasher.update(b"%d %d %b%b" % (row.first_seq, len(row.term), row.term, row.offsets))
        if row.term in _STRUCTURAL_TERMS:
            stretch.structural += sign * int.from_bytes(hasher.digest())
        else:
            stretch.other += sign * int.from_bytes(hasher.digest())

    def _locate(self, stretch: _Stretch) -> Problem:
        for segment in self._segments_in(range(stretch.start, stretch.end)):
            raws = self._store.records.raw_records(self._log, segment.first_seq, segment.end_seq)
            expected = index_records((seq, parse_record(seq, raw)) for seq, raw in raws)
            rows = self._store.index.in_segment(self._log, segment.first_seq, list(expected))
            listed = {row.term: set(row.seqs()) for row in rows}
            hidden = [
                seq for term, seqs in expected.items() for seq in seqs if seq not in listed.get(term, ())
            ]
            if hidden:
                reason = f"an index row was changed or removed, so queries would miss record {min(hidden)}"
                return Problem(min(hidden), f"{reason}. {_MEND}", "index", self._log.origin)
        reason = (
            f"the index has rows that {name_records(stretch.start, stretch.end)} do not bear out. {_MEND}"
        )
        return Problem(stretch.start, reason, "index", self._log.origin)


def subtract_stored_rows(store: Store, checks: Mapping[int, IndexCheck]) -> None:
    """One pass over the index, for the checks of all logs, by their ids."""
    for row in store.index.scan(b"", b"\xff" * (MAX_TERM_BYTES + 1)):
        if check := checks.get(row.log_id):
            check.subtract(row)
