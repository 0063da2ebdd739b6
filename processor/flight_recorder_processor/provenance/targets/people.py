"""A person, as a question names them and as records may."""

import heapq
import re
from collections.abc import Iterator

from flight_recorder_processor.privacy.digest_key import PSEUDONYM_PREFIX, DigestKey
from flight_recorder_processor.provenance.influence.index import RunIndex, open_index
from flight_recorder_processor.provenance.influence.labels import ALL, WORDY, label_group
from flight_recorder_processor.provenance.influence.search_keys import positions_holding, searched_text
from flight_recorder_processor.provenance.influence.summaries import ID_BYTES
from flight_recorder_processor.records.index_terms import tag
from flight_recorder_processor.store.snapshot import Snapshot

LATEST_PEOPLE = 200
"""No index may hold an erasable name, so each costs the reading of a run."""

_PSEUDONYM = re.compile(PSEUDONYM_PREFIX.encode() + rb"[0-9a-f]{32}")


def spellings_of(person: str | None, digest_key: DigestKey | None) -> list[str]:
    """An id or an e-mail address, and its pseudonym. None of them for a blank."""
    person = (person or "").strip()
    names = [person, person.lower()] if "@" in person else [person] * bool(person)
    return list(dict.fromkeys([*names, *(map(digest_key.pseudonym, names) if digest_key else ())]))


def latest_people(index: RunIndex) -> dict[str, str]:
    """The name behind each of the latest pseudonyms in the caller's own runs, unless it was erased."""
    people: dict[str, str] = {}
    for pseudonym, run in _pseudonyms_in_own_runs(index):
        if pseudonym not in people and (summary := index.graph.run(run)):
            people[pseudonym] = index.catalog.person(pseudonym, index.catalog.run(summary.key).records) or ""
            index.catalog.release()
            if len(people) == LATEST_PEOPLE:
                break
    return {pseudonym: name for pseudonym, name in people.items() if name != pseudonym}


def _pseudonyms_in_own_runs(index: RunIndex) -> Iterator[tuple[str, bytes]]:
    """Newest first, each with the id of its run."""
    rows, own, end = index.graph.rows, tag(index.catalog.snapshot.caller.owner), 8 + ID_BYTES
    prefix = PSEUDONYM_PREFIX.encode()
    has_none = positions_holding(rows, prefix) == set()
    terse = () if has_none else rows.scan(label_group(ALL), descending=True, containing=prefix)
    wordy = (
        key + searched_text(summary)
        for key in rows.scan(label_group(WORDY), descending=True, containing=own)
        if (summary := index.graph.run(key[8:end]))
    )
    for key in heapq.merge(terse, wordy, reverse=True):
        if key.startswith(own, end):
            yield from ((found.decode(), key[8:end]) for found in _PSEUDONYM.findall(key, end))


def recorded_owner(snapshot: Snapshot, owner: str | None, digest_key: DigestKey | None) -> str | None:
    """The spelling under which that owner has runs, if there is one that the caller may see."""
    spellings = spellings_of(owner, digest_key)
    if not spellings:
        return None
    if snapshot.scoped:
        return snapshot.caller.owner if snapshot.caller.owner in spellings else owner
    with open_index(snapshot) as index:
        used = (each for each in spellings if any(index.graph.rows.scan(label_group(f"owner {each}"))))
        return next(used, owner)
