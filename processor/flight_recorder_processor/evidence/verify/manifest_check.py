"""Compares each manifest seal with the hashes of the records that it says fed it."""

from collections.abc import Sequence
from hashlib import sha256

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.ledger.findings import Problem
from flight_recorder_processor.ledger.seq_sets import ranges_of
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import NO_END, Log
from flight_recorder_proto.record_pb2 import ManifestSeal, Record

# A manifest follows its run closely, so most of its records are among this many of the latest.
_RECENT_HASHES = 65_536


def matches(seal: ManifestSeal, hashes: Sequence[bytes]) -> bool:
    return len(hashes) == seal.records and sha256(b"".join(sorted(hashes))).digest() == seal.records_sha256


class ManifestCheck:
    def __init__(self, store: Store, log: Log, start: int) -> None:
        self._store = store
        self._log = log
        self._recent: list[bytes] = []
        self._recent_start = start
        self._blocks: dict[Log, tuple[int, list[bytes]]] = {}

    def remember(self, hashes: Sequence[bytes]) -> None:
        self._recent += hashes
        if len(self._recent) > 2 * _RECENT_HASHES:
            del self._recent[:_RECENT_HASHES]
            self._recent_start += _RECENT_HASHES

    def problem(self, record: Record) -> Problem | None:
        seal = record.manifest
        hashes: list[bytes] = []
        try:
            for ranges in seal.fed_by:
                log = Log.named(ranges.log)
                for start, end in ranges_of(ranges.bounds):
                    hashes += self._leaves(log, start, min(end, NO_END))
        except DamagedLog as error:
            reason = f"the manifest of {record.run} was fed by records that are gone: {error}"
            return Problem(record.seq, reason, "manifest", self._log.origin)
        if matches(seal, hashes):
            return None
        reason = f"the manifest of {record.run} does not match the records that fed it"
        return Problem(record.seq, reason, "manifest", self._log.origin)

    def _leaves(self, log: Log, start: int, end: int) -> list[bytes]:
        offset = self._recent_start
        if log == self._log and offset <= start and end <= offset + len(self._recent):
            return self._recent[start - offset : end - offset]
        leaves: list[bytes] = []
        while (seq := start + len(leaves)) < end:
            first, hashes = self._blocks.get(log, (0, []))
            if not first <= seq < first + len(hashes):
                block = self._store.records.block_at(log, seq)
                if block is None:
                    raise DamagedLog(f"the store has no record {seq} of {log.origin}")
                first, hashes = self._blocks[log] = block.first_seq, block.leaf_hashes()
            leaves += hashes[seq - first : end - first]
        return leaves
