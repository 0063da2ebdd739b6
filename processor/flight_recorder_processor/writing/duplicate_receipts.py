"""Receipts for duplicates: those of the records that came first."""

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.records.entries import Receipt
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.draft import Draft


class EarlierReceipts:
    def __init__(self, store: Store, log: Log, draft: Draft) -> None:
        self._store = store
        self._log = log
        self._draft = draft
        self._hashes: dict[Log, dict[int, bytes]] = {}

    def at(self, log: Log, seq: int) -> Receipt:
        if log == self._log and seq >= self._draft.first_seq:
            return Receipt(log.origin, seq, self._draft.hashes[seq - self._draft.first_seq], duplicate=True)
        hashes = self._hashes.setdefault(log, {})
        if seq not in hashes:
            block = self._store.records.block_at(log, seq)
            if block is None:
                raise DamagedLog(f"Record {seq} has gone from the store. Run `flight-recorder verify`.", seq)
            hashes.update(enumerate(block.leaf_hashes(), block.first_seq))
        return Receipt(log.origin, seq, hashes[seq], duplicate=True)

    def claiming(self, claim: bytes) -> Receipt | None:
        if claim in self._draft.claims:
            return self.at(self._log, self._draft.claims[claim])
        holder = self._store.records.claim_holder(claim)
        return self.at(*holder) if holder else None
