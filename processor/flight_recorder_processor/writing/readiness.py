"""Whether a write would succeed now. Probes, metrics, the log and `doctor` all ask here."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from flight_recorder_processor.base.errors import RecorderError
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.writing.writer import Writer

_STUCK_SECONDS = 5


class Faults(NamedTuple):
    """Why each store would fail a write. Empty if it would not."""

    record_store: str
    erasable_store: str

    def __str__(self) -> str:
        return " ".join(dict.fromkeys(filter(None, self)))


def store_faults(store: Store) -> Faults:
    """Takes the locks that an append takes, and changes nothing."""

    def probe_records() -> None:
        store.records.database.probe(
            written=["blocks", "nodes", "state", "claims", "checkpoints"], read=["logs"]
        )
        store.index.database.probe(read=["segments", "postings"])

    return Faults(_fault_of(probe_records), _fault_of(store.erasable.probe))


class Readiness:
    def __init__(self, store: Store, writer: Writer) -> None:
        self._store, self._writer = store, writer
        self._probing = threading.Lock()
        self._probes = 0
        self._found = Faults("", "")

    def faults(self) -> Faults:
        # Anyone may ask, so those who ask during a probe share its result.
        probes = self._probes
        with self._probing:
            if probes == self._probes:
                self._found = store_faults(self._store)
                self._probes += 1
            found = self._found
        return found._replace(record_store=found.record_store or self._writer_fault())

    def _writer_fault(self) -> str:
        began = self._writer.busy_since
        if began and time.monotonic() - began > _STUCK_SECONDS:
            return f"A write has waited for the store for more than {_STUCK_SECONDS} seconds."
        return self._writer.fault


def _fault_of(probe: Callable[[], None]) -> str:
    try:
        probe()
    except RecorderError as error:
        return str(error)
    return ""
