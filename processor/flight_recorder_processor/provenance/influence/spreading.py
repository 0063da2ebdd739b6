"""Brings every mark up to date after some summaries were replaced.

A mark is held from the earliest time at which any path brings it. Late records can also take a path away, as
when an outcome shows that an announced write never happened. What may have rested on such a path is first
cleared, since runs in a cycle would otherwise keep each other marked, and then worked out again.
"""

from collections.abc import Iterable, Iterator, Mapping

from flight_recorder_processor.provenance.influence.graph import InfluenceGraph
from flight_recorder_processor.provenance.influence.summaries import (
    AMONG_OWN,
    APPENDS,
    DIRECT,
    SUSPECT,
    TURNS,
    WHOLE_RUN,
    Front,
    Inlet,
    Marks,
    Outlet,
    Summary,
    arrival,
    is_covered,
)
from flight_recorder_processor.records.index_terms import LAST_ORDINAL

# Only DIRECT inlets take from their outlets.
_WITHOUT_FRONTS = (APPENDS, TURNS)


def spread(graph: InfluenceGraph, replaced: Mapping[bytes, Summary | None]) -> None:
    """`replaced` has what the graph held before, for each run whose new summary has no marks yet."""
    clearing = _Clearing(graph, replaced)
    unsettled = {*replaced, *clearing.cleared}
    for name in clearing.stale_channels:
        graph.touch_channel(name).fronts = []
        for run, summary, outlet in graph.outlets(name):
            if run not in unsettled:
                _offer(graph, summary, outlet)
    _settle(graph, unsettled)


class _Clearing:
    def __init__(self, graph: InfluenceGraph, replaced: Mapping[bytes, Summary | None]) -> None:
        self._graph = graph
        self.cleared: set[bytes] = set()
        self.stale_channels: set[bytes] = set()
        self._cleared_from: dict[bytes, int] = {}
        self._withdrawn: list[tuple[bytes, int]] = []
        """Each a channel, and the time from which its inlets may have lost something."""
        for run, old in replaced.items():
            if old:
                self._carry_over(run, old, graph.run(run))
        while self._withdrawn:
            self._clear_readers(*self._withdrawn.pop())

    def _carry_over(self, run: bytes, old: Summary, new: Summary | None) -> None:
        """A run that has only gone on keeps its marks."""
        remaining = set(new.outlets) if new else set()
        for number, part in old.parts.items():
            successor = new.parts.get(number) if new else None
            if (
                new
                and successor
                and set(part.inlets) <= set(successor.inlets)
                and new.review == old.review
                and all(
                    new.own_marks(number).get(mark, LAST_ORDINAL) <= time
                    for mark, time in old.own_marks(number).items()
                )
            ):
                successor.marks = part.marks
                self._withdraw(
                    old, number, (each for each in old.outlets_of(number) if each not in remaining)
                )
            elif part.marks:
                self._withdraw(old, number, old.outlets_of(number))
                self._withdrawn.append((DIRECT + run, 0))

    def _withdraw(self, summary: Summary, part: int, outlets: Iterable[Outlet]) -> None:
        for outlet in outlets:
            if outlet.channel[:1] in _WITHOUT_FRONTS:
                continue
            front = _front(self._graph, summary, outlet, part)
            departures = summary.departures(outlet, part).items()
            if front and any(front.marks.get(mark) == time for mark, time in departures):
                self.stale_channels.add(outlet.channel)
                self._withdrawn.append((outlet.channel, outlet.began))

    def _clear_readers(self, name: bytes, since: int) -> None:
        done = self._cleared_from.get(name, LAST_ORDINAL)
        if since >= done:
            return
        self._cleared_from[name] = since
        readers = {run for _, run in self._graph.readers([(name, since, done)])}
        self._graph.fetch_runs(readers)
        for run in readers:
            if not (summary := self._graph.run(run)):
                continue
            for number, inlet in summary.inlets_on(name):
                if inlet.until >= since and summary.parts[number].marks:
                    self._withdraw(summary, number, summary.outlets_of(number))
                    self._withdrawn.append((DIRECT + run, 0))
                    self._graph.touch(run)
                    summary.parts[number].marks = {}
                    self.cleared.add(run)


