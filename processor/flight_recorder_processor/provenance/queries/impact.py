"""Everything that a source reached: the runs that read it, what they then did, and who read that."""

import time
from bisect import bisect_right
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from flight_recorder_processor.base.text import counted
from flight_recorder_processor.base.times import format_time, parse_time
from flight_recorder_processor.privacy.digest_key import PSEUDONYM_PREFIX, DigestKey
from flight_recorder_processor.provenance.answers import AffectedRun, Impact, Totals, Unknown, Version
from flight_recorder_processor.provenance.influence import unhashed_edits
from flight_recorder_processor.provenance.influence.downstream import Affected, DownstreamWalk
from flight_recorder_processor.provenance.influence.hiding_gaps import Hideable, hiding_runs
from flight_recorder_processor.provenance.influence.index import RunIndex, open_index
from flight_recorder_processor.provenance.influence.links import links_of
from flight_recorder_processor.provenance.influence.summaries import GapKind, Summary, run_id
from flight_recorder_processor.provenance.queries.graph import impact_graph
from flight_recorder_processor.provenance.queries.reviewed_reach import reviewed_test
from flight_recorder_processor.provenance.queries.run_list import parse_cursor
from flight_recorder_processor.provenance.questions import ImpactQuestion, Place
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import Written
from flight_recorder_processor.provenance.runs.describe import (
    actor_fields,
    commit_ids,
    describe_actions,
    describe_other_writes,
    describe_writes,
)
from flight_recorder_processor.provenance.runs.identity import format_hash
from flight_recorder_processor.provenance.runs.manifests import group_versions, version_of
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRead, RecordedRun
from flight_recorder_processor.provenance.targets.folder_entries import readers_around
from flight_recorder_processor.provenance.targets.masked_names import runs_with_masked_names
from flight_recorder_processor.provenance.targets.near_matches import near_matches, same_files
from flight_recorder_processor.provenance.targets.places import PlaceMatcher, place_named
from flight_recorder_processor.provenance.targets.preloaded import runs_that_preloaded
from flight_recorder_processor.provenance.targets.sources import (
    SourceSelector,
    names_a_hash,
    path_source,
    runs_that_read,
    sought_by,
    sources_of,
)
from flight_recorder_processor.records.index_terms import LAST_ORDINAL, ordinal
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.resources import is_url

_MAX_VERSIONS = 200
MAX_KEPT_IN = 200
_MAX_RUNS_FOR_LATER_VERSIONS = 1000
_CURSOR = b"i"
_BYTES_A_VERSION = 1000


def impact(snapshot: Snapshot, question: ImpactQuestion, digest_key: DigestKey | None) -> Impact:
    """Reads no file and starts no program. `runs` is empty if nothing was found. Raises BadInput.

    Without the digest key, URLs that differ only in masked parts are not told apart.
    """
    with open_index(snapshot) as index:
        return _impact(index, question, digest_key)


