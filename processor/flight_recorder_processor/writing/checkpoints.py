"""A checkpoint of a stored log, for those who only read it."""

import time
from contextlib import suppress
from pathlib import Path

from flight_recorder_processor.base.errors import BadInput, DamagedLog
from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.ledger.findings import SignedCheckpoint
from flight_recorder_processor.ledger.notes import NoteError, sign_note
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import parse_record
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.head import read_head
from flight_recorder_processor.writing.keyring import Keyring
from flight_recorder_processor.writing.tail import last_written

# A node that has not signed a record this long after writing it is taken to be down.
_SIGNING_SECONDS = 10
_POLL_SECONDS = 0.1


def current_checkpoint(store: Store, log: Log, data: Path) -> SignedCheckpoint:
    """Of the whole log if its key is in `data` or its node is up; else the latest stored. Appends nothing.

    Raises DamagedLog rather than sign a log that is not as its writer left it.
    """
    keyring = Keyring(data)
    head = read_head(store, log, _saved_checkpoint(keyring, log))
    with suppress(BadInput):
        written = last_written(store, log, keyring, head.verifier_key, head.frontier.size)
        return SignedCheckpoint.parse(
            sign_note(written.text(), keyring.signer_for(head.verifier_key)), "the store"
        )
    if store.shared and head.signed_size < head.frontier.size:
        _wait_for_node(store, log, head.frontier.size)
    return stored_checkpoint(store, log)


def stored_checkpoint(store: Store, log: Log) -> SignedCheckpoint:
    note = store.records.latest_checkpoint(log)
    try:
        return SignedCheckpoint.parse(note or "", "the store")
    except NoteError:
        raise DamagedLog(
            f"The store has no readable checkpoint of {log.origin}. Run `flight-recorder verify`."
        ) from None


def _wait_for_node(store: Store, log: Log, size: int) -> None:
    for last in store.records.raw_records(log, size - 1, size):
        age = max(0, time.time_ns() - parse_record(*last).time_unix_nano) / SECOND
        deadline = time.monotonic() + _SIGNING_SECONDS - age
        while time.monotonic() < deadline and not any(store.records.checkpoints(log, size)):
            time.sleep(_POLL_SECONDS)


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
