"""Taint only grows within a run, and follows the edges between runs."""

from flight_recorder_processor.provenance.answers import Taint
from flight_recorder_processor.provenance.describe import SENSITIVITIES, change_flags
from flight_recorder_processor.provenance.influence import Upstream
from flight_recorder_processor.provenance.run import Run
from flight_recorder_proto.record_pb2 import KIND_POLICY_DENIAL, SENSITIVITY_PRIVATE

LEVELS = {name: number for number, name in SENSITIVITIES.items()}


def own_taint(run: Run, cutoff: int) -> Taint:
    external, level = run.taint_before(cutoff)
    return Taint(external=external, sensitivity=SENSITIVITIES.get(level))


def taint_of(upstream: Upstream, run: Run, cutoff: int, limit: int) -> Taint:
    """With what it inherited from at most `limit` upstream runs."""
    walk = upstream.walk([(run, cutoff)], limit)
    own_external, own_level = external, level = run.taint_before(cutoff)
    raised_by = []
    for reached in walk.reached.values():
        their_external, their_level = reached.run.taint_before(reached.cutoff)
        if their_external > own_external or their_level > own_level:
            raised_by.append(reached.run.key.name)
            external, level = external or their_external, max(level, their_level)
    return Taint(
        external=external, sensitivity=SENSITIVITIES.get(level), inherited_from=raised_by, partial=walk.cut
    )


def flags_of(upstream: Upstream, run: Run, cutoff: int, limit: int) -> list[str]:
    changes = [change for change in run.changes if change.cutoff <= cutoff]
    flags = {flag for change in changes for flag in change_flags(change)}
    # Taint only grows, so the last act had the most of it.
    if acts := [change for change in changes if change.status != "refused"]:
        taint = taint_of(upstream, run, acts[-1].cutoff, limit)
        if taint.external and LEVELS.get(taint.sensitivity or "", 0) >= SENSITIVITY_PRIVATE:
            flags.add("rule_of_two")
    for stored in run.records:
        record = stored.record
        if record.start_time_unix_nano < cutoff:
            if record.conflict:
                flags.add("conflict")
            if record.kind == KIND_POLICY_DENIAL or record.decision.effect == "deny":
                flags.add("denied")
    if run.gaps_before(cutoff):
        flags.add("incomplete")
    return sorted(flags)