def _impact(index: RunIndex, question: ImpactQuestion, digest_key: DigestKey | None) -> Impact:
    catalog = index.catalog
    since = parse_time(question.since, time.time_ns()) if question.since else 0
    after = parse_cursor(question.cursor, _CURSOR) if question.cursor else b""
    sources, notes = sources_of(catalog, question, digest_key), []
    readers, seen = _readers(catalog, sources, since)
    target = question.target or question.match or ""
    is_name = not question.match and not names_a_hash(target)
    place = question.place or place_named(target)
    if not readers and is_name and (places := same_files(catalog, target, place, written=False)):
        notes.append(
            f"Nothing was read as {target}, so this is about {', '.join(each.path for each in places)}."
        )
        sources += (path_source(each, digest_key) for each in places)
        readers, seen = _readers(catalog, sources, since)
    tally = _Tally()
    walk = DownstreamWalk(index, readers, question.depth, listener=tally.add)
    by_position = {_position(each): each for each in walk.affected.values()}
    positions = sorted(by_position)
    rest = positions[bisect_right(positions, after) :]
    page = [by_position[position] for position in rest[: question.limit]]
    is_reviewed = reviewed_test(index, sources, readers)
    runs = [_affected_run(catalog, walk, each, is_reviewed=is_reviewed(each.key)) for each in page]
    for run in runs if is_name and (place.repos or place.absolute) else ():
        if run.depth == 0:
            run.weak = _read_in_unknown_folder(catalog.run(RunKey(run.owner, run.run)), sources, place)
    totals = tally.totals(walk)
    cuts = {"depth": walk.goes_deeper, "runs": len(page) < len(positions)}
    doubtful = [] if walk.goes_deeper else _later_readers(catalog, list(walk.affected.values()))
    affected = {each.key for each in walk.affected.values()}
    unknown, has_more_preloaded = runs_that_preloaded(catalog, sources, since, affected)
    masked, has_more_masked = (
        runs_with_masked_names(catalog, since, affected) if question.match else ([], False)
    )
    unknown += masked
    hiding = hiding_runs(index, Hideable(sought_by(question), since=since), walk.affected)
    unknown += doubtful[: unhashed_edits.MAX_RUNS] + hiding.unknown
    if is_name:
        unknown += readers_around(catalog, place, since, affected | {RunKey(u.owner, u.run) for u in unknown})
    unknown += [Unknown("", "other_repositories", hiding.elsewhere)] * bool(hiding.elsewhere)
    if totals.with_gaps:
        detail = f"the gaps of {counted(totals.with_gaps, 'affected run')} could hide more writes"
        unknown.append(Unknown("", "affected_runs", detail))
    cuts["unknown"] = hiding.is_cut or has_more_preloaded or len(doubtful) > unhashed_edits.MAX_RUNS
    cuts["unknown"] |= has_more_masked
    is_complete = not unknown and not any(cuts.values())
    cuts["versions"] = len(seen) > _MAX_VERSIONS
    cuts["kept_in"] = any(len(walk.kept_in[each.key]) > MAX_KEPT_IN for each in page)
    versions = [each.described(question.limit) for each in seen[:_MAX_VERSIONS]]
    near = (
        {}
        if affected or names_a_hash(target)
        else near_matches(catalog, place.path if place.repos else target)
    )
    return Impact(
        scoped_to=catalog.scoped_to,
        target=target,
        totals=totals,
        runs=runs,
        next=rest[question.limit - 1].hex() if len(rest) > question.limit else None,
        complete=is_complete,
        unknown=unknown,
        versions=versions,
        first_seen=versions[0].first_seen if seen else None,
        last_seen=format_time(max(max(each.reads)[0] for each in seen)) if seen else None,
        users=_users(catalog, walk.affected.values()),
        near_matches=list(near),
        differences=near,
        notes=notes,
        cut=[name for name, is_cut in cuts.items() if is_cut],
        graph=impact_graph(
            runs, [(version, set(each.readers())) for version, each in zip(versions, seen, strict=False)]
        ),
    )


@dataclass(slots=True)
class _SeenVersion:
    path: str
    repo: str
    sha256: bytes
    result_sha256: bytes
    external: bool = False
    reads: list[tuple[int, RunKey]] = field(default_factory=list)
    """The time of each, and its run."""

    def readers(self) -> list[RunKey]:
        return list(dict.fromkeys(run for _, run in self.reads))

    def described(self, limit: int) -> Version:
        self.reads.sort()
        runs = [run.name for run in self.readers()]
        return Version(
            path=self.path,
            repo=self.repo or None,
            sha256=format_hash(self.sha256),
            result_sha256=format_hash(self.result_sha256),
            external=self.external,
            first_seen=format_time(self.reads[0][0]),
            last_seen=format_time(self.reads[-1][0]),
            runs=runs[:limit],
            run_count=len(runs),
        )


def _readers(
    catalog: RunCatalog, sources: list[SourceSelector], since: int
) -> tuple[dict[RunKey, int], list[_SeenVersion]]:
    """When each run first read the source, and the versions that they saw, oldest first."""
    tried: set[RunKey] = set()
    readers: dict[RunKey, int] = {}
    versions: dict[Hashable, _SeenVersion] = {}
    for run in (run for source in sources for run in runs_that_read(catalog, source, since)):
        if run.key not in tried:
            tried.add(run.key)
            reads = [
                read
                for read in run.reads
                if read.until >= since and any(source.matches(read.access) for source in sources)
            ]
            if reads:
                readers[run.key] = max(since, reads[0].time)
            for same in group_versions(reads):
                catalog.snapshot.budget.hold(_BYTES_A_VERSION * _note(versions, run.key, same))
    return readers, sorted(versions.values(), key=lambda each: min(each.reads))


