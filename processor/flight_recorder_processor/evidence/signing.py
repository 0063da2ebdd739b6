"""A checkpoint of a stored log, for those who only read it."""

from contextlib import suppress
from pathlib import Path

from flight_recorder_processor.errors import BadInput, DamagedLog
from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.findings import Claim
from flight_recorder_processor.ledger.notes import NoteError, sign_note
from flight_recorder_processor.store.records import Log
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.writing.head import read_head
from flight_recorder_processor.writing.keyring import Keyring


def current_checkpoint(store: Store, log: Log, data: Path) -> Claim:
    """Of the whole log if its key is in `data`, and otherwise the latest stored one. Appends nothing.

    Raises DamagedLog rather than sign a log that disagrees with what was signed before.
    """
    keyring = Keyring(data)
    head = read_head(store, log, _saved_checkpoint(keyring, log))
    with suppress(BadInput):
        signer = keyring.signer_for(head.verifier_key)
        text = Checkpoint(log.origin, head.frontier.size, head.frontier.root()).text()
        return Claim.parse(sign_note(text, signer), "the store")
    return stored_checkpoint(store, log)


def stored_checkpoint(store: Store, log: Log) -> Claim:
    note = store.records.latest_checkpoint(log)
    try:
        return Claim.parse(note or "", "the store")
    except NoteError:
        raise DamagedLog(
            f"The store has no readable checkpoint of {log.origin}. Run `flight-recorder verify`."
        ) from None


def _saved_checkpoint(keyring: Keyring, log: Log) -> str | None:
    with suppress(PermissionError):
        note = keyring.last_checkpoint()
        signer = None
        with suppress(BadInput):
            signer = keyring.current()
        # On a shared store, the folder may belong to another node's log.
        owner = signer.verifier.name if signer else (note or "").partition("\n")[0]
        return note if owner == log.origin else None
    return None
