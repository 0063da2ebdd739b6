"""Influence followed downstream through the run index. `linking` defines the edges."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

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

_FEW_OUTLETS, _FEW_INLETS = 4, 8
_BYTES_A_RUN = 1500


class Affected(Struct, gc=False):
    key: RunKey
    user: str
    depth: int
    since: int = LAST_ORDINAL
    """A change is affected if its cut-off is later than this."""
    followed_since: int = LAST_ORDINAL


class _Offer(Struct, gc=False):
    """One part of a run holds the influence, and puts it out on a channel."""

    origin: Affected
    """The affected run: this one, or the one whose text an append of this one kept."""
    write: int
    """In that second case, the origin's write."""
    part: int
    since: int
    outlet: Outlet | None = None
    """None for the run's DIRECT channel."""
    round: int = 0


class DownstreamWalk:
    """Breadth first. A run is followed again only when influence reached it earlier, so cycles end."""

    def __init__(
        self,
        index: RunIndex,
        readers: dict[RunKey, int],
        max_depth: int | None,
        mark: str | None = None,
        listener: Callable[[Summary, int, int], None] = lambda *_: None,
    ) -> None:
        """With a `mark`, it stops at the reviews that cover that mark.

        `listener` hears of each run, since when it is affected, and since when it was thought to be.
        """
        self._mark, self._listener = mark, listener
        self._index, self._graph, self._max_depth = index, index.graph, max_depth
        self.affected: dict[bytes, Affected] = {}
        self.kept_in: dict[RunKey, list[tuple[RunKey, int]]] = defaultdict(list)
        """Other runs' appends that kept a run's text, each by its position among their writes."""
        self.commits_keeping: dict[RunKey, list[str]] = defaultdict(list)
        """Where a run's text was first committed as part of a later version."""
        self.goes_deeper = False
        self._next: dict[bytes, None] = {}
        self._offers: dict[bytes, list[_Offer]] = {}
        self._met: dict[bytes, list[_Offer]] = {}
        """The offers of earlier rounds, on the channels that had readers."""
        self._open: dict[bytes, tuple[bytes, ...]] = {}
        """The only channels by which a run could be reached earlier than it has been, if they are few."""
        self._offered: set[bytes] = set()
        self._alike: dict[Hashable, tuple[int, int]] = {}
        self._appends: dict[tuple[bytes, int], int] = {}
        self._committed: dict[tuple[RunKey, int], bool] = {}
        self._depth = self._round = 0
        for chunk in chunks(list(readers)):
            self._graph.fetch_runs(map(run_id, chunk))
            for key in chunk:
                if summary := index.summary(key):
                    self._reach(run := run_id(key), summary, min(readers[key], LAST_ORDINAL - 1))
                    self._note_open_channels(run, summary)
        while self._next:
            # As they are now: what this level finds belongs to the next.
            level = sorted((self.affected[run].since, run) for run in self._next)
            self._next, self._depth = {}, self._depth + 1
            for steps in chunks(level):
                self._follow(steps)

    def feeds(self, known: Affected) -> list[Feed]:
        """The first that reached it. Only a page of runs shows them, so they are not noted on the way."""
        summary = self._index.summary(known.key)
        met = [
            (offer, inlet)
            for inlet in (summary.parts[WHOLE_RUN].inlets if summary else ())
            for offer in self._met.get(inlet.channel, ())
            if offer.origin is not known and self._arrival(offer, inlet) is not None
        ]
        feeds = (
            Feed(
                offer.origin.key,
                _write_behind(offer, inlet),
                known.key,
                "kept" if offer.part != WHOLE_RUN and inlet.via != "resource" else inlet.via,
            )
            for offer, inlet in sorted(met, key=lambda each: (each[0].round, each[1].channel))
        )
        return list(dict.fromkeys(feeds))[:MAX_LINKS]

    @property
    def _is_too_deep(self) -> bool:
        return self._max_depth is not None and self._depth > self._max_depth

    def _follow(self, steps: Sequence[tuple[int, bytes]]) -> None:
        graph = self._graph
        graph.fetch_runs(run for _, run in steps)
        for since, run in steps:
            known = self.affected[run]
            if summary := graph.run(run):
                self._offer(run, summary, _Offer(known, WHOLE_RUN, WHOLE_RUN, since), known.followed_since)
                self._listener(summary, since, known.followed_since)
            known.followed_since = since
        while offers := self._offers:
            self._offers, self._round = {}, self._round + 1
            ranges = [(name, min(each.since for each in some), LAST_ORDINAL) for name, some in offers.items()]
            readers = set(graph.readers(ranges))
            for name in () if self._is_too_deep else {name for name, _ in readers}:
                self._met.setdefault(name, []).extend(offers[name])
            unsettled = [(name, run) for name, run in readers if name in self._open.get(run, (name,))]
            for chunk in chunks(sorted(unsettled)):
                graph.fetch_runs(run for _, run in chunk)
                for name, run in chunk:
                    if (summary := graph.run(run)) and self._index.sees(summary):
                        for part, inlet in summary.inlets_on(name):
                            for offer in offers[name]:
                                self._pass(offer, run, summary, part, inlet)
                        self._note_open_channels(run, summary)

    def _offer(self, run: bytes, summary: Summary, offer: _Offer, offered_since: int = LAST_ORDINAL) -> None:
        """Leaves out the outlets that began only after the run's last offer."""
        offer.round = self._round
        self._offers.setdefault(DIRECT + run, []).append(offer)
        for outlet in summary.outlets_of(offer.part):
            departed = departure(outlet, offer.since)
            if departed is None or outlet.channel[:1] in (APPENDS, TURNS):
                continue
            if departed == departure(outlet, offered_since):
                continue
            if self._mark and summary.stops(self._mark, outlet.cutoff, offer.part):
                continue
            if self._is_worth_following(outlet, offer.part, departed):
                self._offers.setdefault(outlet.channel, []).append(
                    replace(offer, since=departed, outlet=outlet)
                )

    def _is_worth_following(self, outlet: Outlet, part: int, departed: int) -> bool:
        """Of the alike outlets of a channel, only a few are, and those that are earlier than them all."""
        # Most channels have only one, and are not worth an entry.
        if outlet.channel not in self._offered:
            self._offered.add(outlet.channel)
            return True
        alike = outlet.channel, outlet.repo, outlet.identity, outlet.is_carried, part == WHOLE_RUN
        count, earliest = self._alike.get(alike, (0, LAST_ORDINAL))
        self._alike[alike] = count + 1, min(departed, earliest)
        return count < _FEW_OUTLETS or departed < earliest

    def _arrival(self, offer: _Offer, inlet: Inlet) -> int | None:
        outlet, is_kept = offer.outlet or inlet.outlet, offer.part != WHOLE_RUN
        if outlet is None or not inlet.takes(outlet, offer.part) or (is_kept and outlet.write != offer.part):
            return None
        if self._mark and self._is_stopped(self._mark, inlet, offer.part):
            return None
        departed = offer.since if offer.outlet else departure(outlet, offer.since)
        return None if departed is None else arrival(inlet, departed)

    def _pass(self, offer: _Offer, run: bytes, summary: Summary, part: int, inlet: Inlet) -> None:
        if (time := self._arrival(offer, inlet)) is None:
            return
        if part == WHOLE_RUN:
            self._reach(run, summary, time)
        # Each append is followed once, from the nearest affected run, which keeps the work linear.
        elif time < self._appends.get((run, part), LAST_ORDINAL):
            write = _write_behind(offer, inlet)
            if (run, part) not in self._appends:
                self._note_append(offer.origin.key, write, summary, part)
            self._appends[run, part] = time
            self._offer(run, summary, _Offer(offer.origin, write, part, time))

    def _note_open_channels(self, run: bytes, summary: Summary) -> None:
        if (known := self.affected.get(run)) is None:
            return
        earlier = (
            inlet.channel
            for number, part in summary.parts.items()
            for since in [
                known.since if number == WHOLE_RUN else self._appends.get((run, number), LAST_ORDINAL)
            ]
            for inlet in part.inlets
            if inlet.time < since
        )
        if len(channels := tuple(islice(earlier, _FEW_INLETS + 1))) <= _FEW_INLETS:
            self._open[run] = channels

    def _is_stopped(self, mark: str, inlet: Inlet, part: int) -> bool:
        named = self._graph.feeding(inlet) if inlet.outlet else ()
        return is_covered(mark, inlet.vouched_at) or any(
            source.stops(mark, outlet.cutoff, part) for _, source, outlet in named
        )

    def _note_append(self, origin: RunKey, write: int, appender: Summary, part: int) -> None:
        if appender.key != origin:
            self.kept_in[origin].append((appender.key, part))
        if (origin, write) not in self._committed:
            own = self._index.summary(origin)
            self._committed[origin, write] = bool(own and any(self._commits_of(own, write)))
        if not self._committed[origin, write] and (commits := list(self._commits_of(appender, part))):
            self.commits_keeping[origin] += commits
            self._committed[origin, write] = True

    def _commits_of(self, summary: Summary, write: int) -> Iterator[str]:
        for own in summary.outlets_of(write):
            later = self._graph.outlets(own.channel, own.began) if own.channel[:1] == CONTENT else ()
            for _, other, outlet in later:
                is_here = outlet.repo == own.repo or not outlet.repo or not own.repo
                if outlet.is_carried and is_here and self._index.sees(other):
                    yield from filter(None, [other.commit_of(outlet.write)])

    def _reach(self, run: bytes, summary: Summary, time: int) -> None:
        known = self.affected.get(run)
        if self._is_too_deep:
            self.goes_deeper |= known is None
            return
        if known is None:
            self._graph.budget.hold(_BYTES_A_RUN)
            known = self.affected[run] = Affected(summary.key, summary.user, self._depth)
        if time < known.since:
            known.since, self._next[run] = time, None


def _write_behind(offer: _Offer, inlet: Inlet) -> int:
    """The origin's write that the inlet takes in."""
    outlet = offer.outlet or inlet.outlet
    return outlet.write if outlet and offer.part == WHOLE_RUN else offer.write
