"""Ties a commit to the runs behind it: by its id, its patch, its files' content, or only its message."""

from collections.abc import Iterator
from typing import NamedTuple

from flight_recorder_processor import terms
from flight_recorder_processor.errors import BadInput
from flight_recorder_processor.provenance.answers import Evidence
from flight_recorder_processor.provenance.catalog import Catalog
from flight_recorder_processor.provenance.changes import Change
from flight_recorder_processor.provenance.membership import RunKey
from flight_recorder_processor.provenance.origins import Origin, best_matches, origin_of
from flight_recorder_processor.provenance.places import PlaceMatcher
from flight_recorder_processor.provenance.questions import CommitFacts
from flight_recorder_processor.provenance.run import Run
from flight_recorder_processor.stored import Ref
from flight_recorder_processor.times import SECOND
from flight_recorder_proto.manifest_ids import parse_manifest_id

# Git keeps whole seconds, and the committer's clock need not be the agent's.
_COMMIT_TIME_SLACK = 2 * SECOND


class CommitOrigins(NamedTuple):
    id: str
    origins: list[Origin]
    unmatched: list[str]


def latest_possible_write(commit: CommitFacts) -> int:
    return commit.committed * SECOND + _COMMIT_TIME_SLACK if commit.committed else terms.LAST_ORDINAL


def origins_of_commit(catalog: Catalog, commit: CommitFacts) -> CommitOrigins:
    """Raises BadInput if an abbreviated id names several recorded commits."""
    until = latest_possible_write(commit)
    recorded = _recorded_as(catalog, commit.id)
    commit_id = recorded[0][1].commit if recorded else commit.id
    paths = {file.place.path for file in commit.files}
    origins = []
    for evidence, run, change in _commit_records(catalog, commit, recorded, until):
        writes = [written for written in change.writes if not paths or written.access.path in paths]
        origins.append(Origin(run, evidence, change.cutoff, change, writes, commit_id))
    is_tied, unmatched = bool(origins), []
    tied_runs = {origin.run.key for origin in origins}
    for file in commit.files:
        matches = best_matches(catalog, file, PlaceMatcher(file.place), until)
        origins += [
            origin_of(run, written, "content", commit_id)
            for run, written in matches
            if run.key not in tied_runs and not (is_tied and written.change.commit)
        ]
        if not matches and not is_tied:
            unmatched.append(file.place.path)
    origins += _named_by_trailers(catalog, commit, {origin.run.key.name for origin in origins})
    return CommitOrigins(commit_id, origins, unmatched)


def _recorded_as(catalog: Catalog, commit_id: str) -> list[tuple[Run, Change]]:
    refs = [ref for _, refs in catalog.snapshot.terms(terms.commit_term(commit_id)) for ref in refs]
    found = [
        (run, change) for run, change in _commits_at(catalog, refs) if change.commit.startswith(commit_id)
    ]
    if len({change.commit for _, change in found}) > 1:
        raise BadInput(f"Several recorded commits start with {commit_id}. Give more of the id.")
    return found


def _commits_at(catalog: Catalog, refs: list[Ref]) -> Iterator[tuple[Run, Change]]:
    for stored in catalog.load(refs):
        for run in catalog.runs_at([stored.ref]):
            if (change := run.changes_by_ref.get(stored.ref)) and change.commit:
                yield run, change


def _commit_records(
    catalog: Catalog, commit: CommitFacts, recorded: list[tuple[Run, Change]], until: int
) -> Iterator[tuple[Evidence, Run, Change]]:
    """The commit's own record, those of the commits that it rewrites, and those with its patch."""
    yield from (("commit", run, change) for run, change in recorded)
    patch_id = commit.patch_id or next((change.stored.record.commit.patch_id for _, change in recorded), "")
    seen = {change.commit for _, change in recorded}
    pending = [change for _, change in recorded]
    while pending:
        rewritten = set(pending.pop().stored.record.commit.rewrites) - seen
        seen |= rewritten
        for run, change in _commits_at(catalog, catalog.snapshot.refs(*map(terms.commit_term, rewritten))):
            pending.append(change)
            is_same_patch = patch_id and change.stored.record.commit.patch_id == patch_id
            yield "patch" if is_same_patch else "commit", run, change
    if not commit.patch_id:
        return
    twins = [
        (run, change)
        for run, change in _commits_at(catalog, catalog.snapshot.refs(terms.patch_term(commit.patch_id)))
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


def _named_by_trailers(catalog: Catalog, commit: CommitFacts, verified: set[str]) -> Iterator[Origin]:
    for trailer in commit.trailers:
        if trailer.run not in verified:
            named = parse_manifest_id(trailer.read_manifest or "")
            for run in catalog.runs_named(trailer.run) or [Run(RunKey("", trailer.run), [])]:
                cutoff = named.cutoff_unix_nano if named and named.run == trailer.run else run.cutoff
                yield Origin(run, "trailer", cutoff, commit=commit.id)
