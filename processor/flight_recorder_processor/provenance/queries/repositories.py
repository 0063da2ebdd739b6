"""The repositories that the log names, each with commits by which a clone can tell that it is the same."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from flight_recorder_processor.provenance.answers import RecordedRepositories
from flight_recorder_processor.records.index_terms import REPOSITORY_AT, repository_term
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Ref

MAX_REPOSITORIES = 1000
COMMITS_EACH = 64

_WHOLE_TERM = re.compile(rb".([^\0]+)\0([0-9a-f]{40}|[0-9a-f]{64})")


def recorded_repositories(snapshot: Snapshot) -> RecordedRepositories:
    answer = RecordedRepositories(scoped_to=snapshot.caller.owner if snapshot.scoped else None, commits={})
    for prefix in _prefixes(snapshot):
        visible = (term for term, refs in snapshot.terms(prefix) if _is_visible(snapshot, term, refs))
        # Terms are in the order of their commits' ids, so the first are a sample from all of the history.
        found = list(islice(filter(None, map(_WHOLE_TERM.fullmatch, visible)), COMMITS_EACH))
        if found and len(answer.commits) == MAX_REPOSITORIES:
            answer.is_cut = True
            break
        if found:
            answer.commits[found[0][1].decode()] = [match[2].decode() for match in found]
    return answer


def _prefixes(snapshot: Snapshot) -> Iterator[bytes]:
    """One for each repository. Descending, so that folders, of which sandboxes make many, come last."""
    high = REPOSITORY_AT + b"\xff"
    while last := next(snapshot.terms(REPOSITORY_AT, high, descending=True), None):
        high = last[0].partition(b"\0")[0]
        yield high + b"\0"


def _is_visible(snapshot: Snapshot, term: bytes, refs: list[Ref]) -> bool:
    if not snapshot.scoped:
        return True
    records = (stored.record for ref in refs for stored in snapshot.load([ref]))
    return any(
        term in map(repository_term, chain(each.reads, each.writes, [each.subject])) for each in records
    )
