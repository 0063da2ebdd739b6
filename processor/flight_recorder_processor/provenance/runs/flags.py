"""The flags that a run's own records show."""

from flight_recorder_processor.provenance.runs.describe import change_flags
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.provenance.runs.sessions import is_from_hooks
from flight_recorder_proto.record_pb2 import KIND_POLICY_DENIAL


def recorded_flags(run: RecordedRun, cutoff: int) -> set[str]:
    flags = {flag for change in run.changes if change.cutoff <= cutoff for flag in change_flags(change)}
    is_reported = False
    for stored in run.records:
        record = stored.record
        if record.start_time_unix_nano < cutoff:
            is_reported |= record.after_the_fact
            if record.conflict:
                flags.add("conflict")
            if record.kind == KIND_POLICY_DENIAL or record.decision.effect == "deny":
                flags.add("denied")
    # Beside hooks, telemetry only repeats what had a receipt.
    if is_reported and not any(is_from_hooks(stored.record) for stored in run.records):
        flags.add("after_the_fact")
    if run.gaps_before(cutoff):
        flags.add("incomplete")
    return flags


def last_act(run: RecordedRun, cutoff: int) -> int:
    """The cut-off of the last consequential call by then that was let through, or 0."""
    acts = (each for each in run.changes if each.status not in ("refused", "awaiting_approval"))
    return max((change.cutoff for change in acts if change.cutoff <= cutoff), default=0)
