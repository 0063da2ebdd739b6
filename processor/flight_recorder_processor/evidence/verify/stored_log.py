"""Verifies one log of a store: its chain, and then all that is kept beside it."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.evidence.report import LogReport, Request, report_walk
from flight_recorder_processor.evidence.verify.erasable_check import ErasableCheck
from flight_recorder_processor.evidence.verify.index_check import IndexCheck
from flight_recorder_processor.evidence.verify.manifest_check import ManifestCheck
from flight_recorder_processor.ledger.findings import MAX_PROBLEMS, Findings, Problem, SignedCheckpoint
from flight_recorder_processor.ledger.merkle import leaf_hash
from flight_recorder_processor.ledger.notes import NoteError
from flight_recorder_processor.ledger.seq_sets import SeqSet, ranges_of
from flight_recorder_processor.ledger.walk import LogWalk
from flight_recorder_processor.records.index_terms import INDEX_VERSION
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.blocks import RecordBlock
from flight_recorder_processor.store.tables.records import NO_END, Log
from flight_recorder_processor.store.tables.tree import LOWEST_STORED_LEVEL
from flight_recorder_proto.record_pb2 import KIND_ERASURE, KIND_MANIFEST, Record

_STORED = "the store"


class Erasures:
    """What the erasure records of all logs announce, since one node erases for the whole store."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self.erased = {origin: SeqSet() for origin in sizes}

    def add(self, record: Record) -> None:
        for ranges in record.erasure.erased:
            for start, end in ranges_of(ranges.bounds) if ranges.log in self.erased else ():
                self.erased[ranges.log].add(start, min(end, self._sizes[ranges.log]))


