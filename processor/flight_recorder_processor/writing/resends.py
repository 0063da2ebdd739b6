"""Recognises a record that the log already holds.

There is no index row for each record's id. Records are looked up a group at a time (a trace, or a
stretch of a fact stream), and a group stays in memory at least until the index covers it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from flight_recorder_processor.ledger.chain import body_of
from flight_recorder_processor.records.entries import ids_of
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import parse_record
from flight_recorder_processor.store.tables.records import Log

MAX_REMEMBERED_RECORDS = 50_000


@dataclass(slots=True)
class ResendGroup:
    seqs: dict[int, int] = field(default_factory=dict)
    """By fingerprint."""
    identities: set[int] = field(default_factory=set)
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


class Resends:
    """The log must be fully indexed when this is made."""

    def __init__(self, store: Store, log: Log) -> None:
        self._store = store
        self._log = log
        self._groups: dict[bytes, ResendGroup] = {}
        self._remembered = 0

    def groups(self, terms: Iterable[bytes]) -> dict[bytes, ResendGroup]:
        """The group of each term, which the caller may add to."""
        terms = set(terms)
        loaded = self._load([term for term in terms if term not in self._groups])
        # Taken out and put back, so that the least recently used come first.
        groups = {term: self._groups.pop(term, loaded.get(term) or ResendGroup()) for term in terms}
        self._groups.update(groups)
        return groups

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
        raws: dict[int, bytes] = {}
        for seq, term in sorted((seq, posting.term) for posting in postings for seq in posting.seqs()):
            if seq not in raws and (block := self._store.records.block_at(self._log, seq)):
                raws = dict(enumerate(block.records(), block.first_seq))
            if seq not in raws:
                continue
            record = parse_record(seq, raws[seq])
            own_term, own_id = ids_of(record)
            if own_term == term:
                numbers = fingerprints(record.owner, body_of(raws[seq]), own_id)
                groups.setdefault(term, ResendGroup()).add(*numbers, seq)
                self._remembered += 1
        return groups
