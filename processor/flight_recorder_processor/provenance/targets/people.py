"""A person, as a question names them and as records may."""

from flight_recorder_processor.privacy.digest_key import DigestKey


def spellings_of(person: str | None, digest_key: DigestKey | None) -> list[str]:
    """An id or an e-mail address, and its pseudonym. None of them for a blank."""
    person = (person or "").strip()
    if not person:
        return []
    return [person, digest_key.pseudonym(person)] if digest_key else [person]
