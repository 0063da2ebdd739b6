"""What could have influenced a change: the runs behind it, and everything upstream of them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import get_args

from flight_recorder_processor.errors import BadInput, NotFound
from flight_recorder_processor.provenance.answers import (
    EarlierWrite,
    Evidence,
    ExplainedCommit,
    ExplainedRun,
    Explanation,
    Gap,
    Graph,
    Unknown,
    UpstreamRun,
)
from flight_recorder_processor.provenance.authority import denials_before, gates_before, lease_status
from flight_recorder_processor.provenance.catalog import Catalog
from flight_recorder_processor.provenance.commit_origins import latest_possible_write, origins_of_commit
from flight_recorder_processor.provenance.describe import (
    actor_fields,
    describe_actions,
    describe_write,
    describe_writes,
)
from flight_recorder_processor.provenance.graph import explanation_graph
from flight_recorder_processor.provenance.influence import Reached, Upstream, distinct_links
from flight_recorder_processor.provenance.manifests import manifest_of
from flight_recorder_processor.provenance.membership import RunKey
from flight_recorder_processor.provenance.names import is_trivial, parse_hash
from flight_recorder_processor.provenance.origins import (
    Origin,
    origins_of_content,
    origins_of_file,
    origins_of_record,
)
from flight_recorder_processor.provenance.other_versions import earlier_writers
from flight_recorder_processor.provenance.places import place_named
from flight_recorder_processor.provenance.questions import CommitFacts, ExplainQuestion, FileState
from flight_recorder_processor.provenance.taint import own_taint, taint_and_flags
from flight_recorder_processor.provenance.unknown import gapped_runs, gaps_of, pruned_days
from flight_recorder_processor.snapshot import Snapshot
from flight_recorder_processor.stored import Ref, Stored
from flight_recorder_processor.terms import LAST_ORDINAL
from flight_recorder_proto.kinds import kind_name

COMMIT_ID = re.compile(r"[0-9a-f]{7,64}")

_STRENGTH = {evidence: rank for rank, evidence in enumerate(get_args(Evidence))}
_NOT_RECORDED = Gap("not_recorded", "only a commit message names this run", "")
_NO_OUTCOME = "the call may not have acted, or may have read more first"


@dataclass
class _Search:
    answer: Explanation
    origins: list[Origin] = field(default_factory=list)
    unexplained_until: int | None = None
    """Set if some of the target has no recorded origin: a gap before this time could hide it."""


def explain(snapshot: Snapshot, question: ExplainQuestion) -> Explanation:
    """Reads no file and starts no program. `runs` is empty if nothing was found.

    Raises BadInput, and NotFound for a `seq:N` that the caller cannot see.
    """
    catalog = Catalog(snapshot)
    answer = Explanation(
        scoped_to=catalog.scoped_to,
        target=question.target,
        runs=[],
        upstream=[],
        complete=True,
        unknown=[],
        graph=Graph(),
    )
    search = _Search(answer)
    _find_origins(catalog, question, search)
    _add_runs(catalog, search, question.limit)
    if search.unexplained_until is not None:
        others, is_cut = gapped_runs(catalog, until=search.unexplained_until)
        answer.unknown += [unknown for unknown in others if unknown not in answer.unknown]
        answer.cut += ["unknown"] * is_cut
    elif answer.runs:
        answer.unknown += pruned_days(catalog)
    answer.complete = not answer.unknown and not {"upstream", "unknown"} & set(answer.cut)
    answer.graph = explanation_graph(answer.runs, answer.upstream, answer.commits)
    return answer


def _find_origins(catalog: Catalog, question: ExplainQuestion, search: _Search) -> None:
    target = question.target
    if question.commits is not None:
        _search_commits(catalog, question.commits, search)
    elif question.file:
        _search_file(catalog, question.file, search)
    elif target.startswith("seq:"):
        stored = _record_named(catalog, target)
        search.origins = origins_of_record(catalog, stored)
        search.answer.looked_for.append(f"the run of record {stored.seq}, a {kind_name(stored.record.kind)}")
    elif target.lower().startswith("sha256:"):
        _search_content(catalog, target, search)
    elif COMMIT_ID.fullmatch(target.lower()):
        _search_commits(catalog, [CommitFacts(id=target.lower())], search)
    else:
        _search_file(catalog, FileState(place=place_named(target)), search)


def _record_named(catalog: Catalog, target: str) -> Stored:
    number, _, origin = target.removeprefix("seq:").partition("@")
    if not (number.isascii() and number.isdecimal() and len(number) < 19):
        raise BadInput(f"{target!r} does not name a record. Write seq:N, such as seq:42.")
    logs = [log for log in catalog.snapshot.logs if origin in ("", log.origin)]
    found = catalog.load([Ref(log, int(number)) for log in logs])
    if not found:
        whose = f" among the records of {catalog.scoped_to}" if catalog.scoped_to else ""
        pruned = " It may have been pruned." if catalog.pruned_until else ""
        raise NotFound(f"There is no record {target}{whose}.{pruned}")
    if len(found) > 1:
        choices = ", ".join(f"seq:{number}@{stored.log.origin}" for stored in found)
        raise BadInput(f"Several logs have a record {number}. Write one of: {choices}.")
    return found[0]


def _search_content(catalog: Catalog, target: str, search: _Search) -> None:
    digest = parse_hash(target)
    if digest is None:
        raise BadInput(f"{target!r} is not a hash. Write sha256: and 64 hex digits.")
    search.origins = origins_of_content(catalog, digest)
    search.answer.looked_for.append(f"writes with the content sha256:{digest.hex()}")
    if is_trivial(digest):
        search.answer.notes.append("That content is trivial, so it is no evidence.")
    if not search.origins:
        search.unexplained_until = LAST_ORDINAL


def _search_file(catalog: Catalog, file: FileState, search: _Search) -> None:
    answer, place = search.answer, file.place
    search.origins, answer.content, others, is_cut = origins_of_file(catalog, file)
    answer.other_writes = [
        EarlierWrite(run.key.name, run.key.owner, describe_write(run, each)) for run, each in others
    ]
    answer.cut += ["other_writes"] * is_cut
    where = f" in {place.repos[0]}" if place.repos else ""
    answer.looked_for.append(
        f"writes of {place.absolute[0] if place.absolute and not where else place.path}{where}"
    )
    if file.sha256 and not file.trivial:
        answer.looked_for.append(f"writes of its present content, sha256:{file.sha256}")
    if answer.content == "differs":
        answer.notes.append("Its present content matches no recorded write: something unrecorded changed it.")
    elif answer.content == "unchecked":
        reason = "The write has no recorded hash" if file.sha256 else "The file was not at hand"
        answer.notes.append(f"{reason}, so only the name ties them. It may have changed since.")
    if not search.origins:
        search.unexplained_until = LAST_ORDINAL


def _search_commits(catalog: Catalog, commits: list[CommitFacts], search: _Search) -> None:
    answer = search.answer
    for commit in commits:
        commit_id, origins, unmatched = origins_of_commit(catalog, commit)
        search.origins += origins
        weakest_first = sorted(origins, key=lambda origin: _STRENGTH[origin.evidence], reverse=True)
        if origins or not commit.optional:
            runs = {origin.run.key.name: origin.evidence for origin in weakest_first}
            answer.commits.append(ExplainedCommit(commit_id, runs, unmatched))
        if not commit.optional and all(origin.evidence == "trailer" for origin in origins):
            search.unexplained_until = max(search.unexplained_until or 0, latest_possible_write(commit))
    answer.looked_for.append(
        f"commit {commits[0].id}" if len(commits) == 1 else f"the ids of {len(commits)} commits"
    )
    if patches := [commit.patch_id for commit in commits if commit.patch_id]:
        answer.looked_for.append(
            f"patch id {patches[0]}" if len(patches) == 1 else f"{len(patches)} patch ids"
        )
    if files := sum(bool(file.sha256) and not file.trivial for commit in commits for file in commit.files):
        answer.looked_for.append(
            f"earlier writes with the content of {files} changed file{'s' * (files > 1)}"
        )
    if any(commit.repos for commit in commits):
        answer.looked_for.append("Run: trailers")


def _add_runs(catalog: Catalog, search: _Search, limit: int) -> None:
    answer, upstream = search.answer, Upstream(catalog)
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
    answer.runs.sort(key=lambda run: _STRENGTH[run.evidence])
    walk = upstream.walk(starts, limit)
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
        feeds = (feed for reached in walk.reached.values() for feed in reached.feeds)
        answer.unknown += earlier_writers(catalog, feeds, walk.reached)


def _explained(
    catalog: Catalog, upstream: Upstream, origins: list[Origin], last: Origin, limit: int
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
    evidence = min((origin.evidence for origin in origins), key=_STRENGTH.__getitem__)
    taint, flags = taint_and_flags(upstream, run, cutoff, limit)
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


def _upstream_run(catalog: Catalog, reached: Reached) -> UpstreamRun:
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
