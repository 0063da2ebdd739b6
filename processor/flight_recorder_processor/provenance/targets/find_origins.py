"""Finds the origins of what `explain` was asked about, and notes what it looked for."""

import re
from dataclasses import dataclass, field
from itertools import islice
from typing import get_args

from flight_recorder_processor.base.errors import BadInput, NotFound
from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.provenance.answers import (
    Evidence,
    ExplainedCommit,
    Explanation,
    Unknown,
)
from flight_recorder_processor.provenance.influence.unhashed_edits import earlier_version
from flight_recorder_processor.provenance.questions import CommitFacts, ExplainQuestion, FileState
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import Written
from flight_recorder_processor.provenance.runs.describe import describe_other_writes
from flight_recorder_processor.provenance.runs.gap_scopes import Sought
from flight_recorder_processor.provenance.runs.identity import is_trivial
from flight_recorder_processor.provenance.targets.commit_origins import origins_of_commit
from flight_recorder_processor.provenance.targets.committed_files import facts_on_record
from flight_recorder_processor.provenance.targets.folder_entries import writers_around
from flight_recorder_processor.provenance.targets.lines.claims import latest_write_before
from flight_recorder_processor.provenance.targets.lines.matching import is_distinctive
from flight_recorder_processor.provenance.targets.lines.origins import LineOrigins, as_origin, lines_left
from flight_recorder_processor.provenance.targets.lines.search import NO_KEY
from flight_recorder_processor.provenance.targets.near_matches import near_matches, same_files
from flight_recorder_processor.provenance.targets.origins import (
    Origin,
    is_settled,
    kept_origins,
    origins_of_content,
    origins_of_file,
    origins_of_record,
)
from flight_recorder_processor.provenance.targets.places import place_named
from flight_recorder_processor.provenance.targets.spelling import commit_in, hash_named, may_be_hash
from flight_recorder_processor.records.index_terms import LAST_ORDINAL
from flight_recorder_processor.store.stored import Ref, Stored
from flight_recorder_proto.vocabulary.kinds import kind_name

COMMIT_ID = re.compile(r"[0-9a-f]{7,64}")
STRENGTH = {evidence: rank for rank, evidence in enumerate(get_args(Evidence))}
_NOWHERE = "but no hash shows that it was this file, in this folder and on this branch"
_LINE_NOTES = {
    "rewritten": "This is the first recorded write with the line. What the file held before it is not known.",
    "moved": "The line was moved or copied here from {}.",
    "adjacent": "The line is blank, punctuation or a secret, so it goes with the lines around it.",
}


@dataclass
class OriginSearch:
    answer: Explanation
    max_writes: int
    lines: LineOrigins
    origins: list[Origin] = field(default_factory=list)
    unexplained_until: int | None = None
    """Set if some of the target has no recorded origin: a gap before this time could hide it."""
    unexplained: list[Sought] = field(default_factory=list)
    """Where that was written, if the question tells."""


def find_origins(catalog: RunCatalog, question: ExplainQuestion, search: OriginSearch) -> None:
    answer = search.answer
    if question.line:
        _search_line(catalog, question, question.line, search)
    else:
        _search_target(catalog, question, search)
    unknown, is_cut = search.lines.listed()
    named = {(each.owner, each.run) for each in answer.unknown}
    named |= {(origin.run.key.owner, origin.run.key.name) for origin in search.origins}
    answer.unknown += [each for each in unknown if (each.owner, each.run) not in named]
    answer.cut += ["unknown"] * is_cut
    answer.notes += [NO_KEY] * bool(unknown and search.lines.key is None)


