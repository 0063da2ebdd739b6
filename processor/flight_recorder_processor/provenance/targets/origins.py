"""Ties a file, a hash or a record to the runs behind it, by the best evidence there is."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

from flight_recorder_processor.provenance.answers import Evidence
from flight_recorder_processor.provenance.influence.appends import Kept, best_writer
from flight_recorder_processor.provenance.questions import FileState
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import Change, Written, cutoff_after
from flight_recorder_processor.provenance.runs.identity import is_trivial, telling_hashes
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.provenance.targets.places import PlaceMatcher
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto.record_pb2 import Access

_MAX_WRITES_OF_CONTENT = 20
# Each costs a run, and only the first can account for a file as it is.
_SETTLED_WRITES = 5


@dataclass
class Origin:
    run: RecordedRun
    evidence: Evidence
    cutoff: int
    change: Change | None = None
    writes: list[Written] = field(default_factory=list)
    commit: str = ""
    """The commit that was asked about."""
    since_versions: frozenset[bytes] = frozenset()
    """For kept text: the versions from which the change starts."""


class FileOrigins(NamedTuple):
    origins: list[Origin]
    content: Literal["matches", "differs", "unchecked"] | None
    others: list[tuple[RecordedRun, Written]]
    cut: bool


def origins_of_record(catalog: RunCatalog, stored: Stored) -> list[Origin]:
    key = catalog.key_of(stored)
    if key is None:
        return []
    run = catalog.run(key)
    if change := run.changes_by_ref.get(stored.ref):
        return [Origin(run, "record", change.cutoff, change, change.writes, change.commit)]
    return [Origin(run, "record", cutoff_after(stored.record))]


def origins_of_content(catalog: RunCatalog, digest: bytes) -> list[Origin]:
    writes = islice(_writes_of_content(catalog, digest, index_terms.LAST_ORDINAL), _MAX_WRITES_OF_CONTENT)
    return [origin_of(run, written, "content") for run, written in writes]


def origins_of_file(catalog: RunCatalog, file: FileState, limit: int) -> FileOrigins:
    matcher = PlaceMatcher(file.place)
    history, cut = writes_at(catalog, matcher, limit)
    present = bytes.fromhex(file.sha256 or "")
    matching = best_matches(catalog, file, matcher, index_terms.LAST_ORDINAL)
    unsettled = list(_unsettled(history, present, [written for _, written in matching]))
    # A commit stands in only where no write of the file itself is recorded.
    if any(not written.change.commit for _, written in [*matching, *unsettled]):
        matching = [(run, written) for run, written in matching if not written.change.commit]
    origins = [origin_of(run, written, "content") for run, written in matching]
    origins += [origin_of(run, written, "path") for run, written in unsettled]
    used = {id(written) for origin in origins for written in origin.writes}
    others = [(run, written) for run, written in history if id(written) not in used]
    if matching or (present and any(written.access.sha256 == present for _, written in unsettled)):
        return FileOrigins(origins, "matches", others, cut)
    return FileOrigins(origins, "unchecked" if origins else "differs" if history else None, others, cut)


def _unsettled(
    history: list[tuple[RecordedRun, Written]], present: bytes, matching: list[Written]
) -> Iterator[tuple[RecordedRun, Written]]:
    """The latest writes, as far back as nothing shows that their content is gone."""
    is_first = True
    for run, written in history:
        if any(written is match for match in matching):
            if written.change.commit:
                continue
            return
        if matching and written.is_unwatched and written.access.sha256 == present:
            continue
        if written.access.moved_by_git:
            return
        if not is_settled(written):
            yield run, written
        elif written.change.commit and (not present or written.access.sha256 == present):
            if is_first and not any(other is run and not each.change.commit for other, each in history):
                yield run, written
                return
            continue
        else:
            if is_first and (not present or written.access.sha256 == present):
                yield run, written
            return
        is_first = False


def is_settled(written: Written) -> bool:
    """Whether the records show what the write left behind."""
    is_removal = written.access.change == Access.CHANGE_REMOVE and written.change.status != "unknown"
    return written.is_hashed or is_removal


def writes_at(
    catalog: RunCatalog,
    matcher: PlaceMatcher,
    limit: int,
    since: int = 0,
    until: int = index_terms.LAST_ORDINAL,
) -> tuple[list[tuple[RecordedRun, Written]], bool]:
    """The latest writes in that time, and whether there are more. `limit` bounds those with no hash."""
    prefixes = index_terms.write_name_prefixes(matcher.names, matcher.repos)
    found: list[tuple[RecordedRun, Written]] = []
    settled, cut = 0, False
    for run, written in catalog.writes_under(prefixes, until=until):
        if written.cutoff <= since:
            break
        if matcher.fit(written.access):
            if cut := settled == _SETTLED_WRITES or len(found) - settled == limit:
                break
            found.append((run, written))
            settled += is_settled(written) and not written.change.commit
    exact = [(run, written) for run, written in found if matcher.fit(written.access) == "exact"]
    return sorted(exact or found, key=lambda item: item[1].cutoff, reverse=True), cut


def _writes_of_content(
    catalog: RunCatalog, digest: bytes, until: int
) -> Iterator[tuple[RecordedRun, Written]]:
    for run, written in catalog.writes_under([index_terms.write_hash_prefix(digest)], until=until):
        is_own = written.access.change != Access.CHANGE_REMOVE and not written.access.moved_by_git
        if is_own and digest in telling_hashes(written.access):
            yield run, written


def best_matches(
    catalog: RunCatalog, file: FileState, matcher: PlaceMatcher, until: int
) -> list[tuple[RecordedRun, Written]]:
    """The latest write, and the latest commit, of the file's content: at its own path if there is one."""
    digest = bytes.fromhex(file.sha256 or "")
    if not digest or file.trivial or is_trivial(digest):
        return []
    commits: list[tuple[RecordedRun, Written]] = []

    def writes() -> Iterator[tuple[RecordedRun, Written]]:
        for run, written in _writes_of_content(catalog, digest, until):
            # Outside any repository, a file may be a copy from one. Inside, another's files are not its own.
            repo = written.access.repo
            if repo and file.place.repos and not matcher.is_in_repository(repo):
                continue
            if written.change.commit:
                commits.append((run, written))
            elif matcher.fit(written.access) or not matcher.was_read_by(run, written.cutoff, [digest]):
                yield run, written

    found = [best_writer(each, lambda access: bool(matcher.fit(access))) for each in (writes(), commits)]
    return [item for item in found if item]


def kept_origins(
    catalog: RunCatalog, writes: Iterable[Written], before: Iterable[str] = (), commit: str = ""
) -> Iterator[Origin]:
    """The earlier writes whose text these kept, back to one of the versions in `before`."""
    kept, stop_at = Kept(catalog), frozenset(map(bytes.fromhex, before))
    seen: set[int] = set()
    for written in writes:
        for run, earlier in kept.before(written, seen, stop_at):
            origin = origin_of(run, earlier, "kept", commit)
            origin.since_versions = stop_at
            yield origin


def origin_of(run: RecordedRun, written: Written, evidence: Evidence, commit: str = "") -> Origin:
    if written.change.status == "unknown":
        evidence = "intent"
    return Origin(run, evidence, written.cutoff, written.change, [written], commit)
