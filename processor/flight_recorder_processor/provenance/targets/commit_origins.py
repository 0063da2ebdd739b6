"""Ties a commit to the runs behind it: by its id, its patch, its files' content, or only its message."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.provenance.answers import Evidence
from flight_recorder_processor.provenance.influence.appends import RunWrite
from flight_recorder_processor.provenance.questions import CommitFacts, FileState
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import Change
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.provenance.targets.lines.claims import latest_write_before
from flight_recorder_processor.provenance.targets.lines.origins import LineOrigins
from flight_recorder_processor.provenance.targets.origins import (
    Origin,
    best_matches,
    is_settled,
    kept_origins,
    origin_of,
    writes_at,
)
from flight_recorder_processor.provenance.targets.places import PlaceMatcher
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.store.stored import Ref
from flight_recorder_proto.record_pb2 import Access
from flight_recorder_proto.vocabulary.manifest_ids import parse_manifest_id

_SHORTEST_ID = 7


@dataclass
class CommitOrigins:
    id: str
    origins: list[Origin] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    others: list[RunWrite] = field(default_factory=list)
    """Writes of its unmatched files, since their last commit, that had other content."""
    possible: list[RunWrite] = field(default_factory=list)
    """Writes that would account for a file, if they were made in this repository and on this branch."""
    cut: bool = False


def origins_of_commit(
    catalog: RunCatalog, commit: CommitFacts, max_writes: int, lines: LineOrigins
) -> CommitOrigins:
    """Raises BadInput if an abbreviated id names several recorded commits."""
    until = latest_write_before(commit.committed)
    recorded = _recorded_as(catalog, commit.id)
    found = CommitOrigins(max([commit.id, *(change.commit for _, change in recorded)], key=len))
    paths = {file.place.path for file in commit.files}
    for evidence, run, change in _commit_records(catalog, commit, recorded, until):
        writes = [written for written in change.writes if not paths or written.access.path in paths]
        found.origins.append(Origin(run, evidence, change.cutoff, change, writes, found.id))
    tied_runs = {origin.run.key for origin in found.origins}
    for file in commit.files:
        # A commit that changes only a file's mode brings in none of its content.
        if file.sha256 in file.before:
            continue
        evidence, matches, before = _match_by_content(catalog, file, until)
        by_content = [
            origin_of(run, written, evidence, found.id)
            for run, written in matches
            if not (tied_runs and written.change.commit)
        ]
        made = [written for _, written in matches if not written.change.commit]
        kept = list(islice(kept_origins(catalog, made, before, found.id), max_writes + 1))
        found.cut |= len(kept) > max_writes
        found.origins += [each for each in by_content + kept[:max_writes] if each.run.key not in tied_runs]
        if not matches and not tied_runs:
            _match_by_name(catalog, file, until - SECOND, max_writes, found)
        elif tied_runs and not made:
            # The run that committed it may have found the file removed, or edited with no hash, by another.
            _match_by_name(catalog, file, until - SECOND, max_writes, by_name := CommitOrigins(found.id))
            found.origins += [each for each in by_name.origins if each.run.key not in tied_runs]
            found.possible += [each for each in by_name.possible if each[0].key not in tied_runs]
            found.cut |= by_name.cut
        # Where the appends alone are too many to list, their lines would only add more.
        if file.sha256 and len(kept) <= max_writes:
            _match_by_lines(lines, file, until, found, tied_runs, is_explained=bool(matches or tied_runs))
    found.origins += _named_by_trailers(catalog, commit, {origin.run.key.name for origin in found.origins})
    return found


def _match_by_content(
    catalog: RunCatalog, file: FileState, until: int
) -> tuple[Evidence, list[RunWrite], list[str]]:
    """The evidence, the writes, and the versions from which the commit's change starts."""
    matcher = PlaceMatcher(file.place)
    if matches := best_matches(catalog, file, matcher, until):
        return "content", matches, file.before
    for result, base in file.unrebased.items():
        matches = best_matches(catalog, FileState(place=file.place, sha256=result), matcher, until)
        if matches := [(run, written) for run, written in matches if matcher.fit(written.access)]:
            return "patch", matches, [base]
    return "content", [], []


def _match_by_lines(
    lines: LineOrigins,
    file: FileState,
    until: int,
    found: CommitOrigins,
    tied_runs: set[RunKey],
    *,
    is_explained: bool,
) -> None:
    origins = lines.of_file(file, found.origins, until, found.id, is_explained=is_explained)
    found.origins += [origin for origin in origins if origin.run.key not in tied_runs]
    if origins and file.place.path in found.unmatched:
        used = {id(written) for origin in origins for written in origin.writes}
        found.unmatched.remove(file.place.path)
        found.others = [each for each in found.others if id(each[1]) not in used]
        found.possible = [each for each in found.possible if id(each[1]) not in used]