def _search_line(
    catalog: RunCatalog, question: ExplainQuestion, file: FileState, search: OriginSearch
) -> None:
    answer, commit = search.answer, next(iter(question.commits or ()), None)
    lines = search.lines.search(file, latest_write_before(commit.committed if commit else None))
    answer.looked_for.append("a write that added the line")
    authors = lines.authors()
    for author in authors.values():
        search.origins.append(as_origin(author.write, commit.id if commit else ""))
        search.lines.note_rivals([author])
        answer.commits += [ExplainedCommit(commit.id, {author.write[0].key.name: "lines"})] if commit else []
        if author.evidence in _LINE_NOTES:
            answer.notes.append(_LINE_NOTES[author.evidence].format(author.write[1].access.path))
    if authors:
        return
    left = lines_left(file, authors)
    doubts = LineOrigins(catalog, search.lines.key)
    # New formatting leaves no hash of its own, and the text may be of any age.
    is_reformatted = file.lines is not None and file.lines.is_reformatted
    doubts.note(lines.possible_writers(left, 0 if is_reformatted else file.since * SECOND))
    _search_target(catalog, question, search)
    search.lines.unknown = doubts.unknown
    if is_reformatted or not (left and all(map(is_distinctive, left))):
        return
    # A write whose lines were all compared did not add this one, though the file as a whole is its work.
    count = len(search.origins)
    search.origins = [
        each for each in search.origins if not (each.writes and all(map(lines.is_compared, each.writes)))
    ]
    names = {origin.run.key.name for origin in search.origins}
    for each in answer.commits:
        each.runs = {run: evidence for run, evidence in each.runs.items() if run in names}
    if count and not search.origins:
        answer.cut = [name for name in answer.cut if name != "runs"]
        answer.notes.append("Runs wrote other lines of this file, but none is recorded as adding this one.")
        search.unexplained_until = latest_write_before(commit.committed if commit else None)
        search.unexplained.append(Sought.at(file.place))


def _search_target(catalog: RunCatalog, question: ExplainQuestion, search: OriginSearch) -> None:
    target = commit_in(question.target) or question.target
    if question.commits is not None:
        _search_commits(catalog, question.commits, search)
    elif question.file:
        _search_file(catalog, question.file, search)
        _search_by_name(catalog, target, question.file, search)
    elif target.startswith("seq:"):
        stored = _record_named(catalog, target)
        search.origins = origins_of_record(catalog, stored)
        search.answer.looked_for.append(f"the run of record {stored.seq}, a {kind_name(stored.record.kind)}")
    elif target.lower().startswith("sha256:"):
        _search_content(catalog, target, search)
    elif COMMIT_ID.fullmatch(target.lower()):
        _search_commits(catalog, [CommitFacts(id=target.lower())], search)
        if not search.origins and may_be_hash(target) and hash_named(catalog, target):
            search.answer.commits, search.unexplained_until = [], None
            _search_content(catalog, target, search)
    else:
        _search_file(catalog, file := FileState(place=place_named(target)), search)
        _search_by_name(catalog, target, file, search)


def _record_named(catalog: RunCatalog, target: str) -> Stored:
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


def _search_content(catalog: RunCatalog, target: str, search: OriginSearch) -> None:
    digest = hash_named(catalog, target)
    if digest is None:
        search.answer.looked_for.append(f"writes with content whose hash starts {target}")
        search.unexplained_until = LAST_ORDINAL
        return
    search.origins = origins_of_content(catalog, digest)
    _add_kept(catalog, search)
    search.answer.looked_for.append(f"writes with the content sha256:{digest.hex()}")
    if is_trivial(digest):
        search.answer.notes.append("That content is trivial, so it is no evidence.")
    if not search.origins:
        search.unexplained_until = LAST_ORDINAL


