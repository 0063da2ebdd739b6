"""Influence followed upstream through the run index, to any depth. `linking` defines the edges."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, cast

from msgspec import Struct

from flight_recorder_processor.provenance.answers import Via
from flight_recorder_processor.provenance.influence.index import RunIndex
from flight_recorder_processor.provenance.influence.links import MAX_LINKS, Feed
from flight_recorder_processor.provenance.influence.summaries import (
    DIRECT,
    WHOLE_RUN,
    Inlet,
    Outlet,
    SourceRead,
    Summary,
    run_id,
)
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.records.index_terms import LAST_ORDINAL
from flight_recorder_processor.store.tables.database import chunks

# A channel with more outlets than this is gone through once, for whoever comes to it first.
_FEW_OUTLETS = 8
_STEPS_AT_EACH_END = 10
_BYTES_A_RUN, _BYTES_AN_OUTLET, _BYTES_AN_INLET = 1000, 500, 250

_Found = tuple[bytes, Outlet, bool]
"""A run, its outlet, and whether that is an append."""


# Not `gc=False`: freeing a long chain of those overflows the C stack.
class Path(Struct):
    """A run as of a cut-off, and the way from it to a run at which the walk began."""

    run: bytes
    key: RunKey
    cutoff: int
    depth: int
    onward: "Path | None"
    far_end: "Path | None" = None
    """The last steps of a longer way."""

    def __post_init__(self) -> None:
        if self.onward:
            self.far_end = self.onward if self.depth == _STEPS_AT_EACH_END else self.onward.far_end

    def names(self) -> Iterator[str]:
        step: Path | None = self
        while step:
            yield step.key.name
            step = step.onward

    def names_at_ends(self) -> list[str]:
        if self.far_end is None or self.depth < 2 * _STEPS_AT_EACH_END:
            return list(self.names())
        return [*islice(self.names(), _STEPS_AT_EACH_END), *self.far_end.names()]


class KeptStart(NamedTuple):
    """An append whose earlier text belongs to the change, back to the versions that are these channels."""

    run: RunKey
    write: int
    stop_at: frozenset[bytes]


class Reached(Struct, gc=False):
    key: RunKey
    depth: int
    has_gaps: bool
    cutoff: int = 0
    feeds: list[Feed] = []


class _Horizon(Struct, gc=False):
    last_input: int
    """Nothing reaches the run after this time."""
    end: int
    """Nor does it do anything after this one."""


class UpstreamWalk:
    """Breadth first. A run is followed again only when more of it is found to matter, so cycles end."""

    def __init__(
        self, index: RunIndex, starts: Iterable[tuple[RunKey, int]], kept: Iterable[KeptStart] = ()
    ) -> None:
        self._index, self._graph = index, index.graph
        self.reached: dict[bytes, Reached] = {}
        """Nearest first."""
        self.sources: dict[tuple[str, str], tuple[SourceRead, Path]] = {}
        """Each with a shortest path."""
        self._next: list[tuple[Inlet, Path]] = []
        self._appends: dict[tuple[bytes, int], int] = {}
        self._sparse: dict[bytes, list[_Found]] = {}
        """By channel, latest first. With these, a run's later readers seldom need its summary again."""
        self._crowded: dict[Hashable, tuple[int, list[_Found]]] = {}
        self._horizons: dict[bytes, _Horizon] = {}
        for key, cutoff in starts:
            if index.summary(key):
                self._reach(run_id(key), cutoff, None)
        for start in kept:
            summary = index.summary(start.run)
            for inlet in (
                summary.parts[start.write].inlets if summary and start.write in summary.parts else ()
            ):
                self._take(inlet, inlet.until + 1, None, start.stop_at)
        # What a reader took in is not bounded by the versions at which the change itself began.
        self._appends, self._crowded = {}, {}
        while level := list(chunks(self._next))[::-1]:
            self._next = []
            while level:
                self._follow(level.pop())

    def _follow(self, steps: Sequence[tuple[Inlet, Path]]) -> None:
        self._graph.fetch_feeding([inlet for inlet, _ in steps if not self._has_outlets_of(inlet)])
        for inlet, path in steps:
            self._take(inlet, min(inlet.until + 1, path.cutoff), path)
        self._graph.budget.hold(-_BYTES_AN_INLET * len(steps))

    def _take(
        self, first: Inlet, limit: int, reader: Path | None, stop_at: frozenset[bytes] = frozenset()
    ) -> None:
        """Follows one inlet, and the appends behind it. What went out before `limit` counts."""
        pending: list[tuple[Inlet, int, Via]] = [(first, limit, first.via)]
        for inlet, limit, via in pending:
            if inlet.channel in stop_at:
                continue
            for run, outlet, is_append in self._outlets(inlet, limit):
                if outlet.began >= limit or not inlet.takes(outlet, WHOLE_RUN):
                    continue
                cutoff, known = min(outlet.cutoff, limit), self.reached.get(run)
                if known is None or cutoff > known.cutoff:
                    known = self._reach(run, cutoff, reader)
                if reader and reader.run != run and len(known.feeds) < MAX_LINKS:
                    known.feeds.append(Feed(known.key, outlet.write, reader.key, via))
                part = outlet.write
                if is_append and cutoff > self._appends.get((run, part), 0) and inlet.takes(outlet, part):
                    self._appends[run, part] = cutoff
                    pending += (
                        (each, min(each.until + 1, cutoff), "resource" if via == "resource" else "kept")
                        for each in self._summary(run).parts[part].inlets
                        if each.time < cutoff
                    )

    def _has_outlets_of(self, inlet: Inlet) -> bool:
        if inlet.outlet is None:
            return inlet.channel in self._sparse
        return inlet.outlet.write == WHOLE_RUN and inlet.channel[len(DIRECT) :] in self.reached

    def _outlets(self, inlet: Inlet, limit: int) -> Iterable[_Found]:
        if (found := self._sparse.get(inlet.channel)) is not None:
            return found
        graph = self._graph
        if inlet.outlet and self._has_outlets_of(inlet):
            return [(inlet.channel[len(DIRECT) :], inlet.outlet, False)]
        if inlet.outlet:
            return self._visible(graph.feeding(inlet))
        if (channel := graph.channel(inlet.channel)) is None:
            return ()
        if channel.count > _FEW_OUTLETS:
            return self._crowded_outlets(inlet, limit)
        found = self._sparse[inlet.channel] = [*self._visible(graph.outlets(inlet.channel, descending=True))]
        graph.budget.hold(_BYTES_AN_OUTLET * len(found))
        return found

    def _crowded_outlets(self, inlet: Inlet, limit: int) -> Iterator[_Found]:
        alike = inlet.channel, inlet.repo, inlet.identity, inlet.moves, inlet.via
        done, unfinished = self._crowded.get(alike, (0, []))
        if limit <= done:
            return
        later: list[_Found] = []
        self._crowded[alike] = limit, later
        new = self._visible(self._graph.outlets(inlet.channel, done, limit - 1, descending=True))
        for found in chain(new, unfinished):
            if found[1].cutoff > limit:
                later.append(found)
            yield found

    def _visible(self, outlets: Iterable[tuple[bytes, Summary, Outlet]]) -> Iterator[_Found]:
        for run, summary, outlet in outlets:
            if self._index.sees(summary):
                yield run, outlet, len(summary.parts_behind(outlet)) > 1

    def _summary(self, run: bytes) -> Summary:
        """Of a run that is known to have one."""
        return cast(Summary, self._graph.run(run))

    def _reach(self, run: bytes, cutoff: int, reader: Path | None) -> Reached:
        depth = reader.depth + 1 if reader else 0
        known = self.reached.get(run)
        if known is None:
            self._graph.budget.hold(_BYTES_A_RUN)
            summary = self._summary(run)
            known = self.reached[run] = Reached(summary.key, depth, "incomplete" in summary.flags)
        if cutoff > (before := known.cutoff):
            horizon = self._horizon(run)
            # Or every later reader of a turn would have its whole conversation followed again.
            known.cutoff = LAST_ORDINAL if cutoff > horizon.end else cutoff
            if before <= horizon.last_input:
                self._add_inputs(Path(run, known.key, known.cutoff, depth, reader), before)
        return known

    def _add_inputs(self, path: Path, since: int) -> None:
        summary = self._summary(path.run)
        steps = [
            (inlet, path)
            for inlet in summary.parts[WHOLE_RUN].inlets
            if inlet.time < path.cutoff and (inlet.time >= since or inlet.until >= since)
        ]
        self._graph.budget.hold(_BYTES_AN_INLET * len(steps))
        self._next += steps
        for read in summary.sources:
            if read.time < path.cutoff:
                other = self.sources.get((read.path, read.repo))
                if other is None or _standing(read) > _standing(other[0]):
                    self.sources[read.path, read.repo] = read, path

    def _horizon(self, first: bytes) -> _Horizon:
        if first in self._horizons:
            return self._horizons[first]
        pending = [first]
        while pending:
            summary = self._graph.run(pending[-1])
            inlets = summary.parts[WHOLE_RUN].inlets if summary else []
            turns = [inlet.channel[len(DIRECT) :] for inlet in inlets if inlet.via == "conversation"]
            if summary and (unknown := [turn for turn in turns if turn not in self._horizons]):
                self._graph.fetch_earlier_turns(unknown[-1], summary)
                self._graph.budget.hold(len(unknown))
                pending += unknown
                continue
            times = [max(each.time, 0 if each.via == "conversation" else each.until) for each in inlets]
            times += (self._horizons[turn].end for turn in turns)
            times += (read.time for read in (summary.sources if summary else ()))
            last_input = max(times, default=0)
            self._horizons[pending.pop()] = _Horizon(
                last_input, max(last_input, summary.cutoff if summary else 0)
            )
        return self._horizons[first]


def _standing(read: SourceRead) -> tuple[int, bool]:
    return len(read.suspects), read.external
