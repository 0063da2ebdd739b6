"""Influence followed downstream through the run index. `linking` defines the edges."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flight_recorder_processor.provenance.influence.index import RunIndex
from flight_recorder_processor.provenance.influence.links import MAX_LINKS, Feed
from flight_recorder_processor.provenance.influence.summaries import (
    APPENDS,
    CONTENT,
    DIRECT,
    TURNS,
    WHOLE_RUN,
    Inlet,
    Outlet,
    Summary,
    arrival,
    departure,
    is_covered,
    run_id,
)
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.records.index_terms import LAST_ORDINAL
from flight_recorder_processor.store.tables.database import chunks

# Past so many alike outlets of a channel, one is followed only if it is earlier than them all.
_FEW_OUTLETS = 4
_BYTES_A_RUN = 1500


@dataclass(slots=True)
class Affected:
    key: RunKey
    user: str
    depth: int
    since: int = LAST_ORDINAL
    """A change is affected if its cut-off is later than this."""
    feeds: list[Feed] = field(default_factory=list)
    kept_in: list[tuple[RunKey, int]] = field(default_factory=list)
    """Other runs' appends that kept its text, each by its position among that run's writes."""
    commits_keeping: list[str] = field(default_factory=list)
    """Where its text was first committed as part of a later version."""


class _Offer(NamedTuple):
    """One part of a run holds the influence, and puts it out on a channel."""

    origin: Affected
    """The affected run: this one, or the one whose text an append of this one kept."""
    write: int
    """In that second case, the origin's write."""
    part: int
    since: int
    outlet: Outlet | None
    """None for the run's DIRECT channel."""


class DownstreamWalk:
    """Breadth first. A run is followed again only when influence reached it earlier, so cycles end."""

    def __init__(
        self, index: RunIndex, readers: dict[RunKey, int], max_depth: int | None, mark: str | None = None
    ) -> None:
        """With a `mark`, it stops at the reviews that cover that mark."""
        self._mark = mark
        self._index, self._graph, self._max_depth = index, index.graph, max_depth
        self.affected: dict[bytes, Affected] = {}
        self.goes_deeper = False
        self._next: dict[bytes, None] = {}
        self._offers: dict[bytes, list[_Offer]] = {}
        self._alike: dict[Hashable, tuple[int, int]] = {}
        self._appends: dict[tuple[bytes, int], int] = {}
        self._committed: dict[tuple[RunKey, int], bool] = {}
        self._depth = 0
        for chunk in chunks(list(readers)):
            self._graph.fetch_runs(map(run_id, chunk))
            for key in chunk:
                if summary := index.summary(key):
                    self._reach(run_id(key), summary, min(readers[key], LAST_ORDINAL - 1))
        while self._next:
            # As they are now: what this level finds belongs to the next.
            level = sorted((self.affected[run].since, run) for run in self._next)
            self._next, self._depth = {}, self._depth + 1
            for steps in chunks(level):
                self._follow(steps)

    def _follow(self, steps: Sequence[tuple[int, bytes]]) -> None:
        graph = self._graph
        graph.fetch_runs(run for _, run in steps)
        for since, run in steps:
            if summary := graph.run(run):
                self._offer(run, summary, _Offer(self.affected[run], WHOLE_RUN, WHOLE_RUN, since, None))
        while offers := self._offers:
            self._offers = {}
            ranges = [(name, min(each.since for each in some), LAST_ORDINAL) for name, some in offers.items()]
            for chunk in chunks(sorted(set(graph.readers(ranges)))):
                graph.fetch_runs(run for _, run in chunk)
                for name, run in chunk:
                    if (summary := graph.run(run)) and self._index.sees(summary):
                        for part, inlet in summary.inlets_on(name):
                            for offer in offers[name]:
                                self._pass(offer, run, summary, part, inlet)

    def _offer(self, run: bytes, summary: Summary, offer: _Offer) -> None:
        self._offers.setdefault(DIRECT + run, []).append(offer)
        for outlet in summary.outlets_of(offer.part):
            departed = departure(outlet, offer.since)
            if departed is None or outlet.channel[:1] in (APPENDS, TURNS):
                continue
            if self._mark and summary.stops(self._mark, outlet.cutoff, offer.part):
                continue
            alike = outlet.channel, outlet.repo, outlet.identity, outlet.is_carried, offer.part == WHOLE_RUN
            count, earliest = self._alike.get(alike, (0, LAST_ORDINAL))
            if count < _FEW_OUTLETS or departed < earliest:
                self._alike[alike] = count + 1, min(departed, earliest)
                self._offers.setdefault(outlet.channel, []).append(
                    offer._replace(since=departed, outlet=outlet)
                )

    def _pass(self, offer: _Offer, run: bytes, summary: Summary, part: int, inlet: Inlet) -> None:
        outlet, is_kept = offer.outlet or inlet.outlet, offer.part != WHOLE_RUN
        if outlet is None or not inlet.takes(outlet, offer.part) or (is_kept and outlet.write != offer.part):
            return
        if self._mark and self._is_stopped(self._mark, inlet, offer.part):
            return
        departed = offer.since if offer.outlet else departure(outlet, offer.since)
        if departed is None or (time := arrival(inlet, departed)) is None:
            return
        origin, write = offer.origin, offer.write if is_kept else outlet.write
        if part == WHOLE_RUN:
            known = self._reach(run, summary, time)
            if known and known is not origin and len(known.feeds) < MAX_LINKS:
                via = "kept" if is_kept and inlet.via != "resource" else inlet.via
                known.feeds.append(Feed(origin.key, write, known.key, via))
        # Each append is followed once, from the nearest affected run, which keeps the work linear.
        elif time < self._appends.get((run, part), LAST_ORDINAL):
            if (run, part) not in self._appends:
                self._note_append(origin, write, summary, part)
            self._appends[run, part] = time
            self._offer(run, summary, _Offer(origin, write, part, time, None))

    def _is_stopped(self, mark: str, inlet: Inlet, part: int) -> bool:
        named = self._graph.feeding(inlet) if inlet.outlet else ()
        return is_covered(mark, inlet.vouched_at) or any(
            source.stops(mark, outlet.cutoff, part) for _, source, outlet in named
        )

    def _note_append(self, origin: Affected, write: int, appender: Summary, part: int) -> None:
        if appender.key != origin.key:
            origin.kept_in.append((appender.key, part))
        if (origin.key, write) not in self._committed:
            own = self._index.summary(origin.key)
            self._committed[origin.key, write] = bool(own and any(self._commits_of(own, write)))
        if not self._committed[origin.key, write] and (commits := list(self._commits_of(appender, part))):
            origin.commits_keeping += commits
            self._committed[origin.key, write] = True

    def _commits_of(self, summary: Summary, write: int) -> Iterator[str]:
        for own in summary.outlets_of(write):
            later = self._graph.outlets(own.channel, own.began) if own.channel[:1] == CONTENT else ()
            for _, other, outlet in later:
                is_here = outlet.repo == own.repo or not outlet.repo or not own.repo
                if outlet.is_carried and is_here and self._index.sees(other):
                    yield from filter(None, [other.commit_of(outlet.write)])

    def _reach(self, run: bytes, summary: Summary, time: int) -> Affected | None:
        known = self.affected.get(run)
        if self._max_depth is not None and self._depth > self._max_depth:
            self.goes_deeper |= known is None
            return None
        if known is None:
            self._graph.budget.hold(_BYTES_A_RUN)
            known = self.affected[run] = Affected(summary.key, summary.user, self._depth)
        if time < known.since:
            known.since, self._next[run] = time, None
        return known