def _search_file(catalog: RunCatalog, file: FileState, search: OriginSearch) -> None:
    answer, place = search.answer, file.place
    search.origins, answer.content, others, is_cut = origins_of_file(catalog, file, search.max_writes)
    _add_kept(catalog, search)
    if file.sha256 and "runs" not in answer.cut:
        is_explained = answer.content == "matches"
        search.origins += search.lines.of_file(file, search.origins, LAST_ORDINAL, is_explained=is_explained)
    used = set(map(id, _writes(search)))
    answer.other_writes = describe_other_writes(item for item in others if id(item[1]) not in used)
    # Edits that left no hash may have kept the last version that has one.
    if search.origins and not any(map(is_settled, _writes(search))):
        answer.unknown += [earlier_version(run, written) for run, written in others[:1] if written.is_hashed]
    if any(
        written.access.moved_by_git and written.access.sha256.hex() == file.sha256 for _, written in others
    ):
        answer.notes.append(
            "A run put its present content in place with git, which does not make it the author."
        )
    elif answer.content == "differs":
        answer.notes.append("Its present content matches no recorded write: something unrecorded changed it.")
    answer.cut += ["other_writes" if others else "runs"] * is_cut
    where = f" in {place.repos[0]}" if place.repos else ""
    answer.looked_for.append(
        f"writes of {place.absolute[0] if place.absolute and not where else place.path}{where}"
    )
    if file.sha256 and not file.trivial:
        answer.looked_for.append(f"writes of its present content, sha256:{file.sha256}")
    if answer.content == "unchecked":
        reason = "The write has no recorded hash" if file.sha256 else "The file was not at hand"
        answer.notes.append(f"{reason}, so only the name ties them. It may have changed since.")
    if answer.content != "matches":
        answer.unknown += writers_around(catalog, place)
    search.unexplained_until = None if search.origins else LAST_ORDINAL
    search.unexplained.append(Sought.at(place))


def _search_by_name(catalog: RunCatalog, typed: str, file: FileState, search: OriginSearch) -> None:
    """For a file of which no write was found. One that is at hand is never taken for another."""
    answer = search.answer
    if search.origins or answer.other_writes:
        return
    places = [] if file.sha256 else same_files(catalog, typed, file.place, written=True)
    if len(places) == 1:
        answer.notes.append(f"Nothing was written as {typed}, so this is about {places[0].path}.")
        _search_file(catalog, FileState(place=places[0]), search)
    else:
        answer.differences = near_matches(catalog, file.place.path, written=True)
        answer.near_matches = list(answer.differences)


def _writes(search: OriginSearch) -> list[Written]:
    return [written for origin in search.origins for written in origin.writes]


def _add_kept(catalog: RunCatalog, search: OriginSearch) -> None:
    kept = list(islice(kept_origins(catalog, _writes(search)), search.max_writes + 1))
    search.origins += kept[: search.max_writes]
    search.answer.cut += ["runs"] * (len(kept) > search.max_writes)


def _search_commits(catalog: RunCatalog, commits: list[CommitFacts], search: OriginSearch) -> None:
    answer = search.answer
    for commit in commits:
        found = origins_of_commit(catalog, commit, search.max_writes, search.lines)
        own = next((each.change for each in found.origins if each.evidence == "commit"), None)
        if own and own.writes and commit == CommitFacts(id=commit.id):
            facts = facts_on_record(catalog, found.id, own, search.max_writes)
            found = origins_of_commit(catalog, facts, search.max_writes, search.lines)
        origins = found.origins
        search.origins += origins
        answer.cut += ["runs"] * found.cut
        answer.other_writes += describe_other_writes(found.others)
        answer.unknown += [
            Unknown(run.key.name, "same_name", f"it changed {written.access.path}, {_NOWHERE}", run.key.owner)
            for run, written in found.possible
        ]
        weakest_first = sorted(origins, key=lambda origin: STRENGTH[origin.evidence], reverse=True)
        if origins or not commit.optional:
            runs = {origin.run.key.name: origin.evidence for origin in weakest_first}
            answer.commits.append(ExplainedCommit(found.id, runs, found.unmatched))
        if not commit.optional and all(origin.evidence == "trailer" for origin in origins):
            search.unexplained_until = max(
                search.unexplained_until or 0, latest_write_before(commit.committed)
            )
            anywhere = Sought(".", tuple(commit.repos)) if commit.repos else Sought()
            search.unexplained += [Sought.at(file.place) for file in commit.files] or [anywhere]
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
    if any(file.lines for commit in commits for file in commit.files):
        answer.looked_for.append("earlier writes of the lines that it added")
    if any(commit.repos for commit in commits):
        answer.looked_for.append("Run: trailers")
