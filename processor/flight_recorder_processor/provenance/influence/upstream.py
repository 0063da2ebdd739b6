"""The edges between runs, followed upstream.

Run B is downstream of run A when B read or committed what A wrote, when B read a later version that kept
it, when B is a later turn of A's conversation, or when one started the other. `spread.py` follows the
same edges the other way.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, tee
from typing import NamedTuple

from flight_recorder_processor.provenance.answers import Link, Via
from flight_recorder_processor.provenance.influence.appends import Kept
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import Written
from flight_recorder_processor.provenance.runs.identity import (
    format_hash,
    may_be_same_resource,
    telling_hashes,
)
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRead, RecordedRun
from flight_recorder_processor.records import index_terms
from flight_recorder_proto.record_pb2 import Access


class Feed(NamedTuple):
    """`source` passed something to `target`."""

    source: RecordedRun
    cutoff: int
    """What the source had read before this time is what it could pass on."""
    target: RecordedRun
    time: int
    """When it reached the target."""
    via: Via
    access: Access | None = None
    """As the source wrote it."""

    def link_to(self, run: RecordedRun) -> Link:
        access = self.access or Access()
        return Link(
            run=run.key.name,
            owner=run.key.owner,
            via=self.via,
            path=access.path or None,
            repo=access.repo or None,
            sha256=format_hash(access.sha256),
        )


@dataclass
class Reached:
    run: RecordedRun
    cutoff: int
    depth: int
    feeds: list[Feed] = field(default_factory=list)


@dataclass
class Walk:
    reached: dict[RunKey, Reached]
    """Nearest first, from the runs at which it began."""
    cut: bool = False


def distinct_links(links: Iterable[Link]) -> list[Link]:
    return list({(link.owner, link.run, link.via, link.repo, link.path): link for link in links}.values())


def how_passed(written: Written, access: Access) -> Via | None:
    """How a later read of `access` may have seen the write, if it may."""
    if written.access.change == Access.CHANGE_REMOVE:
        return None
    if telling_hashes(written.access) & telling_hashes(access):
        return "content"
    could_be_equal = not written.is_hashed or not access.sha256 or access.sha256 == written.access.sha256
    return "resource" if could_be_equal and may_be_same_resource(written.access, access) else None


def other_turns(catalog: RunCatalog, run: RecordedRun, *, later: bool) -> Iterator[RecordedRun]:
    """The turns of the run's conversation on one side of it, nearest first."""
    claims = run.claims
    conversation = claims.conversation.hmac
    if not conversation:
        return
    prefix = index_terms.conversation_prefix(conversation, run.key.owner)
    here = prefix + index_terms.ordinal(run.started)
    low, high = (here, prefix + b"\xff" * 9) if later else (prefix, here)
    for _, refs in catalog.snapshot.terms(low, high, descending=not later):
        for other in catalog.runs_at(refs):
            theirs = other.claims
            if (
                (other.started > run.started if later else other.started < run.started)
                and (other.key.owner, theirs.conversation.hmac) == (run.key.owner, conversation)
                and (theirs.service, theirs.on_behalf_of) == (claims.service, claims.on_behalf_of)
            ):
                yield other


def children_of(catalog: RunCatalog, run: RecordedRun) -> Iterator[RecordedRun]:
    for child in catalog.runs_at(catalog.snapshot.refs(index_terms.children_term(run.key.name))):
        if child is not run and RunKey(child.key.owner, child.claims.parent_run) == run.key:
            yield child


def parent_of(catalog: RunCatalog, run: RecordedRun) -> RecordedRun | None:
    if run.claims.parent_run in ("", run.key.name):
        return None
    parent = catalog.run(RunKey(run.key.owner, run.claims.parent_run))
    return parent if parent.records else None


