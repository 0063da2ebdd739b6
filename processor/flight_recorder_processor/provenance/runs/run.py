"""A run, as its records show it."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

from flight_recorder_processor.provenance.runs.calls import ReportedStep, distinct_reports, end_of
from flight_recorder_processor.provenance.runs.changes import (
    Change,
    Written,
    changes_of,
    cutoff_after,
    has_failed,
)
from flight_recorder_processor.provenance.runs.gaps import ManifestGap, find_gaps
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.stream_order import StreamOrder
from flight_recorder_processor.records.index_terms import (
    LAST_ORDINAL,
    is_activity,
    read_terms,
    start_of,
    write_terms,
)
from flight_recorder_processor.store.stored import Ref, Stored
from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import (
    KIND_LOG,
    KIND_LOG_START,
    KIND_STATUS,
    ORIGIN_INFERRED,
    SENSITIVITY_UNSPECIFIED,
    Access,
    Provenance,
    Record,
    Sensitivity,
)


class RecordedRead(NamedTuple):
    time: int
    """When it first began."""
    access: Access
    stored: Stored

    @property
    def until(self) -> int:
        """The latest time at which it may have seen the resource."""
        if self.access.time_unix_nano and self.access.count <= 1:
            return self.access.time_unix_nano
        return max(self.time, end_of(self.stored.record) - 1)


# Half the time of a named tuple's own constructor, which is written in Python.
_make_read: Callable[[tuple[int, Access, Stored]], RecordedRead] = partial(tuple.__new__, RecordedRead)


class RecordedRun:
    def __init__(self, key: RunKey, records: list[Stored], pruned_until: int = 0) -> None:
        self.key = key
        self.records = records
        """Every one, in order of arrival: repeats, status events and seals too."""
        self.pruned_until = pruned_until
        self.seals: list[Stored] = []
        self.feeding: list[Stored] = []
        """The records with reads, context or gaps, which a seal covers."""
        self._work: list[Record] = []
        self._has_facts = self._states_gaps = self._has_mentions = False
        # One pass, because the sealer does this for every record that arrives.
        for stored in records:
            record = stored.record
            kind = record.kind
            if kind == record_pb2.KIND_MANIFEST:
                self.seals.append(stored)
            elif kind < KIND_LOG_START and kind != KIND_STATUS:
                self._work.append(record)
                if kind > KIND_LOG or record.call.has_facts:
                    self._has_facts = True
                elif kind == KIND_LOG and record.call.mention:
                    self._has_mentions = True
                self._states_gaps |= record.after_the_fact
                if record.gaps:
                    self._states_gaps = True
                    self.feeding.append(stored)
                elif record.reads or record.context:
                    self.feeding.append(stored)
        self._work = self._work or [stored.record for stored in records]
        self._starts = [*map(start_of, self._work)]
        self.started = min(self._starts, default=0)

    @cached_property
    def reports(self) -> list[ReportedStep]:
        sent = [stored for stored in self.records if stored.record.kind < KIND_LOG_START]
        return distinct_reports(sent, may_be_covered=self._has_facts or len(sent) > len(self._work))

    @cached_property
    def has_activity(self) -> bool:
        return any(is_activity(stored.record) for stored in self.records)

    @cached_property
    def cutoff(self) -> int:
        """Later than everything in the run."""
        ends = map(attrgetter("end_time_unix_nano"), self._work)
        times = [max(self._starts, default=0) + 1, max(ends, default=0)]
        times += [things[-1].time for things in (self.reads, self.gaps) if things]
        return min(max(times) + 1, LAST_ORDINAL)

    @property
    def latest_time(self) -> int:
        """No earlier than its cut-off, or than any read. Only a fact's read can be placed before its time."""
        return max([self.cutoff, *(read.until for read in self.reads)]) if self._has_facts else self.cutoff

    @cached_property
    def ended(self) -> bool:
        if self._has_facts and any(record.kind == record_pb2.KIND_RUN_START for record in self._work):
            return all(gap.reason != "unfinished" for gap in self.gaps)
        return any(record.ends_run or record.kind == record_pb2.KIND_RUN_END for record in self._work[::-1])

    @cached_property
    def trace_ids(self) -> list[bytes]:
        return [trace_id for trace_id in dict.fromkeys(map(attrgetter("trace_id"), self._work)) if trace_id]

    @cached_property
    def claims(self) -> Provenance:
        """For each field, the first value that the run gave. Facts and stamped spans come first."""
        given = [record.provenance.SerializeToString() for record in self._work]
        distinct = dict.fromkeys(given)
        if len(distinct) > 1:
            ranks = ((record.kind <= KIND_LOG, not record.run) for record in self._work)
            distinct = dict.fromkeys(
                each for _, _, each in sorted(zip(ranks, self._starts, given, strict=True))
            )
        # Joined messages merge, and the last value wins.
        return Provenance.FromString(b"".join(reversed(distinct)))

    @cached_property
    def reads(self) -> list[RecordedRead]:
        """Oldest first."""
        reads = [read for stored in self.feeding for read in _counted_reads(stored, is_covered=False)]
        # Merging calls is costly, and changes nothing unless a name repeats or facts stand in for spans.
        if self._has_facts or self._has_mentions or len({read.access.path for read in reads}) < len(reads):
            telling = (report for report in self.reports if report.copies or report.stored.record.reads)
            reads = [read for report in telling for read in reads_of(report)]
        if self._has_facts:
            reads = [*map(self._placed, reads)]
        return sorted(reads, key=attrgetter("time"))

    @cached_property
    def order(self) -> StreamOrder:
        return StreamOrder(self._work if self._has_facts else ())

    def _placed(self, read: RecordedRead) -> RecordedRead:
        time = self.order.placed(read.stored.record, read.time)
        return read if time == read.time else read._replace(time=time)

    @cached_property
    def changes(self) -> list[Change]:
        return changes_of(self.reports)

    @cached_property
    def writes(self) -> list[Written]:
        return [written for change in self.changes for written in change.writes]

    @cached_property
    def hashes_written(self) -> set[bytes]:
        """Of the content that the run made itself, rather than committed, renamed or perhaps checked out."""
        return {
            written.access.sha256
            for written in self.writes
            if written.is_hashed and not written.is_carried and not written.is_unwatched
        }

    @cached_property
    def gaps(self) -> list[ManifestGap]:
        may_have_gaps = self._has_facts or self._states_gaps or self.pruned_until or not self.feeding
        return (
            find_gaps(self.reports, self.pruned_until, self.order) if may_have_gaps and self.reports else []
        )

    def gaps_before(self, cutoff: int) -> list[ManifestGap]:
        return [gap for gap in self.gaps if gap.time < cutoff or cutoff >= LAST_ORDINAL]

    def reads_before(self, cutoff: int) -> list[RecordedRead]:
        # No cut-off is later than the last possible time, and a read must not hide by claiming it.
        if cutoff >= LAST_ORDINAL:
            return self.reads[:]
        follows = self.order.only_seems_before
        return [read for read in self.reads if read.time < cutoff and not follows(read.stored.record, cutoff)]

    def taint_before(self, cutoff: int) -> tuple[bool, int]:
        """Whether the run's own input was external, and its highest sensitivity."""
        reached = [taint for taint, time in self.taint_times.items() if time < cutoff]
        return any(external for external, _ in reached), max((level for _, level in reached), default=0)

    @cached_property
    def taint_times(self) -> dict[tuple[bool, int], int]:
        marks = [(time, access.external, access.sensitivity) for time, access, _ in self.reads]
        marks += [_declared_taint(record) for record in self._work if record.HasField("taint")]
        return {(external, level): time for time, external, level in sorted(marks, reverse=True)}

    @cached_property
    def reads_by_term(self) -> dict[bytes, list[RecordedRead]]:
        found = defaultdict(list)
        for read in self.reads:
            for term in set(read_terms(read.access, read.stored.record)):
                found[term].append(read)
        return dict(found)

    @cached_property
    def writes_by_term(self) -> dict[bytes, list[Written]]:
        found = defaultdict(list)
        for written in self.writes:
            for term in write_terms(written.access, written.stored.record):
                found[term].append(written)
        return dict(found)

    @cached_property
    def changes_by_ref(self) -> dict[Ref, Change]:
        """Under both its intent and its outcome."""
        return {
            stored.ref: change
            for change in self.changes
            for stored in (change.intent, change.stored)
            if stored
        }


