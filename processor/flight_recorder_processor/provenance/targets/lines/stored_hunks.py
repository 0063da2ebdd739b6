"""Finds the writes whose hunks are worth matching. A record is loaded only once its hunks have matched."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

from flight_recorder_processor.provenance.influence.appends import RunWrite
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.records.index_terms import ordinal, renamed_to_term, start_of
from flight_recorder_processor.store.stored import Ref, Stored
from flight_recorder_proto.lines.hashing import split_hashes

PAGE = 64
RECENT_RECORDS = 10_000

_MAX_RECENT_HASHES = 200_000


def pages(refs: Iterable[Ref]) -> Iterator[list[Ref]]:
    remaining = iter(refs)
    while page := list(islice(remaining, PAGE)):
        yield page


class StoredHunks:
    """For the length of one query."""

    def __init__(self, catalog: RunCatalog) -> None:
        self.catalog = catalog
        self._writes: dict[tuple[Ref, int], RunWrite | None] = {}

    def writing(self, prefixes: Iterable[bytes], since: int, until: int) -> Iterator[Ref]:
        """The records that write or announce a name with one of these prefixes, latest first."""
        scans = [
            self.catalog.snapshot.terms(each + ordinal(since), each + ordinal(until) + b"\0", descending=True)
            for each in prefixes
        ]
        for _, refs in heapq.merge(*scans, key=lambda each: each[0][-8:], reverse=True):
            yield from reversed(refs)

    def renaming_to(self, names: Iterable[str], until: int) -> list[Stored]:
        found = self.catalog.find(*map(renamed_to_term, names))
        return [stored for stored in found if start_of(stored.record) <= until]

    def recently_holding(self, hashes: Iterable[bytes]) -> list[Ref]:
        """For text that went from one file to another before git knew of either."""
        return sorted({ref for digest in hashes for ref in self._recent.get(digest, ())}, reverse=True)

    def write_of(self, stored: Stored, number: int) -> RunWrite | None:
        """None if it failed, or is only another report of a write that its run has."""
        if (stored.ref, number) not in self._writes:
            access, found = stored.record.writes[number], None
            for run in self.catalog.runs_at([stored.ref]):
                own = [each for each in run.writes if each.stored.ref == stored.ref and each.access == access]
                found = (run, own[0]) if own else None
            self._writes[stored.ref, number] = found
        return self._writes[stored.ref, number]

    @cached_property
    def _recent(self) -> dict[bytes, list[Ref]]:
        snapshot = self.catalog.snapshot
        latest = (
            Ref(log, seq)
            for log, size in snapshot.sizes.items()
            for seq in range(size)[::-1][:RECENT_RECORDS]
        )
        holding = defaultdict(list)
        for page in pages(latest):
            for ref, added, _ in snapshot.line_hashes(page):
                for digest in split_hashes(b"".join(hunk for lines in added for hunk in lines.hunks)):
                    holding[digest].append(ref)
            if len(holding) > _MAX_RECENT_HASHES:
                break
        return holding
