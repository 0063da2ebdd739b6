"""The edges between runs, followed downstream. `influence.py` defines them."""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from flight_recorder_processor.provenance.influence.appends import Kept, RunWrite
from flight_recorder_processor.provenance.influence.upstream import (
    Feed,
    carries,
    children_of,
    how_passed,
    other_turns,
    parent_of,
)
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import Written
from flight_recorder_processor.provenance.runs.identity import telling_hashes
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records import index_terms
from flight_recorder_proto.record_pb2 import Access


@dataclass
class Affected:
    run: RecordedRun
    since: int
    """A change is affected if its cut-off is later than this."""
    depth: int
    feeds: list[Feed] = field(default_factory=list)
    kept_in: list[RunWrite] = field(default_factory=list)
    commits_keeping: list[str] = field(default_factory=list)
    """Where its text was first committed as part of a later version."""


class Spread:
    """A run is followed again only when influence is found to have reached it earlier, so cycles end."""

    def __init__(self, catalog: RunCatalog, max_depth: int | None, limit: int) -> None:
        self._catalog, self._max_depth, self._limit = catalog, max_depth, limit
        self.affected: dict[RunKey, Affected] = {}
        self.cut: set[str] = set()
        self._queue: deque[tuple[RecordedRun, int, int]] = deque()
        self._kept = Kept(catalog)
        self._appends_followed: set[int] = set()

    def reach(self, run: RecordedRun, time: int, depth: int = 0, feed: Feed | None = None) -> None:
        known = self.affected.get(run.key)
        if self._max_depth is not None and depth > self._max_depth:
            if known is None:
                self.cut.add("depth")
            return
        if known is None:
            if len(self.affected) >= self._limit:
                self.cut.add("runs")
                return
            known = self.affected[run.key] = Affected(run, index_terms.LAST_ORDINAL + 1, depth)
        if feed:
            known.feeds.append(feed)
        if time < known.since:
            known.since = time
            self._queue.append((run, time, depth))

    def follow(self) -> None:
        while self._queue and "runs" not in self.cut:
            run, since, depth = self._queue.popleft()
            for feed in self._feeds_from(run, since):
                if feed.target is not run:
                    self.reach(feed.target, feed.time, depth + 1, feed)
                if "runs" in self.cut:
                    return

    def _feeds_from(self, run: RecordedRun, since: int) -> Iterator[Feed]:
        searched: set[Hashable] = set()
        for written in run.writes:
            if written.cutoff > since and written.access.change != Access.CHANGE_REMOVE:
                yield from self._readers(run, written, since, searched)
                yield from self._readers_after_appends(run, written)
        if parent := parent_of(self._catalog, run):
            yield Feed(run, run.cutoff, parent, max(since, run.started), "child")
        for child in children_of(self._catalog, run):
            if since <= child.started:
                yield Feed(run, child.started + 1, child, child.started, "parent")
        # Each turn passes it on to the next.
        for later in other_turns(self._catalog, run, later=True):
            yield Feed(run, run.cutoff, later, max(since, later.started), "conversation")
            break

    def _readers_after_appends(self, run: RecordedRun, written: Written) -> Iterator[Feed]:
        """Each append is followed once, from the nearest affected run, which keeps the work linear."""
        catalog, affected = self._catalog, self.affected[run.key]
        is_committed = None
        for appender, later in self._kept.after(written, self._appends_followed):
            if appender is not run:
                affected.kept_in.append((appender, later))
            if is_committed is None:
                is_committed = bool(self._commits_of(written))
            if not is_committed and (commits := self._commits_of(later)):
                affected.commits_keeping += commits
                is_committed = True
            for digest in telling_hashes(later.access):
                for reader, read in catalog.reads_at(
                    catalog.snapshot.terms(index_terms.read_hash_term(digest))
                ):
                    if read.until >= later.began and how_passed(later, read.access) == "content":
                        time = max(read.time, later.began)
                        yield Feed(run, written.cutoff, reader, time, "kept", written.access)

    def _commits_of(self, written: Written) -> list[str]:
        prefixes = map(index_terms.write_hash_prefix, telling_hashes(written.access))
        found = (carried for _, carried in self._catalog.writes_under(prefixes, written.began))
        return [each.change.commit for each in found if each.change.commit and carries(each, written)]

    def _readers(
        self, run: RecordedRun, written: Written, since: int, searched: set[Hashable]
    ) -> Iterator[Feed]:
        """`searched` keeps the work linear: whoever saw a later write of a name also came after the first."""
        catalog, access = self._catalog, written.access
        began = max(written.began, since)
        hashes = telling_hashes(access)
        new_hashes = sorted(hashes - searched)
        scans = [catalog.snapshot.terms(index_terms.read_hash_term(digest)) for digest in new_hashes]
        for prefix in (
            [index_terms.UNHASHED_READ] if written.is_hashed and hashes else index_terms.READ_PREFIXES
        ):
            name = prefix, access.repo, access.path, access.identity.hmac, b"" if hashes else access.sha256
            if name not in searched:
                searched.add(name)
                scans.append(catalog.snapshot.terms(*index_terms.reads_since(prefix, access.path, began)))
        searched.update(hashes)
        for scan in scans:
            for reader, read in catalog.reads_at(scan):
                if read.until >= began and (via := how_passed(written, read.access)):
                    yield Feed(run, written.cutoff, reader, max(read.time, began), via, access)
        for carrier, carried in catalog.writes_under(
            map(index_terms.write_hash_prefix, new_hashes), written.began
        ):
            if carries(carried, written) and carried.access.sha256 not in carrier.hashes_written:
                via = "commit" if carried.change.commit else "content"
                yield Feed(run, written.cutoff, carrier, carried.cutoff - 1, via, access)