def _settle(graph: InfluenceGraph, runs: set[bytes]) -> None:
    """In order of time, so that most runs are looked at once."""
    is_new = True
    while runs:
        graph.fetch_runs(runs)
        gained: dict[bytes, int] = {}
        summaries = [(run, summary) for run in runs if (summary := graph.run(run))]
        for run, summary in sorted(summaries, key=lambda item: item[1].started):
            for name, since in _gains(graph, run, summary, is_new=is_new):
                gained[name] = min(since, gained.get(name, since))
        runs = {run for _, run in graph.readers([(*item, LAST_ORDINAL) for item in gained.items()])}
        is_new = False


def _gains(
    graph: InfluenceGraph, run: bytes, summary: Summary, *, is_new: bool
) -> Iterator[tuple[bytes, int]]:
    """Works out the run's marks. Yields each channel that now has more to give, and from when."""
    for number, part in summary.parts.items():
        marks = _marks_of(graph, summary, number)
        has_gained = marks != part.marks
        if has_gained:
            graph.touch(run)
            part.marks = marks
            yield DIRECT + run, 0
        if has_gained or is_new:
            for outlet in summary.outlets_of(number):
                if _offer(graph, summary, outlet):
                    yield outlet.channel, outlet.began


def _marks_of(graph: InfluenceGraph, summary: Summary, number: int) -> Marks:
    part = summary.parts[number]
    marks = dict(part.marks)
    own = summary.own_marks(number).items()
    _lower(marks, own)
    _lower(marks, ((AMONG_OWN + mark, time) for mark, time in own if not mark.startswith(SUSPECT)))
    for inlet in part.inlets:
        for owner, departures in _on_offer(graph, inlet):
            _lower(
                marks,
                (
                    (mark, time)
                    for mark, departed in departures.items()
                    if (owner == summary.owner or not mark.startswith(AMONG_OWN))
                    and not (inlet.vouched_at and is_covered(mark, inlet.vouched_at))
                    and (time := arrival(inlet, departed)) is not None
                ),
            )
    return dict(sorted(marks.items()))


def _on_offer(graph: InfluenceGraph, inlet: Inlet) -> Iterator[tuple[str, Marks]]:
    if inlet.outlet is not None:
        for _, source, outlet in graph.feeding(inlet):
            yield from (
                (source.owner, source.departures(outlet, part)) for part in source.parts_behind(outlet)
            )
    elif channel := graph.channel(inlet.channel):
        for front in channel.fronts:
            if inlet.fits(front.repo, front.identity, is_carried=front.is_carried, is_kept=front.is_kept):
                yield front.owner, front.marks


def _offer(graph: InfluenceGraph, summary: Summary, outlet: Outlet) -> bool:
    """Returns whether the channel gained by it."""
    has_gained = False
    for part in () if outlet.channel[:1] in _WITHOUT_FRONTS else summary.parts_behind(outlet):
        if departures := summary.departures(outlet, part):
            front = _front(graph, summary, outlet, part)
            if front is None:
                front = Front(*_kind(summary, outlet, part), {})
                graph.touch_channel(outlet.channel).fronts.append(front)
            if _lower(front.marks, departures.items()):
                graph.touch_channel(outlet.channel)
                has_gained = True
    return has_gained


def _front(graph: InfluenceGraph, summary: Summary, outlet: Outlet, part: int) -> Front | None:
    kind, channel = _kind(summary, outlet, part), graph.channel(outlet.channel)
    for front in channel.fronts if channel else ():
        if (front.owner, front.repo, front.identity, front.is_carried, front.is_kept) == kind:
            return front
    return None


def _kind(summary: Summary, outlet: Outlet, part: int) -> tuple[str, int, int, bool, bool]:
    return summary.owner, outlet.repo, outlet.identity, outlet.is_carried, part != WHOLE_RUN


def _lower(marks: Marks, times: Iterable[tuple[str, int]]) -> bool:
    has_changed = False
    for mark, time in times:
        if time < marks.get(mark, LAST_ORDINAL):
            marks[mark], has_changed = time, True
    return has_changed
