"""`export`: a selection of the store as one stream of bytes."""

from collections.abc import Iterator
from contextlib import suppress

from flight_recorder_processor.callers import Caller
from flight_recorder_processor.config import Config
from flight_recorder_processor.errors import BadInput, DamagedLog
from flight_recorder_processor.export.jsonl import section, signed_size
from flight_recorder_processor.export.selection import Selected, Selection
from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.notes import sign_note
from flight_recorder_processor.snapshot import Snapshot
from flight_recorder_processor.store.records import Log
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.writing.head import read_head
from flight_recorder_processor.writing.keyring import Keyring


def export(
    config: Config, store: Store, caller: Caller, selection: Selection, format: str
) -> Iterator[bytes]:
    """Raises NotFound for an unknown run before it returns; the records are read as the stream is."""
    # Signed before the snapshot is taken, so that no checkpoint covers more than it holds.
    logs = store.records.logs()
    fresh = {log: note for log in logs if (note := _sign_now(config, store, log))}
    notes = {log: fresh.get(log) or store.records.latest_checkpoint(log) for log in logs}
    snapshot = Snapshot(store, caller)
    snapshot.sizes |= {log: signed_size(note) for log, note in fresh.items()}
    selected = Selected(snapshot, selection)
    return (line for log, note in notes.items() for line in section(selected, log, note))


def _sign_now(config: Config, store: Store, log: Log) -> str | None:
    """None without the log's key, or if the log is damaged: it can still be exported, to be looked into."""
    keyring = Keyring(config.data)
    with suppress(BadInput, DamagedLog, OSError):
        signer = keyring.current()
        if signer and signer.verifier.name == log.origin:
            head = read_head(store, log, keyring.last_checkpoint())
            checkpoint = Checkpoint(log.origin, head.frontier.size, head.frontier.root())
            return sign_note(checkpoint.text(), keyring.signer_for(head.verifier_key))
    return None
