"""What a run's records cannot show: the gaps that they state, and those that their absence proves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from flight_recorder_processor.base.times import DAY
from flight_recorder_processor.provenance.runs.calls import ReportedStep
from flight_recorder_processor.provenance.runs.changes import cutoff_after
from flight_recorder_processor.provenance.runs.sessions import ONLY_TELEMETRY, HookedTurns, is_from_telemetry
from flight_recorder_processor.provenance.runs.stream_order import StreamOrder
from flight_recorder_processor.records.index_terms import start_of
from flight_recorder_proto.record_pb2 import KIND_LOG, KIND_RUN_END, KIND_RUN_START, Call, Gap, Record
from flight_recorder_proto.vocabulary.gap_scopes import (
    ANYTHING,
    BESIDES_THE_SERVER,
    CALLS_IN_MESSAGES,
    GIT_HISTORY,
    NO_MESSAGES,
    GapScope,
)

PRUNED = "pruned"
LOST_FACTS = "lost_facts"

_REASONS = {number: name.removeprefix("REASON_").lower() for name, number in Gap.Reason.items()}
# Ingest states these of a span from which it could infer nothing.
_OF_INFERENCE = (Gap.REASON_NO_ARGUMENTS, Gap.REASON_TRUNCATED, Gap.REASON_SUBPROCESS, Gap.REASON_UNOBSERVED)
_OF_ARGUMENTS = (Gap.REASON_NO_ARGUMENTS, Gap.REASON_DROPPED_ATTRIBUTES)


class ManifestGap(NamedTuple):
    """A gap. It leaves incomplete every manifest whose cut-off is later than `time`."""

    time: int
    reason: str
    detail: str
    hides_writes: bool = True
    scope: GapScope = ANYTHING


def reason_name(reason: int) -> str:
    """Also names a reason that a later version wrote."""
    return _REASONS.get(reason, f"reason_{reason}")


def find_gaps(reports: Sequence[ReportedStep], pruned_until: int, order: StreamOrder) -> list[ManifestGap]:
    """Oldest first. `pruned_until` is the midnight before which records were dropped, or 0."""
    gaps: list[ManifestGap] = []
    streams: dict[bytes, list[Record]] = defaultdict(list)
    logged = {each.stored.record.span_id for each in reports if _has_messages(each.stored.record)}
    for report in reports:
        record = report.stored.record
        if record.gaps:
            stated = (
                gap for gap in _stated(report) if gap.detail != NO_MESSAGES or record.span_id not in logged
            )
            gaps += (gap._replace(time=order.placed(record, gap.time)) for gap in stated)
        if record.kind > KIND_LOG and record.fact_id.stream:
            streams[record.fact_id.stream].append(record)
    if gaps and (streams or any(_reports_a_call(report.stored.record) for report in reports)):
        gaps = [gap for gap in gaps if gap.detail not in (CALLS_IN_MESSAGES, NO_MESSAGES)]
    if (events := _events_of_work(reports)) or any(gap.detail == BESIDES_THE_SERVER for gap in gaps):
        turns = HookedTurns(fact for facts in streams.values() for fact in facts)
        gaps = [gap for gap in gaps if not (turns and gap.detail == BESIDES_THE_SERVER)]
        if unhooked := [time for time in map(start_of, events) if not turns.include(time)]:
            since = min(unhooked) if turns else 0
            gaps.append(
                ManifestGap(since, _REASONS[Gap.REASON_UNOBSERVED], ONLY_TELEMETRY, hides_writes=False)
            )
    near_prune = bool(pruned_until) and any(
        report.stored.record.time_unix_nano < pruned_until + DAY for report in reports
    )
    for facts in streams.values():
        gaps += _missing_from(sorted(facts, key=lambda fact: fact.fact_id.counter), near_prune, order)
    if not streams:
        gaps += _missing_without_facts(reports, pruned_until if near_prune else 0)
    return sorted(set(gaps))


def _reports_a_call(record: Record) -> bool:
    return bool(record.call.tool) and not record.call.mention


def _has_messages(record: Record) -> bool:
    """Whether it is a log record with the messages that its model span left out."""
    return record.kind == KIND_LOG and record.dialect.name == "model"


def _events_of_work(reports: Sequence[ReportedStep]) -> list[Record]:
    """A coding agent's other events, such as those of its start, come before any hook."""
    records = (report.stored.record for report in reports)
    return [record for record in records if is_from_telemetry(record) and record.HasField("call")]


def _stated(report: ReportedStep) -> Iterator[ManifestGap]:
    record = report.stored.record
    for gap in record.gaps:
        if not (report.covered and (not record.call.has_facts or gap.reason in _OF_INFERENCE)):
            time = gap.time_unix_nano or start_of(record)
            hides_writes = record.call.effect != Call.EFFECT_READ or gap.reason not in _OF_ARGUMENTS
            detail, scope = gap.detail or record.call.tool, GapScope(gap.scope, gap.within, gap.folder)
            hides_writes &= (gap.reason, detail) != (Gap.REASON_SUBPROCESS, GIT_HISTORY)
            yield ManifestGap(time, reason_name(gap.reason), detail, hides_writes, scope)


def _missing_from(facts: list[Record], near_prune: bool, order: StreamOrder) -> Iterator[ManifestGap]:
    if before := facts[0].fact_id.counter:
        yield ManifestGap(0, PRUNED if near_prune else LOST_FACTS, _count_missing(before))
    for earlier, later in pairwise(facts):
        if (missing := later.fact_id.counter - earlier.fact_id.counter - 1) > 0:
            time = min(cutoff_after(earlier), start_of(later))
            # Only where the clock went back is the fact before the hole later than an act after it.
            if start_of(earlier) > (placed := order.placed(earlier, start_of(earlier))):
                time = min(time, placed)
            yield ManifestGap(time, LOST_FACTS, _count_missing(missing))
    if facts[0].kind == KIND_RUN_START and all(fact.kind != KIND_RUN_END for fact in facts):
        yield ManifestGap(
            max(map(cutoff_after, facts)), "unfinished", "it is still running, or it was killed"
        )


def _count_missing(count: int) -> str:
    return "1 fact is missing" if count == 1 else f"{count} facts are missing"


def _shows_activity(record: Record) -> bool:
    return (
        record.kind > KIND_LOG
        or record.HasField("call")
        or record.HasField("retrieval")
        or bool(record.reads or record.writes or record.gaps)
    )


def _missing_without_facts(reports: Sequence[ReportedStep], pruned_until: int) -> Iterator[ManifestGap]:
    records = [report.stored.record for report in reports]
    if pointing := [start_of(record) for record in records if record.call.has_facts]:
        yield ManifestGap(min(pointing), LOST_FACTS, "its spans arrived, but its facts did not")
    # An agent whose tools are not instrumented looks just like one that used none.
    if records and not any(_shows_activity(record) for record in records):
        yield ManifestGap(0, _REASONS[Gap.REASON_UNOBSERVED], "no record shows a tool call")
    # Spans are not numbered, so only their times, or a missing root, show that some may have been dropped.
    if pruned_until and (
        min(map(start_of, records)) < pruned_until or not any(record.ends_run for record in records)
    ):
        yield ManifestGap(0, PRUNED, "it may have begun on a day that was pruned")