def _read_in_unknown_folder(run: RecordedRun, sources: list[SourceSelector], place: Place) -> bool:
    reads = (read.access for read in run.reads if any(source.matches(read.access) for source in sources))
    is_placed = any(read.repo or read.path.startswith("/") or is_url(read.path) for read in reads)
    return not is_placed and not PlaceMatcher(place).is_work_tree_of(run)


def _note(versions: dict[Hashable, _SeenVersion], run: RunKey, same: list[RecordedRead]) -> bool:
    """Returns whether the version is a new one."""
    access, count = same[0].access, len(versions)
    seen = versions.setdefault(
        version_of(access), _SeenVersion(access.path, access.repo, access.sha256, access.result_sha256)
    )
    seen.external |= any(read.access.external for read in same)
    seen.reads += {(read.time, run) for read in (same[0], same[-1])}
    return len(versions) > count


def _position(affected: Affected) -> bytes:
    """Nearest first, then earliest."""
    return _CURSOR + ordinal(affected.depth) + ordinal(affected.since) + run_id(affected.key)


class _Tally:
    """Counts what affected runs did, while the walk has their summaries at hand."""

    def __init__(self) -> None:
        self._totals = Totals()
        self._files: set[int] = set()
        self._commits: set[str] = set()

    def add(self, summary: Summary, since: int, counted_since: int) -> None:
        if counted_since == LAST_ORDINAL:
            self._totals.with_gaps += any(_could_hide_a_write(kind) for kind, _ in summary.gaps)
        for act in summary.acts:
            if since < act.cutoff <= counted_since:
                self._files.update(act.files)
                self._commits.add(act.commit)
                self._totals.actions += not act.files and not act.commit

    def totals(self, walk: DownstreamWalk) -> Totals:
        return replace(
            self._totals,
            runs=len(walk.affected),
            readers=sum(each.depth == 0 for each in walk.affected.values()),
            files=len(self._files),
            commits=len(self._commits.union(*walk.commits_keeping.values()) - {""}),
        )


@lru_cache(maxsize=1024)
def _could_hide_a_write(kind: GapKind) -> bool:
    return bool(Hideable(is_write=True).chance(kind.scope, kind.hides_writes))


def _users(catalog: RunCatalog, affected: Iterable[Affected]) -> list[str]:
    runs = {(each.key.owner, each.user): each.key for each in affected if each.user}
    users = set()
    for (_, user), key in runs.items():
        records = catalog.run(key).records if user.startswith(PSEUDONYM_PREFIX) else []
        users.add(catalog.person(user, records) or user)
        catalog.release_if_full()
    return sorted(users)


def _later_readers(catalog: RunCatalog, affected: list[Affected]) -> list[Unknown]:
    if len(affected) > _MAX_RUNS_FOR_LATER_VERSIONS:
        detail = "too many runs are affected to look for readers of their files' unrecorded versions"
        return [Unknown("", "later_version", detail)]
    writes: list[Written] = []
    for each in affected:
        writes += (written for written in catalog.run(each.key).writes if written.cutoff > each.since)
        catalog.release_if_full()
    return unhashed_edits.later_readers(catalog, writes, {each.key for each in affected})


def _affected_run(
    catalog: RunCatalog, walk: DownstreamWalk, affected: Affected, *, is_reviewed: bool
) -> AffectedRun:
    catalog.release_if_full()
    run = catalog.run(affected.key)
    changes = [change for change in run.changes if change.cutoff > affected.since]
    links = links_of(catalog, walk.feeds(affected), naming_source=True)
    via = links[0].via if affected.depth else "source"
    appenders = ((catalog.run(key), position) for key, position in walk.kept_in[run.key][:MAX_KEPT_IN])
    return AffectedRun(
        **actor_fields(catalog, run),
        depth=affected.depth,
        via=via,
        weak=via == "resource",
        since=format_time(affected.since),
        complete=not run.gaps,
        reviewed=is_reviewed,
        fed_by=links,
        writes=describe_writes(run, (written for change in changes for written in change.writes)),
        commits=list(dict.fromkeys(commit_ids(changes) + walk.commits_keeping[run.key])),
        actions=describe_actions(changes),
        kept_in=describe_other_writes(
            (other, written) for other, at in appenders for written in other.writes[at : at + 1]
        ),
    )