class Upstream:
    def __init__(self, catalog: RunCatalog, writers_per_read: int = 5, *, all_edges: bool = True) -> None:
        """Of the many runs that may have written one file or one content, the latest are followed.

        Without `all_edges` a walk ends at its limit, and may miss an edge between runs that it has reached.
        """
        self._all_edges = all_edges
        self._catalog, self._writers_per_read = catalog, writers_per_read
        self._kept = Kept(catalog)
        self._appends_read: dict[RunKey, list[tuple[int, Written]]] = defaultdict(list)
        self._feeds: dict[RunKey, Iterator[Feed]] = {}
        self._cut_at: dict[RunKey, int] = {}

    def walk(self, starts: Iterable[tuple[RecordedRun, int]], limit: int, appenders: int = 0) -> Walk:
        """From each run as of its cut-off, to at most `limit` others.

        Up to `appenders` more are reached if they wrote parts of a file that a starting run read.
        """
        walk = Walk({run.key: Reached(run, cutoff, 0) for run, cutoff in starts})
        limit += len(walk.reached)
        queue = deque(walk.reached.values())
        followed_until: dict[RunKey, int] = {}
        kept_writes: set[int] = set()
        while queue:
            here = queue.popleft()
            key, cutoff = here.run.key, here.cutoff
            already, followed_until[key] = followed_until.get(key, 0), cutoff
            if len(walk.reached) >= limit and walk.cut:
                break
            for feed in self._feeds_of(here.run) if cutoff > already else ():
                if feed.time < cutoff:
                    queue.extend(_reach(walk, feed, here.depth + 1, limit, is_new=feed.time >= already))
                if walk.cut and len(walk.reached) >= limit and not self._all_edges:
                    return walk
            for feed in self._kept_for(here.run, cutoff, kept_writes):
                if appenders and not here.depth and feed.source.key not in walk.reached:
                    appenders, limit = appenders - 1, limit + 1
                queue.extend(_reach(walk, feed, here.depth + 1, limit, is_new=True))
                if feed.source.key not in walk.reached:
                    break
            walk.cut |= self._cut_at.get(key, cutoff) < cutoff
        return walk

    def _feeds_of(self, run: RecordedRun) -> Iterator[Feed]:
        """Each is found once, when a walk first needs it."""
        feeds = self._feeds.get(run.key) or chain(self._relatives(run), self._writers(run))
        self._feeds[run.key], from_the_start = tee(feeds)
        return from_the_start

    def _kept_for(self, run: RecordedRun, cutoff: int, seen: set[int]) -> Iterator[Feed]:
        for time, appended in self._appends_read[run.key]:
            for source, written in self._kept.before(appended, seen) if time < cutoff else ():
                if source is not run:
                    yield Feed(source, written.cutoff, run, time, "kept", written.access)

    def _relatives(self, run: RecordedRun) -> Iterator[Feed]:
        if parent := parent_of(self._catalog, run):
            yield Feed(parent, run.started + 1, run, run.started, "parent")
        for child in children_of(self._catalog, run):
            yield Feed(child, index_terms.LAST_ORDINAL, run, child.started, "child")
        for earlier in islice(other_turns(self._catalog, run, later=False), 1):
            yield Feed(earlier, index_terms.LAST_ORDINAL, run, run.started, "conversation")

    def _writers(self, run: RecordedRun) -> Iterator[Feed]:
        searched: dict[Hashable, int] = {}
        for read in run.reads:
            yield from self._bounded(run, read.time, self._seen_by(run, read, searched))
        for written in run.writes:
            if written.is_carried and written.access.sha256 not in run.hashes_written:
                time = written.cutoff - 1
                yield from self._bounded(run, time, self._carried_by(run, written, time))

    def _bounded(self, run: RecordedRun, time: int, feeds: Iterator[Feed]) -> Iterator[Feed]:
        sources: set[RunKey] = set()
        for feed in feeds:
            if feed.source is not run and feed.source.key not in sources:
                if len(sources) == self._writers_per_read:
                    self._cut_at[run.key] = min(time, self._cut_at.get(run.key, time))
                    return
                sources.add(feed.source.key)
                yield feed

    def _seen_by(self, run: RecordedRun, read: RecordedRead, searched: dict[Hashable, int]) -> Iterator[Feed]:
        """`searched` keeps the work linear: a second read looks only at the writes since the first."""
        access, until = read.access, read.until
        hashes = telling_hashes(access)
        settled = 0
        # Reading the same content again adds nothing.
        if new := [digest for digest in hashes if digest not in searched]:
            searched.update(dict.fromkeys(new, until))
            for source, written in self._catalog.writes_under(
                map(index_terms.write_hash_prefix, new), until=until
            ):
                if how_passed(written, access) == "content":
                    if written.kept:
                        self._appends_read[run.key].append((read.time, written))
                    elif may_be_same_resource(written.access, access):
                        settled = max(settled, written.began)
                    yield Feed(source, written.cutoff, run, read.time, "content", written.access)
        # Writes of unknown content matter only if they came after the last one that is known to match.
        kinds = (False,) if access.sha256 and hashes else (False, True)
        name = access.repo, access.path, access.identity.hmac, kinds
        since = max(settled, searched.get(name, 0))
        searched[name] = max(since, until + 1)
        prefixes = [index_terms.write_name_prefix(access.path, hashed=hashed) for hashed in kinds]
        for source, written in self._catalog.writes_under(prefixes, since, until) if since <= until else ():
            if how_passed(written, access) == "resource":
                yield Feed(source, written.cutoff, run, read.time, "resource", written.access)

    def _carried_by(self, run: RecordedRun, carried: Written, time: int) -> Iterator[Feed]:
        prefixes = map(index_terms.write_hash_prefix, telling_hashes(carried.access))
        for source, written in self._catalog.writes_under(prefixes, until=carried.began):
            if carries(carried, written):
                via: Via = "commit" if carried.change.commit else "content"
                yield Feed(source, written.cutoff, run, time, via, written.access)


def carries(carried: Written, written: Written) -> bool:
    """Whether a commit or a rename moved on what an earlier change wrote."""
    ours, theirs = carried.access, written.access
    return (
        carried.is_carried
        and bool(telling_hashes(ours) & telling_hashes(theirs))
        and (ours.repo == theirs.repo or not ours.repo or not theirs.repo)
    )


def _reach(walk: Walk, feed: Feed, depth: int, limit: int, *, is_new: bool) -> Iterator[Reached]:
    """Yields the source if there is now more of it to follow."""
    # Nothing that the source read after the target's own cut-off can have come through.
    cutoff = min(feed.cutoff, feed.source.cutoff, walk.reached[feed.target.key].cutoff)
    known = walk.reached.get(feed.source.key)
    if known is None:
        if len(walk.reached) >= limit:
            walk.cut = True
            return
        known = walk.reached[feed.source.key] = Reached(feed.source, 0, depth)
    if is_new:
        known.feeds.append(feed)
    if cutoff > known.cutoff:
        known.cutoff = cutoff
        yield known
