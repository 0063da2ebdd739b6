"""What one caller may see of a store, at one moment.

Every query reads through a Snapshot, so this is the one place that keeps owners apart.
"""

import copy
import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, groupby, repeat
from operator import itemgetter

from google.protobuf.message import DecodeError

from flight_recorder_processor.base.budgets import Budget
from flight_recorder_processor.base.callers import OPERATOR, Caller
from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.ledger.chain import commit_to_erasable
from flight_recorder_processor.records.index_terms import (
    INDEX_VERSION,
    MAX_TERM_BYTES,
    WRITABLE_INDEX_VERSIONS,
    index_records,
)
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import Ref, Stored, make_ref, make_stored, parse_record
from flight_recorder_processor.store.tables.index import Posting
from flight_recorder_processor.store.tables.records import NO_END, Log
from flight_recorder_proto.record_pb2 import (
    KIND_ACCESS,
    KIND_ERASURE,
    KIND_FINDING,
    KIND_REVIEW,
    KIND_SUSPECT,
    AddedLines,
    Erasable,
    Record,
)

_CACHED_RECORDS = 16_384


class Snapshot:
    """Sees every record acknowledged before it was made, indexed or not. For use by one thread.

    Refs and terms are not scoped to the caller, and must not be shown or counted; loaded records are.
    """

    def __init__(
        self,
        store: Store,
        caller: Caller = OPERATOR,
        budget: Budget | None = None,
        *,
        logs: list[Log] | None = None,
        index_version: int | None = None,
    ) -> None:
        """Raises Unavailable while this process upgrades the index."""
        if store.index.is_outdated and not index_version:
            raise Unavailable("The index is being rebuilt after an upgrade. Try again in a while.")
        self.store = store
        self.caller = caller
        self.budget = budget or Budget()
        self.logs = logs or store.records.logs()
        self._indexed = {
            log.id: store.index.indexed_size(log, index_version or INDEX_VERSION) for log in self.logs
        }
        self.sizes = {log: store.records.size(log) for log in self.logs}
        self._logs_by_id = {log.id: log for log in self.logs}
        self._raws: dict[Log, dict[int, bytes]] = defaultdict(dict)
        self._tail_end = dict(self.sizes)
        self._tails: list[dict[bytes, list[Ref]]] = []
        """Shared with views, so that it is worked out once."""
        self._prefetched: dict[bytes, list[Posting]] = {}

    @classmethod
    def for_own_records(cls, store: Store, log: Log) -> "Snapshot":
        """Only for finding one log's records by kind, for which an earlier release's index serves too."""
        last = store.index.last_segment(log)
        version = last.version if last and last.version in WRITABLE_INDEX_VERSIONS else INDEX_VERSION
        return cls(store, logs=[log], index_version=version)

    @property
    def scoped(self) -> bool:
        """Whether other owners' records are hidden."""
        return not self.caller.sees_every_owner

    def view(self, caller: Caller, sizes: Mapping[Log, int] | None = None) -> "Snapshot":
        """The same moment for another caller, and with `sizes`, only so many records of each log."""
        view = copy.copy(self)
        for cached in ("_tail", "_tail_terms"):
            vars(view).pop(cached, None)
        view.caller, view.sizes, view._prefetched = caller, dict(sizes or self.sizes), {}
        return view

    def indexed_size(self, log: Log) -> int:
        return self._indexed[log.id]

    def find(self, *terms: bytes) -> list[Stored]:
        """The visible records that have any of the terms, in log and seq order."""
        return self.load(self.refs(*terms))

    def prefetch(self, terms: Iterable[bytes]) -> None:
        """Looks up, in one query, terms that `refs` is about to be asked for one by one."""
        found: dict[bytes, list[Posting]] = {term: [] for term in terms}
        for posting in self.store.index.lookup(list(found)):
            found[posting.term].append(posting)
        self._prefetched = found

    def refs(self, *terms: bytes) -> list[Ref]:
        postings = [posting for term in terms for posting in self._prefetched.get(term, ())]
        postings += self.store.index.lookup([term for term in terms if term not in self._prefetched])
        parts = [*map(self._refs_of, postings), *filter(None, map(self._tail.get, terms))]
        # In this order they are nearly sorted already.
        return sorted(dict.fromkeys(chain.from_iterable(parts)))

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

    def seqs_since(self, prefix: bytes, log: Log, start: int) -> list[int]:
        """Of one log's records from `start` on that have a term with this prefix, in no order."""
        high, indexed = prefix + b"\xff" * MAX_TERM_BYTES, self._indexed[log.id]
        postings = self.store.index.reaching(prefix, high, log, start) if start < indexed else ()
        seqs = [seq for posting in postings if posting.first_seq < indexed for seq in posting.seqs()]
        terms = self._tail_terms[bisect_left(self._tail_terms, prefix) : bisect_left(self._tail_terms, high)]
        seqs += (ref.seq for term in terms for ref in self._tail[term] if ref.log == log)
        return [seq for seq in seqs if start <= seq < self.sizes[log]]

    def load(self, refs: Iterable[Ref]) -> list[Stored]:
        """Those of the records that exist, are visible and have not been pruned, in the order given."""
        self.budget.hold()
        loaded: list[Stored] = []
        for log, in_log in groupby(refs, itemgetter(0)):
            loaded += self._visible(log, self._raw_records(log, map(itemgetter(1), in_log)))
        return loaded

    def scan(self, log: Log, start: int = 0, end: int = NO_END) -> Iterator[Stored]:
        """Streams the visible records in [start, end)."""
        return self._visible(log, self.store.records.raw_records(log, start, min(end, self.sizes[log])))

    def raw_records(self, log: Log, seqs: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        """Unparsed, so their owners are unknown: a scoped caller gets none."""
        return self._raw_records(log, () if self.scoped else seqs)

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

    def line_hashes(self, refs: Iterable[Ref]) -> Iterator[tuple[Ref, Sequence[AddedLines], bytes]]:
        """Only to match against, and like refs not scoped: a match counts once its record has been loaded.

        Each comes with the commitment that its record must have.
        """
        for log, in_log in groupby(refs, itemgetter(0)):
            for seq, lines, value in self.added_lines(log, [ref.seq for ref in in_log]):
                yield Ref(log, seq), lines, commit_to_erasable(value)

    def added_lines(self, log: Log, seqs: Sequence[int]) -> Iterator[tuple[int, Sequence[AddedLines], bytes]]:
        """As `line_hashes`, but each with the whole stored value. Only to narrow a search."""
        self.budget.hold()
        values = self.store.erasable.get(log, seqs)
        for seq in filter(values.__contains__, seqs):
            try:
                lines = Erasable.FromString(values[seq]).lines[:]
            except DecodeError:
                continue
            if lines:
                yield seq, lines, values[seq]

    @cached_property
    def _tail(self) -> dict[bytes, list[Ref]]:
        if all(size <= self._indexed[log.id] for log, size in self.sizes.items()):
            return {}
        if not self._tails:
            tail: dict[bytes, list[Ref]] = {}
            for log, size in self._tail_end.items():
                raws = self.store.records.raw_records(log, self._indexed[log.id], size)
                for term, seqs in index_records((seq, parse_record(seq, raw)) for seq, raw in raws).items():
                    tail.setdefault(term, []).extend(Ref(log, seq) for seq in seqs)
            self._tails.append(tail)
        return self._tails[0]

    @cached_property
    def _tail_terms(self) -> list[bytes]:
        return sorted(self._tail)

    def _refs_of(self, posting: Posting) -> list[Ref]:
        # A segment written since this snapshot began is covered by the tail.
        if posting.first_seq >= self._indexed.get(posting.log_id, 0):
            return []
        return [*map(make_ref, zip(repeat(self._logs_by_id[posting.log_id]), posting.seqs()))]

    def _visible(self, log: Log, raws: Iterable[tuple[int, bytes]]) -> Iterator[Stored]:
        scoped = self.scoped
        for seq, raw in raws:
            record = parse_record(seq, raw)
            if not scoped or (record.owner == self.caller.owner and not _may_name_other_owners(record)):
                yield make_stored((log, seq, raw, record))

    def _raw_records(self, log: Log, seqs: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        size, cached = self.sizes.get(log, 0), self._raws[log]
        for seq in seqs:
            if not 0 <= seq < size:
                continue
            if seq not in cached and (block := self.store.records.block_at(log, seq)):
                if len(cached) > _CACHED_RECORDS:
                    cached.clear()
                cached.update(enumerate(block.records(), block.first_seq))
            if raw := cached.get(seq):
                yield seq, raw


def _may_name_other_owners(record: Record) -> bool:
    """An erasure, or what an auditor took, belongs to whoever did it, but can be about anyone's runs."""
    if record.kind == KIND_ACCESS:
        return record.access.action in ("export", "bundle") and record.access.role != "read"
    # Without a run, these are about a source or a content, whoever read it.
    is_about_all = record.kind in (KIND_SUSPECT, KIND_REVIEW, KIND_FINDING) and not record.run
    return is_about_all or record.kind == KIND_ERASURE
