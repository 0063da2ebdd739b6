"""One call counts once, however many records report it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from flight_recorder_processor.provenance.runs.mentions import counted_mentions, is_mention
from flight_recorder_processor.provenance.runs.sessions import HookedTurns, is_from_telemetry
from flight_recorder_processor.records.index_terms import start_of
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto.record_pb2 import KIND_LOG, KIND_SPAN, Record, Retrieval


@dataclass(slots=True)
class ReportedStep:
    """One call or event: the record that tells most about it, and the others that report it."""

    stored: Stored
    copies: list[Stored] = field(default_factory=list)
    covered: bool = False
    """Facts record this call, so nothing that was inferred from these records counts."""


def end_of(record: Record) -> int:
    return max(record.end_time_unix_nano, start_of(record))


def last_read_time(record: Record) -> int:
    """None of its reads saw anything later. It tells without the rest of the run."""
    return max([end_of(record), *(access.time_unix_nano for access in record.reads)])


def distinct_reports(records: Sequence[Stored], *, may_be_covered: bool = True) -> list[ReportedStep]:
    """Takes one owner's records, in any order. A caller that has seen no facts among them may say so."""
    reports: list[ReportedStep] = []
    by_identity: dict[Hashable, ReportedStep] = {}
    calls, mentions = [], []
    for stored in records:
        record = stored.record
        kind = record.kind
        if kind == KIND_LOG and is_mention(record):
            mentions.append(stored)
        elif kind <= KIND_LOG and (record.HasField("call") or record.HasField("retrieval")):
            calls.append(stored)
        elif first := by_identity.get(identity := _identity(stored)):
            first.copies.append(stored)
        else:
            by_identity[identity] = ReportedStep(stored)
            reports.append(by_identity[identity])
    coverage = _Coverage([stored.record for stored in records]) if calls and may_be_covered else None
    for group in _same_calls(calls):
        is_covered = (
            coverage is not None
            and coverage.has_any
            and any(coverage.covers(stored.record) for stored in group)
        )
        if len(group) > 1:
            group.sort(key=_richness, reverse=True)
        reports.append(ReportedStep(group[0], group[1:], is_covered))
    if mentions:
        others = [stored.record for stored in records if not is_mention(stored.record)]
        reports += map(ReportedStep, counted_mentions(mentions, others))
    return reports


def _identity(stored: Stored) -> Hashable:
    record = stored.record
    if record.kind == KIND_SPAN:
        return record.trace_id, record.span_id
    if record.fact_id.stream:
        return record.fact_id.stream, record.fact_id.counter
    if record.kind == KIND_LOG:
        return record.trace_id, record.span_id, record.start_time_unix_nano, record.otlp.log
    return stored.ref


def _richness(stored: Stored) -> tuple[bool, bool, bool, bool]:
    record = stored.record
    is_informative = bool(record.reads or record.writes or record.HasField("retrieval"))
    return is_informative, record.retrieval.HasField("result_count"), not record.gaps, not record.conflict


def _same_calls(calls: list[Stored]) -> Iterable[list[Stored]]:
    leaders = list(range(len(calls)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = index = leaders[leaders[index]]
        return index

    calls.sort(key=lambda stored: start_of(stored.record))
    pairs = list(_pairs([stored.record for stored in calls]))
    if not pairs:
        return [[stored] for stored in calls]
    for first, second in pairs:
        leaders[leader(second)] = leader(first)
    groups = defaultdict(list)
    for index, stored in enumerate(calls):
        groups[leader(index)].append(stored)
    return groups.values()


def _pairs(calls: Sequence[Record]) -> Iterator[tuple[int, int]]:
    """The positions of records that report the same call."""
    spans: dict[bytes, int] = {}
    for index, record in enumerate(calls):
        if record.kind == KIND_SPAN and (first := spans.setdefault(record.span_id, index)) != index:
            yield first, index
    yield from _sole_retrievers(calls, spans)
    latest: dict[Hashable, int] = {}
    for index, record in enumerate(calls):
        call = record.call
        around = spans.get(record.parent_span_id if record.kind == KIND_SPAN else record.span_id)
        if around is not None and _wraps(calls[around], record):
            yield around, index
        tool = call.tool
        for key in (call.id, call.arguments.hmac):
            if key and (earlier := latest.setdefault((tool, key), index)) != index:
                if _is_repeat(calls[earlier], record, by_id=isinstance(key, str)):
                    yield earlier, index
                latest[tool, key] = index


def _sole_retrievers(calls: Sequence[Record], spans: dict[bytes, int]) -> Iterator[tuple[int, int]]:
    """A search tool and the one retriever that it asked. Two retrievers under it are two lookups."""
    inner = defaultdict(list)
    for index in spans.values():
        record = calls[index]
        if record.HasField("retrieval") and not record.call.tool and record.parent_span_id in spans:
            inner[spans[record.parent_span_id]].append(index)
    for outer, (first, *others) in inner.items():
        is_open = calls[outer].retrieval.operation == Retrieval.OPERATION_OPEN
        if not others and calls[outer].HasField("retrieval") and not is_open:
            yield outer, first


def _wraps(outer: Record, inner: Record) -> bool:
    # A client's span and a server's, or two instrumentors' around one function.
    return outer.call.tool == inner.call.tool and not _ids_differ(outer, inner)


def _ids_differ(first: Record, second: Record) -> bool:
    return bool(first.call.id and second.call.id and first.call.id != second.call.id)


def _is_repeat(earlier: Record, later: Record, *, by_id: bool) -> bool:
    # Models reuse call ids from turn to turn, but a log event may report a call long after it.
    overlap = start_of(later) < end_of(earlier) or start_of(later) == start_of(earlier)
    if by_id:
        return overlap or KIND_LOG in (earlier.kind, later.kind)
    return overlap and earlier.otlp.scope != later.otlp.scope and not _ids_differ(earlier, later)


class _Coverage:
    """When each tool was running under our own instrumentation."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._turns = HookedTurns(records if any(map(is_from_telemetry, records)) else ())
        intervals = defaultdict(list)
        self._calls: set[tuple[str, bytes | str]] = set()
        self.has_any = False
        for record in records:
            if record.kind > KIND_LOG or record.call.has_facts:
                self.has_any = True
                interval = start_of(record), end_of(record)
                if tool := record.call.tool:
                    intervals[tool].append(interval)
                    self._calls.update((tool, key) for key in (record.span_id, record.call.id) if key)
                if record.HasField("retrieval"):
                    intervals[""].append(interval)
        self._starts = {tool: [start for start, _ in sorted(times)] for tool, times in intervals.items()}
        self._ends = {
            tool: list(accumulate((end for _, end in sorted(times)), max))
            for tool, times in intervals.items()
        }

    def covers(self, record: Record) -> bool:
        tool = record.call.tool
        if record.call.has_facts or (is_from_telemetry(record) and self._turns.cover(record)):
            return True
        keys = record.span_id, record.parent_span_id, record.call.id if record.kind == KIND_LOG else ""
        if any((tool, key) in self._calls for key in keys):
            return True
        before = bisect_right(self._starts.get(tool, ()), end_of(record) - 1)
        return before > 0 and self._ends[tool][before - 1] > start_of(record)
