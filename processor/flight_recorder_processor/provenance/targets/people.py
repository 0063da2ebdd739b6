"""A person, as a question names them and as records may."""

from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance.influence.index import open_index
from flight_recorder_processor.provenance.influence.labels import label_group
from flight_recorder_processor.store.snapshot import Snapshot


def spellings_of(person: str | None, digest_key: DigestKey | None) -> list[str]:
    """An id or an e-mail address, and its pseudonym. None of them for a blank."""
    person = (person or "").strip()
    names = [person, person.lower()] if "@" in person else [person] * bool(person)
    return list(dict.fromkeys([*names, *(map(digest_key.pseudonym, names) if digest_key else ())]))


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
