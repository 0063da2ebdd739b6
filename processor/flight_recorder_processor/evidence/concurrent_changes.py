"""Readers take no lock, so they look afterwards for changes other than appends."""

from contextlib import suppress
from typing import NamedTuple, Self

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.ledger.findings import SignedCheckpoint
from flight_recorder_processor.ledger.notes import NoteError
from flight_recorder_processor.records.index_terms import INDEX_VERSION
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import parse_record
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_proto.record_pb2 import KIND_ERASURE, KIND_PRUNE


class Marks(NamedTuple):
    """Notes a store's state, to tell later whether a forget, a prune or a reindex ran meanwhile."""

    writers: dict[str, bytes]
    signed: dict[Log, int]
    indexed: dict[Log, int]

    @classmethod
    def of(cls, store: Store) -> Self:
        marks = cls({}, {}, {})
        with suppress(DamagedLog, NoteError):
            marks.writers.update(store.state.items("writers"))
            for log in store.records.logs():
                marks.indexed[log] = store.index.indexed_size(log, INDEX_VERSION)
                # Nothing is deleted until the record that announces it is signed.
                latest = store.records.latest_checkpoint(log)
                marks.signed[log] = SignedCheckpoint.parse(latest, "").size if latest else 0
        return marks

    def disturbed(self, store: Store) -> bool:
        now = Marks.of(store)
        with suppress(DamagedLog):
            return (
                now.writers != self.writers
                or any(now.indexed.get(log, 0) < size for log, size in self.indexed.items())
                or any(
                    parse_record(seq, raw).kind in (KIND_ERASURE, KIND_PRUNE)
                    for log, size in self.signed.items()
                    for seq, raw in store.records.raw_records(log, size, now.signed.get(log, 0))
                )
            )
        return False
