"""What one caller may see of a store, at one moment.

Every query reads through a Snapshot, so this is the one place that keeps owners apart.
"""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from operator import itemgetter

from flight_recorder_processor.callers import OPERATOR, Caller
from flight_recorder_processor.ledger.chain import commit_to_erasable
from flight_recorder_processor.store.index import Posting
from flight_recorder_processor.store.records import NO_END, Log
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.stored import Ref, Stored, parse_record
from flight_recorder_processor.terms import INDEX_VERSION, MAX_TERM_BYTES, index_records
from flight_recorder_proto.record_pb2 import Erasable

_CACHED_RECORDS = 16_384


class Snapshot:
    """Sees every record acknowledged before it was made, indexed or not. For use by one thread.

    Refs and terms are not scoped to the caller, and must not be shown or counted; loaded records are.
    """

    def __init__(self, store: Store, caller: Caller = OPERATOR) -> None:
        self.store = store
        self.caller = caller
        self.logs = store.records.logs()
        self._indexed = {log.id: store.index.indexed_size(log, INDEX_VERSION) for log in self.logs}
        self.sizes = {log: store.records.size(log) for log in self.logs}
        self._logs_by_id = {log.id: log for log in self.logs}
        self._raws: dict[Log, dict[int, bytes]] = {}

    @property
    def scoped(self) -> bool:
        """Whether other owners' records are hidden."""
        return not self.caller.sees_every_owner

    def find(self, *terms: bytes) -> list[Stored]:
        """The visible records that have any of the terms, in log and seq order."""
        return self.load(self.refs(*terms))

    def refs(self, *terms: bytes) -> list[Ref]:
        refs = {ref for posting in self.store.index.lookup(terms) for ref in self._refs_of(posting)}
        refs.update(ref for term in terms for ref in self._tail.get(term, ()))
        return sorted(refs)

    def terms(
        self, low: bytes, high: bytes | None = None, *, descending: bool = False, containing: bytes = b""
    ) -> Iterator[tuple[bytes, list[Ref]]]:
        """Streams each term in [low, high) with its refs. Without `high`, the terms that start with `low`."""
        if high is None:
            high = low + b"\xff" * MAX_TERM_BYTES
        postings = self.store.index.scan(low, high, descending=descending, containing=containing)
        indexed = ((posting.term, self._refs_of(posting)) for posting in postings)
        in_range = self._tail_terms[bisect_left(self._tail_terms, low) : bisect_left(self._tail_terms, high)]
        in_order = reversed(in_range) if descending else in_range
        tail = ((term, self._tail[term]) for term in in_order if containing in term)
        merged = heapq.merge(indexed, tail, key=itemgetter(0), reverse=descending)
        for term, parts in groupby(merged, itemgetter(0)):
            if refs := sorted(ref for _, part in parts for ref in part):
                yield term, refs

    def load(self, refs: Iterable[Ref]) -> list[Stored]:
        """Those of the records that exist, are visible and have not been pruned, in the order given."""
        records = ((ref, self._raw(ref)) for ref in refs)
        return [stored for ref, raw in records if raw and (stored := self._if_visible(*ref, raw))]

    def scan(self, log: Log, start: int = 0, end: int = NO_END) -> Iterator[Stored]:
        """Streams the visible records in [start, end)."""
        for seq, raw in self.store.records.raw_records(log, start, min(end, self.sizes[log])):
            if stored := self._if_visible(log, seq, raw):
                yield stored

    def erasable(self, records: Iterable[Stored]) -> dict[Ref, Erasable]:
        """The values that still exist and match their commitment. Only their owner sees them."""
        commitments: dict[Log, dict[int, bytes]] = defaultdict(dict)
        for stored in records:
            if stored.record.erasable_commitment and stored.record.owner == self.caller.owner:
                commitments[stored.log][stored.seq] = stored.record.erasable_commitment
        return {
            Ref(log, seq): Erasable.FromString(data)
            for log, expected in commitments.items()
            for seq, data in self.store.erasable.get(log, list(expected)).items()
            if commit_to_erasable(data) == expected[seq]
        }

    @cached_property
    def _tail(self) -> dict[bytes, list[Ref]]:
        tail: dict[bytes, list[Ref]] = {}
        for log, size in self.sizes.items():
            raws = self.store.records.raw_records(log, self._indexed[log.id], size)
            for term, seqs in index_records((seq, parse_record(seq, raw)) for seq, raw in raws).items():
                tail.setdefault(term, []).extend(Ref(log, seq) for seq in seqs)
        return tail

    @cached_property
    def _tail_terms(self) -> list[bytes]:
        return sorted(self._tail)

    def _refs_of(self, posting: Posting) -> list[Ref]:
        # A segment written since this snapshot began is covered by the tail.
        if posting.first_seq >= self._indexed.get(posting.log_id, 0):
            return []
        log = self._logs_by_id[posting.log_id]
        return [Ref(log, seq) for seq in posting.seqs()]

    def _if_visible(self, log: Log, seq: int, raw: bytes) -> Stored | None:
        record = parse_record(seq, raw)
        return None if self.scoped and record.owner != self.caller.owner else Stored(log, seq, raw, record)

    def _raw(self, ref: Ref) -> bytes | None:
        log, seq = ref
        if not 0 <= seq < self.sizes.get(log, 0):
            return None
        cached = self._raws.setdefault(log, {})
        if seq not in cached and (block := self.store.records.block_at(log, seq)):
            if len(cached) > _CACHED_RECORDS:
                cached.clear()
            cached.update(enumerate(block.records(), block.first_seq))
        return cached.get(seq)
