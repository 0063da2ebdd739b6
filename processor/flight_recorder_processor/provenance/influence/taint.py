"""Taint only grows within a run, and follows the edges between runs."""

from flight_recorder_processor.provenance.answers import Taint
from flight_recorder_processor.provenance.influence.upstream import Upstream
from flight_recorder_processor.provenance.runs.describe import change_flags
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_proto.record_pb2 import KIND_POLICY_DENIAL, SENSITIVITY_PRIVATE
from flight_recorder_proto.vocabulary.sensitivity import SENSITIVITIES, SENSITIVITY_NAMES


def own_taint(run: RecordedRun, cutoff: int) -> Taint:
    external, level = run.taint_before(cutoff)
    return Taint(external=external, sensitivity=SENSITIVITY_NAMES.get(level))


def _taint_of(upstream: Upstream, run: RecordedRun, cutoff: int, limit: int, appenders: int) -> Taint:
    """With what it inherited from at most `limit` upstream runs."""
    walk = upstream.walk([(run, cutoff)], limit, appenders)
    own_external, own_level = external, level = run.taint_before(cutoff)
    raised_by = []
    for reached in walk.reached.values():
        their_external, their_level = reached.run.taint_before(reached.cutoff)
        if their_external > own_external or their_level > own_level:
            raised_by.append(reached.run.key.name)
            external, level = external or their_external, max(level, their_level)
    return Taint(
        external=external,
        sensitivity=SENSITIVITY_NAMES.get(level),
        inherited_from=raised_by,
        partial=walk.cut,
    )


def taint_and_flags(
    upstream: Upstream, run: RecordedRun, cutoff: int, limit: int, appenders: int = 0
) -> tuple[Taint, list[str]]:
    taint = _taint_of(upstream, run, cutoff, limit, appenders)
    flags = _recorded_flags(run, cutoff)
    # Taint only grows, so the last act had the most of it, and no more than the run has now.
    acts = [change.cutoff for change in run.changes if change.cutoff <= cutoff and change.status != "refused"]
    if acts and _holds_both(taint) and _holds_both(_taint_of(upstream, run, acts[-1], limit, appenders)):
        flags.add("rule_of_two")
    return taint, sorted(flags)


def _holds_both(taint: Taint) -> bool:
    return taint.external and SENSITIVITIES.get(taint.sensitivity or "", 0) >= SENSITIVITY_PRIVATE


def _recorded_flags(run: RecordedRun, cutoff: int) -> set[str]:
    flags = {flag for change in run.changes if change.cutoff <= cutoff for flag in change_flags(change)}
    for stored in run.records:
        record = stored.record
        if record.start_time_unix_nano < cutoff:
            if record.after_the_fact:
                flags.add("after_the_fact")
            if record.conflict:
                flags.add("conflict")
            if record.kind == KIND_POLICY_DENIAL or record.decision.effect == "deny":
                flags.add("denied")
    if run.gaps_before(cutoff):
        flags.add("incomplete")
    return flags
