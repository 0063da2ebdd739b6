"""Recognises a record that the log already holds.

There is no index row for each record's id. Records are looked up a group at a time (a trace, or a
stretch of a fact stream), and a group stays in memory at least until the index covers it.

A resend has the same bytes, unless the recorder was upgraded or reconfigured in between. That takes a
restart, so only records from before this writer opened the log are compared more closely.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from flight_recorder_processor.ledger.chain import body_of
from flight_recorder_processor.records.entries import NewRecord, ids_of
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import parse_record
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.refiltered import is_refiltered
from flight_recorder_proto.record_pb2 import Record

MAX_REMEMBERED_RECORDS = 50_000
# Bounds the work for log events that all claim the same time.
_MAX_COMPARED = 64


@dataclass(slots=True)
class ResendGroup:
    """The fingerprints of the stored records that share one resend term."""

    seqs: dict[int, int] = field(default_factory=dict)
    """By fingerprint."""
    identities: set[int] = field(default_factory=set)
    earlier: dict[int, list[int]] = field(default_factory=dict)
    """The seqs from before the log was opened, by `_place`."""
    last_seq: int = 0

    def add(self, fingerprint: int, identity: int, seq: int) -> None:
        self.seqs[fingerprint] = seq
        self.identities.add(identity)
        self.last_seq = seq


def fingerprints(owner: str, body: bytes, own_id: bytes | int | None) -> tuple[int, int]:
    """One number for the whole record and one for its id, both within its group.

    They never leave this process, so Python's keyed 64-bit hash serves.
    """
    fingerprint = hash((owner, body))
    return fingerprint, fingerprint if own_id is None else hash((owner, own_id))


def _place(owner: str, record: Record) -> int:
    """A hash of the fields that no filter changes. A log event has no id, so its time stands in."""
    return hash((owner, record.span_id, record.fact_id.counter, record.start_time_unix_nano))


class Resends:
    """Finds the earlier copy of a record."""

    def __init__(self, store: Store, log: Log, size: int, indexed_size: int) -> None:
        self._store = store
        self._log = log
        self._groups: dict[bytes, ResendGroup] = {}
        self._remembered = 0
        self._opened_at = size
        self._block: dict[int, bytes] = {}
        self._unindexed: dict[bytes | None, list[int]] = {}
        """The seqs, by resend term, that the index lacked when the log was opened during a rebuild."""
        for seq, raw in store.records.raw_records(log, indexed_size, size):
            self._unindexed.setdefault(ids_of(parse_record(seq, raw))[0], []).append(seq)

    def groups(self, terms: Iterable[bytes]) -> dict[bytes, ResendGroup]:
        """The group of each term, which the caller may add to."""
        terms = set(terms)
        loaded = self._load([term for term in terms if term not in self._groups])
        # Taken out and put back, so that the least recently used come first.
        groups = {term: self._groups.pop(term, loaded.get(term) or ResendGroup()) for term in terms}
        self._groups.update(groups)
        return groups

    def refiltered(self, group: ResendGroup, entry: NewRecord) -> int | None:
        """The seq of the record that an earlier filter made of the same item."""
        resent = Record.FromString(entry.body)
        for seq in group.earlier.get(_place(entry.owner, resent), [])[-_MAX_COMPARED:]:
            if (raw := self._raw(seq)) and is_refiltered(Record.FromString(body_of(raw)), resent):
                return seq
        return None

    def trim(self, added: int, indexed_size: int) -> None:
        self._remembered += added
        if self._remembered <= MAX_REMEMBERED_RECORDS:
            return
        for term, group in list(self._groups.items()):
            if group.last_seq < indexed_size:
                self._remembered -= len(self._groups.pop(term).seqs)
                if self._remembered <= MAX_REMEMBERED_RECORDS // 2:
                    return

    def _load(self, terms: list[bytes]) -> dict[bytes, ResendGroup]:
        postings = [posting for posting in self._store.index.lookup(terms) if posting.log_id == self._log.id]
        groups: dict[bytes, ResendGroup] = {}
        self._block = {}
        found = {(seq, posting.term) for posting in postings for seq in posting.seqs()}
        found.update((seq, term) for term in terms for seq in self._unindexed.get(term, ()))
        for seq, term in sorted(found):
            if (raw := self._raw(seq)) is None:
                continue
            record = parse_record(seq, raw)
            own_term, own_id = ids_of(record)
            if own_term == term:
                numbers = fingerprints(record.owner, body_of(raw), own_id)
                group = groups.setdefault(term, ResendGroup())
                group.add(*numbers, seq)
                if seq < self._opened_at:
                    group.earlier.setdefault(_place(record.owner, record), []).append(seq)
                self._remembered += 1
        return groups

    def _raw(self, seq: int) -> bytes | None:
        """The record's bytes, or None if it was pruned."""
        if seq not in self._block and (block := self._store.records.block_at(self._log, seq)):
            self._block = dict(enumerate(block.records(), block.first_seq))
        return self._block.get(seq)