class StoredLog:
    """One log's verification. Call `walk`, subtract the stored rows from `index`, then call `finish`."""

    def __init__(self, store: Store, log: Log, request: Request, findings: Findings) -> None:
        self.log = log
        self._store = store
        self._request = request
        self._findings = findings
        # In this order, because a live writer makes records durable before it signs or indexes them.
        self._latest = store.records.latest_checkpoint(log)
        self._indexed_size = 0 if request.chain_only else store.index.indexed_size(log, INDEX_VERSION)
        self.size = store.records.size(log)
        self.span = range(self.size)
        self.index: IndexCheck | None = None
        self._derived_problems: list[Problem] = []
        self._records = self._pruned = 0

    def walk(self, landmarks: Sequence[int], erasures: Erasures, advance: Callable[[int], None]) -> None:
        """Reads the records of `span`, and outside it only the blocks of the `landmarks`."""
        store, log, thorough = self._store, self.log, not self._request.chain_only
        latest = None if self._latest is None else self._claim(self._latest, None)
        given = self._request.claims_for(log.origin)
        self._claimed_size = max((claim.size for claim in [*given, latest] if claim), default=0)
        claims = heapq.merge(self._stored_claims(latest), given, key=_size_of)
        level = LOWEST_STORED_LEVEL if thorough else 64
        self._walk = LogWalk(log.origin, self._findings, self._request.keys, claims, level)
        self._erasures = erasures
        if thorough:
            self.index = IndexCheck(store, log, self.span, self._indexed_size)
            self._erasable = ErasableCheck(store, log, self.span)
            self._manifests = ManifestCheck(store, log, self.span.start)
        try:
            self._visit([seq for seq in landmarks if seq < self.span.start], self.span.start)
            for block in store.records.blocks(log, self.span.start, self.span.stop):
                self._read(block, in_span=True)
                advance(block.length)
            if self.span.stop < self.size:
                self._visit([seq for seq in landmarks if seq >= self.span.stop], self.size)
            elif self._walk.size < self.size and self._walk.intact:
                self._walk.lose(self.size, f"the records from {self._walk.size} are missing", "missing")
        except DamagedLog as error:
            self._walk.lose(self.size, str(error))
        self._walk.finish()
        if self.index:
            self.index.pruned_before = self._walk.days.pruned_before(self._walk.signed_size)

    def finish(self) -> LogReport:
        walk = self._walk
        if self._indexed_size > self.size:
            reason = f"the log ends after {self.size} records, but its index covers {self._indexed_size}"
            self._findings.add(
                Problem(self.size, f"{reason}: its tail was cut off", "truncated", self.log.origin)
            )
        # Once the records themselves are in doubt, what was derived from them can only repeat that.
        elif walk.intact and self.index:
            erased = self._erasures.erased[self.log.origin]
            erasable = self._erasable.problems(erased, self.index.pruned_before)
            for problem in [*self._derived_problems, self.index.problem(), *erasable]:
                if problem:
                    self._findings.add(problem)
        return report_walk(walk, self.span, self._records, self._pruned)

    def _visit(self, seqs: Sequence[int], end: int) -> None:
        subtree = self._store.tree(self.log).subtree
        for seq in seqs:
            if self._walk.size <= seq < end and (block := self._store.records.block_at(self.log, seq)):
                self._walk.skip_to(block.first_seq, subtree)
                self._read(block, in_span=False)
        self._walk.skip_to(end, subtree)

    def _read(self, block: RecordBlock, *, in_span: bool) -> None:
        walk, start = self._walk, self._walk.size
        try:
            raws = block.records()
            hashes = block.leaf_hashes() if block.pruned else list(map(leaf_hash, raws))
        except DamagedLog as error:
            walk.lose(block.end_seq, str(error))
            return
        if block.pruned:
            walk.add_pruned(block.first_seq, hashes)
        records = walk.add_records(raws, hashes) if raws else []
        if walk.intact and block.first_seq != start:
            walk.report_break(start, f"record {start} is stored as record {block.first_seq}", "changed")
        elif hashes[-1:] != [block.last_hash] and walk.size == block.end_seq:
            walk.report_changed(walk.size - 1)
        if in_span:
            self._records += len(raws)
            self._pruned += len(hashes) - len(raws)
        if self.index and walk.intact:
            self._check_derived(self.index if in_span else None, records, hashes)
        walk.nodes.clear()

    def _check_derived(self, index: IndexCheck | None, records: list[Record], hashes: list[bytes]) -> None:
        if index:
            index.add(records, self._walk.size)
            self._erasable.add(records)
            self._manifests.remember(hashes)
            self._check_nodes()
        for record in records:
            kind = record.kind
            # Anyone could append an unsigned one, and nothing is erased before it is signed.
            if kind == KIND_ERASURE and record.seq < self._claimed_size:
                self._erasures.add(record)
            elif kind == KIND_MANIFEST and index and (problem := self._manifests.problem(record)):
                self._note(problem)

    def _check_nodes(self) -> None:
        for level, position, expected in self._walk.nodes:
            if self._store.records.node(self.log, level, position) != expected:
                start = position << level
                reason = f"the tree node over the {1 << level} records from {start} was changed or removed"
                self._note(Problem(start, reason, "tree", self.log.origin))

    def _note(self, problem: Problem) -> None:
        if len(self._derived_problems) <= MAX_PROBLEMS:
            self._derived_problems.append(problem)

    def _stored_claims(self, latest: SignedCheckpoint | None) -> Iterator[SignedCheckpoint]:
        # The latest was read before the size; any beyond both came from a live writer since.
        end = min(self.span.stop, latest.size - 1) if latest else self.span.stop
        stored = self._store.records.checkpoints(self.log, self.span.start)
        for size, note in takewhile(lambda row: row[0] <= end, stored):
            if claim := self._claim(note, size):
                yield claim
        if latest:
            # One that is filed too high would pass for the latest, and hide those after it.
            for size, note in self._store.records.checkpoints(self.log, min(latest.size + 1, NO_END)):
                self._claim(note, size)
            yield latest

    def _claim(self, note: str, size: int | None) -> SignedCheckpoint | None:
        try:
            claim = SignedCheckpoint.parse(note, _STORED)
            if claim.checkpoint.origin == self.log.origin and size in (None, claim.size):
                return claim
            reason = "it is filed under another log or size than its own"
        except NoteError as error:
            reason = str(error)
        self._findings.add(
            Problem(None, f"a stored checkpoint was changed: {reason}", "signature", self.log.origin)
        )
        return None


def _size_of(claim: SignedCheckpoint) -> int:
    return claim.size
