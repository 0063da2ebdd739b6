"""Everything that a source reached: the runs that read it, what they then did, and who read that."""

import time

from flight_recorder_processor.base.times import format_time, parse_time
from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance.answers import AffectedRun, Impact, Version
from flight_recorder_processor.provenance.influence import unhashed_edits
from flight_recorder_processor.provenance.influence.downstream import Affected, Spread
from flight_recorder_processor.provenance.influence.hiding_gaps import gapped_runs, gaps_of
from flight_recorder_processor.provenance.influence.upstream import distinct_links
from flight_recorder_processor.provenance.queries.graph import impact_graph
from flight_recorder_processor.provenance.questions import ImpactQuestion
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.describe import (
    actor_fields,
    commit_ids,
    describe_actions,
    describe_other_writes,
    describe_writes,
)
from flight_recorder_processor.provenance.runs.identity import format_hash
from flight_recorder_processor.provenance.runs.manifests import group_versions
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRead
from flight_recorder_processor.provenance.targets.near_matches import near_matches
from flight_recorder_processor.provenance.targets.preloaded import runs_that_preloaded
from flight_recorder_processor.provenance.targets.sources import SourceSelector, runs_that_read, sources_of
from flight_recorder_processor.store.snapshot import Snapshot

_MAX_VERSIONS = 200


def impact(snapshot: Snapshot, question: ImpactQuestion, digest_key: DigestKey | None) -> Impact:
    """Reads no file and starts no program. `runs` is empty if nothing was found. Raises BadInput.

    Without the digest key, URLs that differ only in masked parts are not told apart.
    """
    catalog = RunCatalog(snapshot)
    since = parse_time(question.since, time.time_ns()) if question.since else 0
    spread = Spread(catalog, question.depth, question.limit)
    sources = sources_of(catalog, question, digest_key)
    reads = _reach_readers(catalog, sources, since, spread)
    spread.follow()
    affected = sorted(spread.affected.values(), key=lambda each: (each.depth, each.since, each.run.key))
    runs = [_affected_run(catalog, each) for each in affected]
    versions = _versions(reads)
    unknown = [gap for each in affected for gap in gaps_of(each.run, each.run.cutoff)]
    others, has_more_unknown = gapped_runs(catalog, since)
    unknown += [gap for gap in others if RunKey(gap.owner, gap.run) not in spread.affected]
    writes = (written for each in affected for written in each.run.writes if written.cutoff > each.since)
    readers = [] if spread.cut else unhashed_edits.later_readers(catalog, writes, spread.affected)
    unknown[:0] = readers[: unhashed_edits.MAX_RUNS]
    preloaded, has_more_preloaded = runs_that_preloaded(catalog, sources, since, spread.affected)
    unknown[:0] = preloaded
    has_more_unknown |= has_more_preloaded
    cut = sorted(spread.cut) + ["unknown"] * (has_more_unknown or len(readers) > unhashed_edits.MAX_RUNS)
    target = question.target or question.match or ""
    return Impact(
        scoped_to=catalog.scoped_to,
        target=target,
        runs=runs,
        complete=not unknown and not cut,
        unknown=unknown,
        versions=versions[:_MAX_VERSIONS],
        first_seen=min((version.first_seen for version in versions), default=None),
        last_seen=max((version.last_seen for version in versions), default=None),
        users=sorted({run.on_behalf_of for run in runs if run.on_behalf_of}),
        near_matches=[] if runs or target.lower().startswith("sha256:") else near_matches(catalog, target),
        cut=cut + ["versions"] * (len(versions) > _MAX_VERSIONS),
        graph=impact_graph(runs, versions[:_MAX_VERSIONS]),
    )


def _reach_readers(
    catalog: RunCatalog, sources: list[SourceSelector], since: int, spread: Spread
) -> dict[RunKey, list[RecordedRead]]:
    reads: dict[RunKey, list[RecordedRead]] = {}
    for run in (run for source in sources for run in runs_that_read(catalog, source)):
        if run.key in reads:
            continue
        reads[run.key] = [
            read
            for read in run.reads
            if read.until >= since and any(source.matches(read.access) for source in sources)
        ]
        if reads[run.key]:
            spread.reach(run, max(since, reads[run.key][0].time))
        if spread.cut:
            del reads[run.key]
            break
    return reads


def _affected_run(catalog: RunCatalog, affected: Affected) -> AffectedRun:
    run = affected.run
    changes = [change for change in run.changes if change.cutoff > affected.since]
    feeds = sorted(affected.feeds, key=lambda feed: feed.via == "resource")
    via = feeds[0].via if affected.depth else "source"
    return AffectedRun(
        **actor_fields(catalog, run),
        depth=affected.depth,
        via=via,
        weak=via == "resource",
        since=format_time(affected.since),
        fed_by=distinct_links(feed.link_to(feed.source) for feed in feeds),
        writes=describe_writes(run, (written for change in changes for written in change.writes)),
        commits=list(dict.fromkeys(commit_ids(changes) + affected.commits_keeping)),
        actions=describe_actions(changes),
        kept_in=describe_other_writes(affected.kept_in),
    )


def _versions(reads: dict[RunKey, list[RecordedRead]]) -> list[Version]:
    readers = {id(read): key.name for key, of_run in reads.items() for read in of_run}
    oldest_first = sorted((read for of_run in reads.values() for read in of_run), key=lambda read: read.time)
    return [
        Version(
            path=same[0].access.path,
            repo=same[0].access.repo or None,
            sha256=format_hash(same[0].access.sha256),
            result_sha256=format_hash(same[0].access.result_sha256),
            external=any(read.access.external for read in same),
            first_seen=format_time(same[0].time),
            last_seen=format_time(same[-1].time),
            runs=list(dict.fromkeys(readers[id(read)] for read in same)),
        )
        for same in group_versions(oldest_first)
    ]
