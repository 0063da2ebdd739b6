"""Everything about one run: what it did in order, what it read, and by whose leave."""

from collections import defaultdict
from collections.abc import Iterator

from flight_recorder_processor.base.times import SECOND, format_time
from flight_recorder_processor.provenance.answers import RunDetail, Step
from flight_recorder_processor.provenance.influence.index import open_index
from flight_recorder_processor.provenance.queries.run_list import summarise
from flight_recorder_processor.provenance.runs.authority import (
    action_of,
    denials_before,
    gates_before,
    lease_status,
)
from flight_recorder_processor.provenance.runs.calls import ReportedStep, end_of
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import Change, status_of
from flight_recorder_processor.provenance.runs.describe import (
    change_flags,
    describe_actions,
    describe_writes,
    record_id,
)
from flight_recorder_processor.provenance.runs.gaps import reason_name
from flight_recorder_processor.provenance.runs.manifests import manifest_of
from flight_recorder_processor.provenance.runs.run import RecordedRun, reads_of
from flight_recorder_processor.records.index_terms import start_of
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import KIND_LOG, Record
from flight_recorder_proto.vocabulary.kinds import kind_name

_PARTS_OF_A_CALL = (record_pb2.KIND_READS, record_pb2.KIND_RETRIEVAL)


def run_detail(snapshot: Snapshot, name: str, owner: str | None = None) -> RunDetail:
    """Raises NotFound, or BadInput if several owners have such a run and `owner` does not choose."""
    with open_index(snapshot) as index:
        catalog = index.catalog
        run = catalog.only_run(name, owner)
        summary = summarise(index, run)
    last_moment = run.changes[-1].cutoff if run.changes else run.cutoff
    return RunDetail(
        scoped_to=catalog.scoped_to,
        summary=summary,
        lease_status=lease_status(catalog, run.key.owner, run.claims.lease, last_moment),
        timeline=timeline_of(catalog, run),
        manifest=manifest_of(catalog, run, run.cutoff),
        writes=describe_writes(run, run.writes),
        actions=describe_actions(run.changes),
        gates=gates_before(catalog, run, run.cutoff),
        denials=denials_before(catalog, run, run.cutoff),
    )


def timeline_of(catalog: RunCatalog, run: RecordedRun) -> list[Step]:
    """One step for each call, however many spans and facts report it, and one for each other event."""
    calls: dict[object, list[ReportedStep]] = defaultdict(list)
    steps = []
    changed_in = {change.stored.record.span_id: change for change in run.changes if change.tool}
    for report in run.reports:
        record = report.stored.record
        change = run.changes_by_ref.get(report.stored.ref)
        is_call = record.HasField("call") or record.HasField("retrieval") or record.reads
        if change:
            calls[change].append(report)
        elif (record.kind <= KIND_LOG and is_call) or record.kind in _PARTS_OF_A_CALL:
            if report.covered and not record.call.has_facts:
                continue
            in_span = record.span_id if record.call.tool else b""
            around = changed_in.get(in_span) if in_span else None
            is_its_call = around and around.tool == record.call.tool
            calls[around if is_its_call else in_span or report.stored.ref].append(report)
        elif record.kind > KIND_LOG or record.decision.effect:
            steps.append(_event_step(catalog, report))
    steps += (_call_step(reports, key if isinstance(key, Change) else None) for key, reports in calls.items())
    return sorted(steps, key=lambda step: (step.time, step.record.seq))


def _call_step(reports: list[ReportedStep], change: Change | None) -> Step:
    records = [report.stored.record for report in reports]
    reads = [read.access for report in reports for read in reads_of(report)]
    start, end = min(map(start_of, records)), max(map(end_of, records))
    tool = next((record.call.tool for record in records if record.call.tool), "")
    step = Step(
        time=format_time(start),
        kind="call" if tool else kind_name(records[0].kind),
        title=tool or ("retrieval" if records[0].HasField("retrieval") else "read" if reads else "gap"),
        detail=", ".join(dict.fromkeys(detail for record in records for detail in _details(record))) or None,
        status=status_of(max(records, key=lambda record: record.call.result)),
        seconds=(end - start) / SECOND if end > start else None,
        reads=list(dict.fromkeys(access.path for access in reads)),
        programs=list(dict.fromkeys(name for record in records for name in record.call.programs)),
        external=any(access.external for access in reads),
        record=record_id(reports[0].stored),
    )
    if change:
        step.status, step.flags = change.status, change_flags(change)
        step.writes = [written.access.path for written in change.writes]
        for access in (written.access for written in change.writes):
            if access.change == access.CHANGE_REMOVE:
                step.removed.append(access.path)
            elif access.change == access.CHANGE_RENAME:
                step.renamed[access.path] = access.renamed_from
        if change.commit:
            step.kind, step.title = "commit", change.commit
        elif change.stored.record.kind == record_pb2.KIND_DERIVATION:
            step.kind, step.title = "derivation", change.subject
        elif change.intent:
            step.kind = "intent"
    return step


def _details(record: Record) -> Iterator[str]:
    if record.call.programs:
        yield f"ran {', '.join(record.call.programs)}"
    if record.subject.path and not record.writes:
        yield record.subject.path
    if record.retrieval.HasField("result_count"):
        yield "1 result" if record.retrieval.result_count == 1 else f"{record.retrieval.result_count} results"
    for gap in record.gaps:
        yield " ".join(filter(None, ("gap:", reason_name(gap.reason), gap.detail and f"({gap.detail})")))
    if record.call.error_type:
        yield record.call.error_type


def _event_step(catalog: RunCatalog, report: ReportedStep) -> Step:
    record = report.stored.record
    kind, by = kind_name(record.kind), catalog.person(record.decision.by, [report.stored])
    details = [by and f"by {by}", record.decision.rule and f"rule {record.decision.rule}", record.lease.scope]
    return Step(
        time=format_time(start_of(record)),
        kind=kind,
        title=action_of(report.stored)
        or record.lease.id
        or record.status.event_type
        or kind.replace("_", " "),
        detail=", ".join(filter(None, details)) or None,
        status=record.decision.effect or None,
        record=record_id(report.stored),
    )
