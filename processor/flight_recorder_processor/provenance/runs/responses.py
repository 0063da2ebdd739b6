"""The suspects and reviews that stand, worked out from their records. They concern every owner's runs."""

from collections.abc import Iterable
from functools import cached_property
from weakref import WeakKeyDictionary

from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.patterns import PatternSet
from flight_recorder_processor.records.index_terms import kind_term
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import Ref, Stored
from flight_recorder_proto.record_pb2 import KIND_REVIEW, KIND_SUSPECT, Access, Record

Reviewed = RunKey | bytes
"""A run, or the hash of a content."""


def reviewed_by(record: Record) -> Reviewed:
    return RunKey(record.owner, record.run) if record.run else record.review.sha256


class Responses:
    """A suspect is known by the time at which it was marked."""

    def __init__(self, records: Iterable[Stored]) -> None:
        self.records = {stored.ref: stored for stored in records}
        self.ever_marked: dict[int, Stored] = {}
        self.latest = 0
        """The time of the last suspect or review."""
        removed, reviews = set(), {}
        for stored in sorted(self.records.values(), key=lambda each: each.record.review.made_unix_nano):
            record = stored.record
            self.latest = max(self.latest, record.review.made_unix_nano, record.suspect.marked_unix_nano)
            if record.kind == KIND_REVIEW:
                reviews[reviewed_by(record)] = stored
            elif record.suspect.removed:
                removed.add(record.suspect.marked_unix_nano)
            else:
                self.ever_marked[record.suspect.marked_unix_nano] = stored
        self.suspects = {time: self.ever_marked[time] for time in sorted(self.ever_marked.keys() - removed)}
        self.reviews = {key: each for key, each in reviews.items() if not each.record.review.withdrawn}

    @cached_property
    def patterns(self) -> PatternSet[int]:
        return PatternSet(
            (pattern, time)
            for time, stored in self.suspects.items()
            for pattern in stored.record.suspect.patterns
        )

    def target_of(self, suspect: int) -> str:
        return self.ever_marked[suspect].record.suspect.target

    def vouched_at(self, *contents: bytes) -> int:
        """When one of them was last reviewed, or 0."""
        if not self.reviews:
            return 0
        reviews = filter(None, map(self.reviews.get, contents))
        return max((stored.record.review.made_unix_nano for stored in reviews), default=0)

    def version_vouched_at(self, access: Access) -> int:
        return self.vouched_at(access.sha256, access.result_sha256) if self.reviews else 0


# Every step of the run index needs them, and they seldom change.
_last: WeakKeyDictionary[Store, Responses] = WeakKeyDictionary()


def responses_in(snapshot: Snapshot) -> Responses:
    found = snapshot.refs(kind_term(KIND_SUSPECT), kind_term(KIND_REVIEW))
    refs: set[Ref] = {ref for ref in found if ref.seq < snapshot.sizes.get(ref.log, 0)}
    known = _last.get(snapshot.store) or Responses(())
    if known.records.keys() != refs:
        new = snapshot.view(OPERATOR).load(sorted(refs - known.records.keys()))
        kept = (stored for ref, stored in known.records.items() if ref in refs)
        known = _last[snapshot.store] = Responses([*kept, *new])
    return known
