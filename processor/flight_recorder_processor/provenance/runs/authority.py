"""Leases, gates and denials, as they stood at one moment. The recorder only records them."""

from flight_recorder_processor.base.times import format_time
from flight_recorder_processor.provenance.answers import Denial, Gate, LeaseStatus
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.describe import record_id
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records.index_terms import gate_term, lease_term, start_of
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto import record_pb2


def lease_status(catalog: RunCatalog, owner: str, lease_id: str | None, cutoff: int) -> LeaseStatus | None:
    """Any of the owner's runs may have granted or revoked it."""
    if not lease_id:
        return None
    records = (stored.record for stored in catalog.find(lease_term(lease_id)))
    events = sorted(
        (each for each in records if (each.owner, each.lease.id) == (owner, lease_id)), key=start_of
    )
    past = [event for event in events if start_of(event) < cutoff]
    status = LeaseStatus(id=lease_id, state="unknown", valid=None)
    grants = [event for event in past if event.kind == record_pb2.KIND_LEASE_GRANT]
    expires = grants[-1].lease.expires_unix_nano if grants else 0
    if grants:
        status.scope, status.granted = grants[-1].lease.scope or None, format_time(start_of(grants[-1]))
        status.expires = format_time(expires) if expires else None
    if past and past[-1].kind == record_pb2.KIND_LEASE_REVOKE:
        status.state, status.revoked = "revoked", format_time(start_of(past[-1]))
    elif past:
        status.state = "expired" if 0 < expires < cutoff else "valid"
    elif events and events[0].kind == record_pb2.KIND_LEASE_GRANT:
        status.state = "not_yet_granted"
    if status.state != "unknown":
        status.valid = status.state == "valid"
    return status


def gates_before(catalog: RunCatalog, run: RecordedRun, cutoff: int) -> list[Gate]:
    """Every decision, and every request that had none yet."""
    requests = {
        stored.record.decision.gate: stored for stored in _of_kind(run, record_pb2.KIND_GATE_REQUEST, cutoff)
    }
    decisions = _of_kind(run, record_pb2.KIND_GATE_DECISION, cutoff) + _reported(run, "allow", cutoff)
    undecided = requests.keys() - {stored.record.decision.gate for stored in decisions}
    for gate in sorted(undecided):
        # An approver's process, or the run that resumes this one, may have recorded the decision.
        elsewhere = [
            stored
            for stored in catalog.find(gate_term(gate))
            if (stored.record.owner, stored.record.decision.gate) == (run.key.owner, gate)
            and start_of(requests[gate].record) <= start_of(stored.record) < cutoff
        ]
        decisions.append(elsewhere[0] if gate and elsewhere else requests[gate])
    decisions.sort(key=lambda stored: start_of(stored.record))
    return [_gate(catalog, stored, requests.get(stored.record.decision.gate, stored)) for stored in decisions]


def denials_before(catalog: RunCatalog, run: RecordedRun, cutoff: int) -> list[Denial]:
    return [
        Denial(
            action=action_of(stored),
            rule=stored.record.decision.rule or None,
            by=catalog.person(stored.record.decision.by, [stored]),
            time=format_time(start_of(stored.record)),
            record=record_id(stored),
        )
        for stored in _of_kind(run, record_pb2.KIND_POLICY_DENIAL, cutoff) + _reported(run, "deny", cutoff)
    ]


def action_of(stored: Stored) -> str:
    return stored.record.decision.action or stored.record.call.tool or stored.record.subject.path


def _of_kind(run: RecordedRun, kind: int, cutoff: int) -> list[Stored]:
    records = (report.stored for report in run.reports)
    return [stored for stored in records if stored.record.kind == kind and start_of(stored.record) < cutoff]


def _reported(run: RecordedRun, effect: str, cutoff: int) -> list[Stored]:
    """A coding agent tells of its permission prompts in log events."""
    events = {
        (start_of(stored.record), stored.record.decision.gate): stored
        for stored in run.records
        if stored.record.kind <= record_pb2.KIND_LOG and stored.record.decision.effect == effect
    }
    return [stored for (time, _), stored in events.items() if time < cutoff]


def _gate(catalog: RunCatalog, stored: Stored, request: Stored) -> Gate:
    decision = stored.record.decision
    return Gate(
        gate=decision.gate,
        action=action_of(request) or action_of(stored) or None,
        effect=decision.effect or None,
        by=catalog.person(decision.by, [stored]),
        rule=decision.rule or None,
        time=format_time(start_of(stored.record)),
        record=record_id(stored),
    )