def _match_by_name(
    catalog: RunCatalog, file: FileState, until: int, limit: int, found: CommitOrigins
) -> None:
    """For what leaves no hash: a removal, an edit that a span only names, and the write of a killed agent."""
    matcher = PlaceMatcher(file.place)
    writes, is_cut = writes_at(catalog, matcher, limit, file.since * SECOND, until)
    history = [
        (run, written)
        for run, written in writes
        if not written.change.commit
        and not {written.access.sha256.hex(), written.access.result_sha256.hex()} & set(file.before)
    ]
    is_removed = not file.sha256 and bool(file.before)
    if is_removed:
        unsettled = [item for item in history[:1] if item[1].access.change == Access.CHANGE_REMOVE]
    else:
        unsettled = [] if file.trivial else list(takewhile(lambda item: not is_settled(item[1]), history))
    found.cut |= is_cut and len(unsettled) == len(writes)
    here = [(run, written) for run, written in unsettled if matcher.is_sure_of(written.access, run)]
    # What another branch has committed since may be that very write.
    exact = [(run, written) for run, written in here if written.began // SECOND > file.elsewhere]
    found.origins += [origin_of(run, written, "path", found.id) for run, written in exact]
    found.possible += here[len(exact) :] if exact else ()
    if not exact:
        found.unmatched.append(file.place.path)
        found.possible += unsettled
        found.others += [] if unsettled else history[:1]


def _recorded_as(catalog: RunCatalog, commit_id: str) -> list[tuple[RecordedRun, Change]]:
    refs = [ref for _, refs in catalog.snapshot.terms(index_terms.commit_term(commit_id)) for ref in refs]
    found = [
        (run, change) for run, change in _commits_at(catalog, refs) if change.commit.startswith(commit_id)
    ]
    if len({change.commit for _, change in found}) > 1:
        raise BadInput(f"Several recorded commits start with {commit_id}. Give more of the id.")
    if found:
        return found
    # Claude Code's telemetry may give the id as git printed it.
    short = [commit_id[:length] for length in range(_SHORTEST_ID, len(commit_id))]
    refs = catalog.snapshot.refs(*map(index_terms.commit_term, short)) if short else []
    return [(run, change) for run, change in _commits_at(catalog, refs) if change.commit in short]


def _commits_at(catalog: RunCatalog, refs: list[Ref]) -> Iterator[tuple[RecordedRun, Change]]:
    for stored in catalog.load(refs):
        for run in catalog.runs_at([stored.ref]):
            if (change := run.changes_by_ref.get(stored.ref)) and change.commit:
                yield run, change


def _commit_records(
    catalog: RunCatalog, commit: CommitFacts, recorded: list[tuple[RecordedRun, Change]], until: int
) -> Iterator[tuple[Evidence, RecordedRun, Change]]:
    """The commit's own record, those of the commits that it rewrites, and those with its patch."""
    yield from (("commit", run, change) for run, change in recorded)
    patch_id = commit.patch_id or next((change.stored.record.commit.patch_id for _, change in recorded), "")
    seen = {change.commit for _, change in recorded}
    pending = [change for _, change in recorded]
    while pending:
        rewritten = set(pending.pop().stored.record.commit.rewrites) - seen
        seen |= rewritten
        for run, change in _commits_at(
            catalog, catalog.snapshot.refs(*map(index_terms.commit_term, rewritten))
        ):
            pending.append(change)
            is_same_patch = patch_id and change.stored.record.commit.patch_id == patch_id
            yield "patch" if is_same_patch else "commit", run, change
    if not commit.patch_id:
        return
    twins = [
        (run, change)
        for run, change in _commits_at(
            catalog, catalog.snapshot.refs(index_terms.patch_term(commit.patch_id))
        )
        if change.commit not in seen and change.stored.record.commit.patch_id == commit.patch_id
    ]
    # Two runs can make the same change independently, so the message chooses between them where it can.
    names = {trailer.run for trailer in commit.trailers}
    chosen = [(run, change) for run, change in twins if run.key.name in names]
    if not chosen and not recorded:
        chosen = [
            (run, change)
            for run, change in twins
            if change.began <= until and change.stored.record.commit.repo in ("", *commit.repos)
        ]
    yield from (("patch", run, change) for run, change in chosen)


def _named_by_trailers(catalog: RunCatalog, commit: CommitFacts, verified: set[str]) -> Iterator[Origin]:
    for trailer in commit.trailers:
        if trailer.run not in verified:
            named = parse_manifest_id(trailer.read_manifest or "")
            for run in catalog.runs_named(trailer.run) or [RecordedRun(RunKey("", trailer.run), [])]:
                cutoff = named.cutoff_unix_nano if named and named.run == trailer.run else run.cutoff
                yield Origin(run, "trailer", cutoff, commit=commit.id)
