"""What could have influenced a change: the runs behind it, and everything upstream of them."""

from collections import defaultdict

from flight_recorder_processor.provenance.answers import (
    ExplainedRun,
    Explanation,
    Gap,
    Graph,
    Unknown,
    UpstreamRun,
)
from flight_recorder_processor.provenance.influence.appends import WRITES_BEYOND_LIMIT
from flight_recorder_processor.provenance.influence.hiding_gaps import gapped_runs, gaps_of, pruned_days
from flight_recorder_processor.provenance.influence.taint import own_taint, taint_and_flags
from flight_recorder_processor.provenance.influence.unhashed_edits import MAX_RUNS, earlier_writers
from flight_recorder_processor.provenance.influence.upstream import Reached, Upstream, Walk, distinct_links
from flight_recorder_processor.provenance.queries.graph import explanation_graph
from flight_recorder_processor.provenance.questions import ExplainQuestion
from flight_recorder_processor.provenance.runs.authority import denials_before, gates_before, lease_status
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.describe import actor_fields, describe_actions, describe_writes
from flight_recorder_processor.provenance.runs.manifests import manifest_of
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.targets.find_origins import STRENGTH, OriginSearch, find_origins
from flight_recorder_processor.provenance.targets.origins import Origin
from flight_recorder_processor.store.snapshot import Snapshot

_NOT_RECORDED = Gap("not_recorded", "only a commit message names this run", "")
_WEB = ("http://", "https://")
_NO_OUTCOME = "the call may not have acted, or may have read more first"


def explain(snapshot: Snapshot, question: ExplainQuestion) -> Explanation:
    """Reads no file and starts no program. `runs` is empty if nothing was found.

    Raises BadInput, and NotFound for a `seq:N` that the caller cannot see.
    """
    catalog = RunCatalog(snapshot)
    answer = Explanation(
        scoped_to=catalog.scoped_to,
        target=question.target,
        runs=[],
        upstream=[],
        complete=True,
        unknown=[],
        graph=Graph(),
    )
    search = OriginSearch(answer, question.limit + WRITES_BEYOND_LIMIT)
    find_origins(catalog, question, search)
    walk = _add_runs(catalog, search, question.limit)
    if search.unexplained_until is not None:
        others, is_cut = gapped_runs(catalog, until=search.unexplained_until, hiding_writes=True)
        answer.unknown += [unknown for unknown in others if unknown not in answer.unknown]
        answer.cut += ["unknown"] * is_cut
    elif catalog.pruned_until and _may_rest_on_others(walk, search.origins):
        answer.unknown += pruned_days(catalog)
    answer.cut = list(dict.fromkeys(answer.cut))
    answer.complete = not answer.unknown and not {"runs", "upstream", "unknown"} & set(answer.cut)
    answer.graph = explanation_graph(answer.runs, answer.upstream, answer.commits)
    return answer


def _add_runs(catalog: RunCatalog, search: OriginSearch, limit: int) -> Walk:
    answer, upstream = search.answer, Upstream(catalog, writers_per_read=limit)
    by_run: dict[RunKey, list[Origin]] = defaultdict(list)
    for origin in search.origins:
        by_run[origin.run.key].append(origin)
    starts = []
    for origins in by_run.values():
        # A trailer must not stretch what better evidence shows.
        origins = [origin for origin in origins if origin.evidence != "trailer"] or origins
        last = max(origins, key=lambda origin: origin.cutoff)
        starts.append((last.run, last.cutoff))
        if last.change and last.change.status == "unknown":
            answer.unknown.append(
                Unknown(last.run.key.name, "unknown_outcome", _NO_OUTCOME, last.run.key.owner)
            )
        answer.runs.append(_explained(catalog, upstream, origins, last, limit))
    answer.runs.sort(key=lambda run: run.manifest.as_of, reverse=True)
    answer.runs.sort(key=lambda run: STRENGTH[run.evidence])
    walk = upstream.walk(starts, limit, WRITES_BEYOND_LIMIT)
    answer.cut += ["upstream"] * walk.cut
    for reached in walk.reached.values():
        run = reached.run
        answer.unknown += gaps_of(run, reached.cutoff)
        if not run.records:
            answer.unknown.append(Unknown(run.key.name, _NOT_RECORDED.reason, _NOT_RECORDED.detail))
        # A run behind the change is also upstream if another of them read what it wrote.
        if reached.feeds:
            answer.upstream.append(_upstream_run(catalog, reached))
    if not walk.cut:
        reads = (read for each in walk.reached.values() for read in each.run.reads_before(each.cutoff))
        writers = earlier_writers(catalog, reads, walk.reached)
        answer.unknown += writers[:MAX_RUNS]
        answer.cut += ["unknown"] * (len(writers) > MAX_RUNS)
    return walk


def _may_rest_on_others(walk: Walk, origins: list[Origin]) -> bool:
    """False if the runs took in nothing that a run, pruned or not, could have made."""
    return any(written.kept or written.is_carried for each in origins for written in each.writes) or any(
        each.run.claims.conversation.hmac
        or each.run.claims.parent_run
        or any(not read.access.path.startswith(_WEB) for read in each.run.reads_before(each.cutoff))
        for each in walk.reached.values()
    )


def _explained(
    catalog: RunCatalog, upstream: Upstream, origins: list[Origin], last: Origin, limit: int
) -> ExplainedRun:
    run, cutoff = last.run, last.cutoff
    actor = actor_fields(catalog, run, last.change.stored if last.change else None)
    manifest = manifest_of(catalog, run, cutoff)
    if not run.records:
        manifest.complete, manifest.gaps = (
            False,
            [Gap(_NOT_RECORDED.reason, _NOT_RECORDED.detail, manifest.as_of)],
        )
    writes = {id(written): written for origin in origins for written in origin.writes}
    evidence = min((origin.evidence for origin in origins), key=STRENGTH.__getitem__)
    taint, flags = taint_and_flags(
        upstream, run, cutoff, limit, 0 if evidence == "kept" else WRITES_BEYOND_LIMIT
    )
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


def _upstream_run(catalog: RunCatalog, reached: Reached) -> UpstreamRun:
    feeds = sorted(reached.feeds, key=lambda feed: feed.via == "resource")
    return UpstreamRun(
        **actor_fields(catalog, reached.run),
        via=feeds[0].via,
        weak=feeds[0].via == "resource",
        depth=reached.depth,
        feeds=distinct_links(feed.link_to(feed.target) for feed in feeds),
        taint=own_taint(reached.run, reached.cutoff),
        manifest=manifest_of(catalog, reached.run, reached.cutoff),
    )
