"""The latest signed checkpoint of each log, for a report to rest on."""

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.ledger.findings import SignedCheckpoint
from flight_recorder_processor.ledger.notes import NoteError
from flight_recorder_processor.provenance.check_answers import SignedLog, SignedLogs
from flight_recorder_processor.store.snapshot import Snapshot


def signed_logs(snapshot: Snapshot) -> SignedLogs:
    """Raises DamagedLog."""
    if snapshot.scoped:
        # The sizes count every owner's records.
        return SignedLogs(scoped_to=snapshot.caller.owner, logs=[])
    logs = []
    for log, size in snapshot.sizes.items():
        note = snapshot.store.records.latest_checkpoint(log) or ""
        try:
            signed = SignedCheckpoint.parse(note, "the store").checkpoint.size if note else 0
        except NoteError:
            raise DamagedLog(
                f"The checkpoint of {log.origin} is unreadable. Run `flight-recorder verify`."
            ) from None
        logs.append(SignedLog(log=log.origin, size=max(size, signed), signed_size=signed, checkpoint=note))
    return SignedLogs(logs=logs)
