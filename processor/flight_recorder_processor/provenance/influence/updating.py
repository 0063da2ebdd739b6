"""Summarises the runs that new records touch, and links again those that they affect."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from operator import attrgetter

from msgspec.structs import replace

from flight_recorder_processor.provenance.influence.graph import InfluenceGraph
from flight_recorder_processor.provenance.influence.linking import (
    LATEST,
    Linker,
    appends_around,
    nearest,
    outlets_of,
    parent_of,
)
from flight_recorder_processor.provenance.influence.server_links import SERVED, server_tag_in
from flight_recorder_processor.provenance.influence.spreading import spread
from flight_recorder_processor.provenance.influence.summaries import (
    APPENDS,
    CHILDREN,
    CONTENT,
    DIRECT,
    EXTERNAL,
    HASHED_NAME,
    TURNS,
    WHOLE_RUN,
    Act,
    GapKind,
    Inlet,
    Marks,
    Outlet,
    Part,
    SourceRead,
    Summary,
    run_id,
)
from flight_recorder_processor.provenance.influence.suspicion import (
    change_vouched_at,
    kept_suspects,
    review_of,
    suspect_reads,
)
from flight_recorder_processor.provenance.runs.calls import last_read_time
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.flags import last_act, recorded_flags
from flight_recorder_processor.provenance.runs.membership import RunKey, trace_run_name
from flight_recorder_processor.provenance.runs.responses import Responses
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.records.index_terms import LAST_ORDINAL, run_term, trace_term
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto.record_pb2 import KIND_LOG_START, Access
from flight_recorder_proto.vocabulary.gap_scopes import ANYTHING
from flight_recorder_proto.vocabulary.sensitivity import SENSITIVITY_NAMES

_BELONGING = attrgetter("record.kind", "record.owner", "record.run", "record.trace_id")
_TOOL_ANSWER = "tool://"
# A scope is part of a key, whose size PostgreSQL limits.
_LONGEST_SCOPE_BYTES = 600


def runs_touched_by(catalog: RunCatalog, records: Iterable[Stored]) -> set[RunKey]:
    keys, traces = set(), set()
    for kind, owner, run, trace_id in set(map(_BELONGING, records)):
        if kind < KIND_LOG_START:
            if run:
                keys.add(RunKey(owner, run))
            if trace_id:
                traces.add((owner, trace_id))
    names = [*(key.name for key in keys), *(trace_run_name(trace_id) for _, trace_id in traces)]
    catalog.snapshot.prefetch([*(trace_term(trace_id) for _, trace_id in traces), *map(run_term, names)])
    return keys.union(*(runs_sharing(catalog, *trace) for trace in traces))


def runs_sharing(catalog: RunCatalog, owner: str, trace_id: bytes) -> list[RunKey]:
    """Any record may move the spans that name no run from one run of their trace to another."""
    trace = catalog.trace(owner, trace_id)
    names = (*trace.claimed, trace_run_name(trace_id)) if trace.unclaimed else ()
    return [RunKey(owner, name) for name in names]


class Update:
    """`latest_taken` is no earlier than any read, append or commit of a run in the graph."""

    def __init__(self, graph: InfluenceGraph, catalog: RunCatalog, latest_taken: int) -> None:
        self._graph, self._catalog = graph, catalog
        self._linked_until = self.latest_taken = latest_taken
        self._replaced: dict[bytes, Summary | None] = {}
        self._runs: dict[bytes, RecordedRun] = {}

    def apply(self, keys: set[RunKey]) -> None:
        while keys := {key for key in keys if run_id(key) not in self._replaced}:
            keys = self._put_outlets(keys)
        graph = self._graph
        linkers = {run: Linker(each, self._catalog.responses) for run, each in self._runs.items()}
        graph.fetch_channels(name for linker in linkers.values() for name in linker.channels())
        for run, linker in linkers.items():
            if summary := graph.run(run):
                inlets: dict[int, list[Inlet]] = {part: [] for part in summary.kept} | linker.inlets(
                    graph, summary.outlets
                )
                graph.put(run, replace(summary, parts={part: Part(inlets[part]) for part in sorted(inlets)}))
        spread(graph, self._replaced)

    def _put_outlets(self, keys: set[RunKey]) -> set[RunKey]:
        """Returns the runs whose inlets this may change."""
        graph, responses = self._graph, self._catalog.responses
        runs = {run_id(key): self._catalog.run(key) for key in keys}
        new = {run: _summary_of(each, responses) if each.has_activity else None for run, each in runs.items()}
        graph.fetch_runs(runs)
        graph.fetch_channels(outlet.channel for each in new.values() if each for outlet in each.outlets)
        changed: list[tuple[bytes, Outlet, bool]] = []
        affected: set[bytes] = set()
        for run, summary in new.items():
            old = graph.run(run)
            if old or summary:
                before, after = (set(each.outlets) if each else set() for each in (old, summary))
                affected.update(
                    each for outlet in after - before for each in self._readers(runs[run], outlet)
                )
                changed += ((run, outlet, outlet in after) for outlet in before ^ after)
        for run, summary in new.items():
            self._replaced[run] = graph.run(run)
            if summary or graph.run(run):
                graph.put(run, summary)
            if summary:
                self._runs[run] = runs[run]
                self.latest_taken = max(self.latest_taken, runs[run].latest_time)
        affected.update(each for change in changed for each in self._neighbours(*change))
        graph.fetch_runs(affected)
        return {summary.key for run in affected if (summary := graph.run(run))}

    def _readers(self, run: RecordedRun, outlet: Outlet) -> Iterator[bytes]:
        """Those who may take from a new outlet, and have no inlet on its channel to be found by."""
        kind, began = outlet.channel[:1], outlet.began
        if kind == CHILDREN and (parent := parent_of(run)):
            yield run_id(parent)
        # Records mostly come in order, and then nobody has read yet what they tell of.
        if kind in (APPENDS, CHILDREN, TURNS) or began > self._linked_until:
            return
        snapshot, channel = self._catalog.snapshot, self._graph.channel(outlet.channel)
        if kind == CONTENT:
            if channel and channel.earliest <= began:
                return
            digest = outlet.channel[1:]
            scans = [
                snapshot.terms(prefix(digest))
                for prefix in (
                    index_terms.read_hash_term,
                    index_terms.kept_prefix,
                    index_terms.write_hash_prefix,
                )
            ]
        elif kind == SERVED:
            scans = [snapshot.terms(*index_terms.server_reads_since(server_tag_in(outlet.channel), began))]
        else:
            path = run.writes[outlet.write].access.path
            prefixes = [index_terms.UNHASHED_READ] if kind == HASHED_NAME else index_terms.READ_PREFIXES
            scans = [snapshot.terms(*index_terms.reads_since(prefix, path, began)) for prefix in prefixes]
        for scan in scans:
            for _, refs in scan:
                for stored in snapshot.load(refs):
                    if _may_take_in(stored, began) and (key := self._catalog.key_of(stored)):
                        yield run_id(key)

    def _neighbours(self, run: bytes, outlet: Outlet, is_added: bool) -> Iterator[bytes]:
        """Those in the graph whose inlets depend on an outlet that has come or gone."""
        graph, name = self._graph, outlet.channel
        if name[:1] == TURNS:
            yield from nearest(graph.outlets(name, outlet.began + 1))
        elif name[:1] == APPENDS:
            later = appends_around(graph, outlet)
            yield from (other for other, _, theirs in later if theirs.began < outlet.cutoff)
        elif not is_added or (name[:1] == CONTENT and outlet.began <= self._linked_until):
            names = [name] if is_added else [name, DIRECT + run]
            yield from (
                other for _, other in graph.readers([(each, outlet.began, LAST_ORDINAL) for each in names])
            )


def _may_take_in(stored: Stored, began: int) -> bool:
    return bool(index_terms.written_by(stored.record)) or last_read_time(stored.record) >= began


def _summary_of(run: RecordedRun, responses: Responses) -> Summary:
    """With no inlets, and no marks but its own."""
    claims, sources = run.claims, _sources(run, responses)
    return Summary(
        owner=run.key.owner,
        name=run.key.name,
        started=run.started,
        cutoff=run.cutoff,
        first_arrival=next(
            each.record.time_unix_nano for each in run.records if each.record.kind < KIND_LOG_START
        ),
        traces=run.trace_ids,
        principal=claims.principal or claims.agent or claims.service,
        user=claims.on_behalf_of,
        searchable=[claims.agent, claims.purpose],
        flags=sorted(recorded_flags(run, run.cutoff)),
        gaps=_gaps(run),
        own=_own_marks(run, sources),
        sources=sources,
        acts=[
            Act(
                change.cutoff,
                change.commit,
                [_file_number(written.access) for written in change.writes],
                change_vouched_at(change, responses),
            )
            for change in run.changes
        ],
        last_act=last_act(run, run.cutoff),
        outlets=outlets_of(run),
        parts={WHOLE_RUN: Part()},
        kept=kept_suspects(run, responses),
        review=review_of(run, responses),
    )


def _gaps(run: RecordedRun) -> list[tuple[GapKind, int]]:
    first: dict[GapKind, int] = {}
    for gap in run.gaps:
        fits = len((gap.scope.within + gap.scope.folder).encode()) <= _LONGEST_SCOPE_BYTES
        first.setdefault(GapKind(*(gap.scope if fits else ANYTHING), gap.hides_writes, run.ended), gap.time)
    return sorted(first.items())


def _own_marks(run: RecordedRun, sources: list[SourceRead]) -> Marks:
    marks = {mark: read.time for read in reversed(sources) for mark in read.suspects}
    for (external, level), time in run.taint_times.items():
        for mark in filter(None, (EXTERNAL if external else None, SENSITIVITY_NAMES.get(level))):
            marks[mark] = min(time, marks.get(mark, LATEST))
    return dict(sorted(marks.items()))


def _sources(run: RecordedRun, responses: Responses) -> list[SourceRead]:
    first: dict[tuple[str, str, bool], int] = {}
    for time, access, _ in run.reads:
        if access.external or (access.path.startswith(_TOOL_ANSWER) and not access.sensitivity):
            first.setdefault((access.path, access.repo, access.external), min(time, LATEST))
    suspect: dict[object, SourceRead] = {}
    for read in suspect_reads(run, responses):
        suspect.setdefault((read.path, read.repo, read.suspects), read)
    return [*(SourceRead(time, *source) for source, time in first.items()), *suspect.values()]


def _file_number(access: Access) -> int:
    return int.from_bytes(blake2b(f"{access.repo}\0{access.path}".encode(), digest_size=6).digest())
