"""What could have influenced a change: the runs behind it, and everything upstream of them."""

from collections import defaultdict
from collections.abc import Iterator

from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance.answers import (
    ExplainedRun,
    Explanation,
    Gap,
    Graph,
    Unknown,
    UpstreamRun,
)
from flight_recorder_processor.provenance.influence.hiding_gaps import (
    Hideable,
    gap_of,
    hiding_runs,
    pruned_days,
)
from flight_recorder_processor.provenance.influence.index import RunIndex, open_index
from flight_recorder_processor.provenance.influence.linking import content_channel
from flight_recorder_processor.provenance.influence.links import links_of
from flight_recorder_processor.provenance.influence.summaries import run_id
from flight_recorder_processor.provenance.influence.taint import own_taint, taint_and_flags
from flight_recorder_processor.provenance.influence.unhashed_edits import MAX_RUNS, earlier_writers
from flight_recorder_processor.provenance.influence.upstream import KeptStart, Reached, UpstreamWalk
from flight_recorder_processor.provenance.queries.graph import explanation_graph
from flight_recorder_processor.provenance.queries.sources import sources_behind
from flight_recorder_processor.provenance.questions import ExplainQuestion
from flight_recorder_processor.provenance.runs.authority import denials_before, gates_before, lease_status
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.describe import actor_fields, describe_actions, describe_writes
from flight_recorder_processor.provenance.runs.gap_scopes import Sought
from flight_recorder_processor.provenance.runs.manifests import manifest_of
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.provenance.targets.find_origins import STRENGTH, OriginSearch, find_origins
from flight_recorder_processor.provenance.targets.lines.origins import LineOrigins
from flight_recorder_processor.provenance.targets.origins import Origin
from flight_recorder_processor.store.snapshot import Snapshot

_NOT_RECORDED = Gap("not_recorded", "only a commit message names this run", "")
# The runs that read the first so many sources are listed before other upstream runs.
_SOURCES_IN_VIEW = 10
_WEB = ("http://", "https://")
_NO_OUTCOME = "the call may not have acted, or may have read more first"


def explain(snapshot: Snapshot, question: ExplainQuestion, digest_key: DigestKey | None) -> Explanation:
    """Reads no file and starts no program. `runs` is empty if nothing was found.

    Raises BadInput, and NotFound for a `seq:N` that the caller cannot see.
    """
    with open_index(snapshot) as index:
        return _explain(index, question, digest_key)


def _explain(index: RunIndex, question: ExplainQuestion, digest_key: DigestKey | None) -> Explanation:
    catalog = index.catalog
    answer = Explanation(
        scoped_to=catalog.scoped_to,
        target=question.target,
        runs=[],
        upstream=[],
        complete=True,
        unknown=[],
        graph=Graph(),
    )
    search = OriginSearch(answer, question.limit, LineOrigins(catalog, digest_key))
    find_origins(catalog, question, search)
    walk = UpstreamWalk(index, _add_runs(index, search), _unlisted_writers(search))
    answer.sources = sources_behind(index, walk)
    listed = _add_upstream(catalog, answer, walk, question.limit)
    if search.unexplained_until is not None:
        hidden = Hideable(search.unexplained or [Sought()], is_write=True, until=search.unexplained_until)
        hiding = hiding_runs(index, hidden, {run_id(RunKey(each.owner, each.run)) for each in answer.unknown})
        answer.unknown += hiding.unknown
        answer.cut += ["unknown"] * hiding.is_cut
        answer.notes += [f"Not counted as gaps: {hiding.elsewhere}."] * bool(hiding.elsewhere)
    elif catalog.pruned_until and _may_rest_on_others(listed, search.origins):
        answer.unknown += pruned_days(catalog)
    answer.cut = list(dict.fromkeys(answer.cut))
    answer.complete = not answer.unknown and not {"runs", "upstream", "unknown"} & set(answer.cut)
    answer.graph = explanation_graph(answer, walk)
    return answer


def _add_runs(index: RunIndex, search: OriginSearch) -> list[tuple[RunKey, int]]:
    """Returns each run behind the change, with its cut-off."""
    answer = search.answer
    by_run: dict[RunKey, list[Origin]] = defaultdict(list)
    for origin in search.origins:
        by_run[origin.run.key].append(origin)
    starts = []
    for origins in by_run.values():
        # A trailer must not stretch what better evidence shows.
        origins = [origin for origin in origins if origin.evidence != "trailer"] or origins
        last = max(origins, key=lambda origin: origin.cutoff)
        run = last.run
        starts.append((run.key, last.cutoff))
        if last.change and last.change.status == "unknown":
            answer.unknown.append(Unknown(run.key.name, "unknown_outcome", _NO_OUTCOME, run.key.owner))
        if not run.records:
            answer.unknown.append(Unknown(run.key.name, _NOT_RECORDED.reason, _NOT_RECORDED.detail))
        answer.runs.append(_explained(index, origins, last))
    answer.runs.sort(key=lambda run: run.manifest.as_of, reverse=True)
    answer.runs.sort(key=lambda run: STRENGTH[run.evidence])
    return starts


