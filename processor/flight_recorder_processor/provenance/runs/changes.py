"""What a run did: each consequential call, from its intent to its outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flight_recorder_processor.provenance.answers import Status
from flight_recorder_processor.provenance.runs.calls import ReportedStep, end_of
from flight_recorder_processor.records.index_terms import LAST_ORDINAL, start_of, written_by
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import (
    KIND_LOG,
    KIND_SPAN,
    ORIGIN_INFERRED,
    ORIGIN_OBSERVED,
    Access,
    Call,
    Record,
)
from flight_recorder_proto.vocabulary.manifest_ids import parse_manifest_id
from flight_recorder_proto.vocabulary.pauses import is_pause

_STATUSES: dict[int, Status] = {
    Call.RESULT_OK: "ok",
    Call.RESULT_FAILED: "failed",
    Call.RESULT_REFUSED: "refused",
    Call.RESULT_AWAITING_APPROVAL: "awaiting_approval",
}

_CONCLUSIONS = (record_pb2.KIND_OUTCOME, record_pb2.KIND_COMMIT)


@dataclass(eq=False, slots=True)
class Change:
    stored: Stored
    """The record that concludes it, or else its intent."""
    status: Status
    cutoff: int
    """The reads that began before this time could have influenced it."""
    intent: Stored | None = None
    writes: list["Written"] = field(default_factory=list)

    @property
    def began(self) -> int:
        return start_of((self.intent or self.stored).record)

    @property
    def commit(self) -> str:
        return self.stored.record.commit.id

    @property
    def tool(self) -> str:
        return self.stored.record.call.tool or (self.intent or self.stored).record.call.tool

    @property
    def subject(self) -> str:
        return (self.intent or self.stored).record.subject.path


class Written(NamedTuple):
    access: Access
    stored: Stored
    change: Change

    @property
    def cutoff(self) -> int:
        return self.change.cutoff

    @property
    def began(self) -> int:
        return start_of(self.stored.record)

    @property
    def is_hashed(self) -> bool:
        """Whether the records show what the resource held afterwards."""
        return bool(self.access.sha256) and self.stored.record.kind != record_pb2.KIND_INTENT

    @property
    def is_unwatched(self) -> bool:
        """Whether a subprocess made it. That may have been git, putting in place what another wrote."""
        return self.access.origin == ORIGIN_INFERRED and bool(self.stored.record.fact_id.stream)

    @property
    def kept(self) -> bytes:
        """The hash of the content that it built on. A checkout builds on nothing."""
        is_checkout = self.is_unwatched and self.access.work_tree == Access.WORK_TREE_CLEAN
        return b"" if is_checkout or self.access.moved_by_git else self.access.kept_sha256

    @property
    def is_carried(self) -> bool:
        """Whether it only moves content that was written before."""
        return bool(self.change.commit) or self.access.change == Access.CHANGE_RENAME


def status_of(record: Record) -> Status | None:
    """Other people's spans, and agents of earlier releases, report a pause as a failure."""
    status = _STATUSES.get(record.call.result)
    if record.call.mention == Call.MENTION_ASKED:
        return "unknown"
    return "awaiting_approval" if status == "failed" and is_pause(record.call.error_type) else status


def has_failed(record: Record) -> bool:
    """Whether the call ended without doing what was asked, which a paused one did too."""
    return record.call.result in (Call.RESULT_FAILED, Call.RESULT_REFUSED, Call.RESULT_AWAITING_APPROVAL)


def _failed_within(report: ReportedStep) -> bool:
    """Whether every innermost record of a call failed. The span around one may only have caught its error."""
    if not report.copies:
        return False
    records = [stored.record for stored in (report.stored, *report.copies)]
    around = {record.parent_span_id for record in records if record.kind == KIND_SPAN} - {b""}
    innermost = [record for record in records if record.span_id not in around]
    return 0 < len(innermost) < len(records) and all(map(has_failed, innermost))


def cutoff_after(record: Record) -> int:
    """The cut-off that takes in every read that began before the record ended."""
    return max(end_of(record), min(start_of(record) + 1, LAST_ORDINAL))


def changes_of(reports: Sequence[ReportedStep]) -> list[Change]:
    """Oldest first."""
    intents: dict[tuple[bytes, int], ReportedStep] = {}
    concluding, changes = [], []
    for report in reports:
        record = report.stored.record
        if record.kind == record_pb2.KIND_INTENT:
            intents[record.fact_id.stream, record.fact_id.counter] = report
        elif record.kind in _CONCLUSIONS or written_by(record) or _is_consequential_span(report):
            concluding.append(report)
    open_intents = dict(intents)
    for report in concluding:
        key = report.stored.record.intent.stream, report.stored.record.intent.counter
        intent = intents.get(key) if key[0] else None
        if intent:
            open_intents.pop(key, None)
        change = _concluded(report, intent)
        if change.writes or not report.covered:
            changes.append(change)
    if open_intents:
        changes += _unconcluded(list(open_intents.values()), reports)
    return sorted(changes, key=lambda change: change.cutoff)


def _is_consequential_span(report: ReportedStep) -> bool:
    record = report.stored.record
    return record.kind <= KIND_LOG and record.call.effect == Call.EFFECT_CONSEQUENTIAL


def _concluded(report: ReportedStep, intent: ReportedStep | None) -> Change:
    record = report.stored.record
    cutoff = cutoff_after(record)
    if record.kind == record_pb2.KIND_COMMIT and (named := parse_manifest_id(record.read_manifest)):
        cutoff = min(cutoff, named.cutoff_unix_nano)  # as the commit's trailer has it
    is_overruled = _failed_within(report)
    status = status_of(record) or "ok"
    if is_overruled and status != "awaiting_approval":
        status = "failed"
    change = Change(report.stored, status, cutoff, intent.stored if intent else None)
    change.writes = list(_writes(report, change, is_overruled=is_overruled))
    return change


def _unconcluded(intents: list[ReportedStep], reports: Sequence[ReportedStep]) -> Iterator[Change]:
    # With no outcome, a call is known to have lasted until its last fact, or the end of its span.
    last_seen: dict[bytes, int] = {}
    denied = set()
    for report in reports:
        record = report.stored.record
        # No hook hears the person say no, but the agent's telemetry does.
        if record.kind == KIND_LOG and record.call.result == Call.RESULT_REFUSED and record.call.id:
            denied.add(record.call.id)
        if record.call.tool and record.span_id:
            last_seen[record.span_id] = max(last_seen.get(record.span_id, 0), cutoff_after(record))
    for report in intents:
        record = report.stored.record
        cutoff = max(cutoff_after(record), last_seen.get(record.span_id, 0))
        is_denied = record.call.id in denied
        change = Change(report.stored, "refused" if is_denied else "unknown", cutoff, report.stored)
        change.writes = [] if is_denied else list(_writes(report, change))
        yield change


def _writes(report: ReportedStep, change: Change, *, is_overruled: bool = False) -> Iterator[Written]:
    seen: set[tuple[str, str]] = set()
    for stored in (report.stored, *report.copies):
        # A call that failed has written only what the process was seen to write.
        accesses = [
            access
            for access in written_by(stored.record)
            if (
                access.origin == ORIGIN_OBSERVED
                or stored.record.fact_id.stream
                or not (is_overruled or has_failed(stored.record))
            )
            and not (report.covered and access.origin == ORIGIN_INFERRED)
            and (access.repo, access.path) not in seen
        ]
        seen.update((access.repo, access.path) for access in accesses)
        yield from (Written(access, stored, change) for access in accesses)
