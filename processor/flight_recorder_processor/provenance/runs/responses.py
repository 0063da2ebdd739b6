"""The suspects and reviews that stand, worked out from their records. They concern every owner's runs."""

from collections.abc import Iterable
from functools import cached_property
from weakref import WeakKeyDictionary

from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.provenance.runs.changes import Written
from flight_recorder_processor.provenance.runs.identity import is_trivial
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.patterns import PatternSet
from flight_recorder_processor.records.index_terms import kind_term
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import Ref, Stored
from flight_recorder_proto.record_pb2 import KIND_REVIEW, KIND_SUSPECT, Access, Record, SourcePattern

Reviewed = RunKey | bytes
"""A run, or the hash of a content."""


def reviewed_by(record: Record) -> Reviewed:
    return RunKey(record.owner, record.run) if record.run else record.review.sha256


class Responses:
    """A suspect is known by the time at which it was marked."""

    def __init__(self, records: Iterable[Stored]) -> None:
        self.records = {stored.ref: stored for stored in records}
        self.ever_marked: dict[int, Stored] = {}
        self.outliving: dict[int, list[SourcePattern]] = {}
        """For a suspect, the contents that it had reached in runs that were then pruned."""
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
            elif not record.suspect.target:
                self.outliving.setdefault(record.suspect.marked_unix_nano, []).extend(record.suspect.patterns)
            else:
                self.ever_marked[record.suspect.marked_unix_nano] = stored
        self.suspects = {time: self.ever_marked[time] for time in sorted(self.ever_marked.keys() - removed)}
        self.reviews = {key: each for key, each in reviews.items() if not each.record.review.withdrawn}

    @cached_property
    def patterns(self) -> PatternSet[int]:
        return PatternSet((pattern, time) for time in self.suspects for pattern in self.patterns_of(time))

    def patterns_of(self, suspect: int) -> list[SourcePattern]:
        """Another node's log may tell of its removal before its marking is known."""
        marking = self.ever_marked.get(suspect)
        return [*marking.record.suspect.patterns, *self.outliving.get(suspect, ())] if marking else []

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

    def write_vouched_at(self, written: Written) -> int:
        """Putting reviewed content somewhere is an act of its own, which the reviewer must have known of."""
        access, change = written.access, written.change
        times = [0]
        for stored in filter(None, map(self.reviews.get, (access.sha256, access.result_sha256))):
            review = stored.record.review
            is_later = change.stored.record.time_unix_nano > review.made_unix_nano and not change.commit
            # Whoever empties a memory and reviews it does not vouch for every file that a run emptied.
            is_another_file = is_trivial(review.sha256) and review.path not in ("", access.path)
            if not (is_later or is_another_file or access.change == Access.CHANGE_REMOVE):
                times.append(review.made_unix_nano)
        return max(times)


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