def reads_of(report: ReportedStep) -> list[RecordedRead]:
    """A second record of a call adds only what the first did not name."""
    reads = _counted_reads(report.stored, is_covered=report.covered)
    for stored in report.copies:
        named = set(map(_name_of, reads))
        reads += [
            read for read in _counted_reads(stored, is_covered=report.covered) if _name_of(read) not in named
        ]
    return reads


def _name_of(read: RecordedRead) -> tuple[str, str, bytes]:
    return read.access.repo, read.access.path, read.access.sha256


def _counted_reads(stored: Stored, *, is_covered: bool) -> list[RecordedRead]:
    """A call that failed has read only what was observed or declared."""
    record = stored.record
    accesses = record.reads[:]
    if is_covered or has_failed(record):
        accesses = [access for access in accesses if access.origin > ORIGIN_INFERRED]
    return [_make_read((access.time_unix_nano or start_of(record), access, stored)) for access in accesses]


def _declared_taint(record: Record) -> tuple[int, bool, Sensitivity]:
    """What a record's taint says beyond its reads, which have times of their own."""
    taint, reads = record.taint, record.reads
    external = taint.external and not any(access.external for access in reads)
    explained = any(access.sensitivity >= taint.sensitivity for access in reads)
    # A span's attributes may have been set at any time until its end.
    return cutoff_after(record) - 1, external, SENSITIVITY_UNSPECIFIED if explained else taint.sensitivity
