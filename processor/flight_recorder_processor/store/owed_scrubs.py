"""Erasable values that were deleted by someone who could not wait for a scrub."""

import secrets

from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log

_OWED = "scrubs-owed"


def owe_scrub(store: Store, log: Log) -> None:
    """Call it before deleting, in case of a crash, and again after, in case a scrub came between."""
    store.state.put(_OWED, log.origin, secrets.token_bytes(8))


def scrub_if_owed(store: Store, log: Log) -> None:
    if owed := store.state.get(_OWED, log.origin):
        store.erasable.scrub()
        store.state.swap(_OWED, log.origin, owed, b"")