def _unlisted_writers(search: OriginSearch) -> Iterator[KeptStart]:
    """Where a file's earlier writers were cut short, the walk goes on from the last that were found."""
    for origin in search.origins if "runs" in search.answer.cut else ():
        for written in origin.writes if origin.evidence == "kept" else ():
            position = next(n for n, each in enumerate(origin.run.writes) if each is written)
            yield KeptStart(origin.run.key, position, frozenset(map(content_channel, origin.since_versions)))


def _add_upstream(
    catalog: RunCatalog, answer: Explanation, walk: UpstreamWalk, limit: int
) -> list[tuple[RecordedRun, int]]:
    """Returns every listed run, with its cut-off."""
    # A run behind the change is also upstream if another of them read what it wrote.
    upstream = [run for run, each in walk.reached.items() if each.feeds]
    ranks = {
        source.via[0]: rank for rank, source in reversed([*enumerate(answer.sources[:_SOURCES_IN_VIEW])])
    }
    behind = {RunKey(run.owner, run.run) for run in answer.runs}

    def rank(run: bytes) -> tuple[bool, int]:
        key = walk.reached[run].key
        return key in behind, ranks.get(key.name, _SOURCES_IN_VIEW)

    chosen = set(sorted(upstream, key=rank)[:limit])
    answer.cut += ["upstream"] * (len(upstream) > limit)
    listed = []
    for each_id, reached in walk.reached.items():
        if each_id in chosen or reached.key in behind:
            run = catalog.run(reached.key)
            cutoff = min(reached.cutoff, run.cutoff) if each_id in chosen else reached.cutoff
            listed.append((run, cutoff))
            answer.unknown += gap_of(run, Hideable(until=cutoff))
            if each_id in chosen:
                answer.upstream.append(_upstream_run(catalog, reached, run, cutoff))
        elif reached.has_gaps and "unknown" not in answer.cut:
            answer.cut.append("unknown")
    if len(listed) == len(walk.reached):
        reads = (read for run, cutoff in listed for read in run.reads_before(cutoff))
        writers = earlier_writers(catalog, reads, {run.key for run, _ in listed})
        answer.unknown += writers[:MAX_RUNS]
        answer.cut += ["unknown"] * (len(writers) > MAX_RUNS)
    return listed


def _may_rest_on_others(listed: list[tuple[RecordedRun, int]], origins: list[Origin]) -> bool:
    """False if the runs took in nothing that a run, pruned or not, could have made."""
    return any(written.kept or written.is_carried for each in origins for written in each.writes) or any(
        run.claims.conversation.hmac
        or run.claims.parent_run
        or any(not read.access.path.startswith(_WEB) for read in run.reads_before(cutoff))
        for run, cutoff in listed
    )


def _explained(index: RunIndex, origins: list[Origin], last: Origin) -> ExplainedRun:
    catalog, run, cutoff = index.catalog, last.run, last.cutoff
    actor = actor_fields(catalog, run, last.change.stored if last.change else None)
    manifest = manifest_of(catalog, run, cutoff)
    if not run.records:
        manifest.complete, manifest.gaps = (
            False,
            [Gap(_NOT_RECORDED.reason, _NOT_RECORDED.detail, manifest.as_of)],
        )
    writes = {id(written): written for origin in origins for written in origin.writes}
    evidence = min((origin.evidence for origin in origins), key=STRENGTH.__getitem__)
    taint, flags = taint_and_flags(index, run, cutoff)
    return ExplainedRun(
        **actor,
        evidence=evidence,
        verified=evidence != "trailer",
        commits=list(dict.fromkeys(origin.commit for origin in origins if origin.commit)),
        lease_status=lease_status(catalog, run.key.owner, actor["lease"], cutoff),
        gates=gates_before(catalog, run, cutoff),
        denials=denials_before(catalog, run, cutoff),
        taint=taint,
        flags=flags,
        read_manifest=manifest.id,
        manifest=manifest,
        writes=describe_writes(run, sorted(writes.values(), key=lambda written: written.cutoff)),
        actions=describe_actions(origin.change for origin in origins if origin.change),
    )


def _upstream_run(catalog: RunCatalog, reached: Reached, run: RecordedRun, cutoff: int) -> UpstreamRun:
    links = links_of(catalog, reached.feeds, naming_source=False)
    return UpstreamRun(
        **actor_fields(catalog, run),
        via=links[0].via,
        weak=links[0].via == "resource",
        depth=reached.depth,
        feeds=links,
        taint=own_taint(run, cutoff),
        manifest=manifest_of(catalog, run, cutoff),
    )
