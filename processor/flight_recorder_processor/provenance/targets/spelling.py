"""The other ways to write a target that name the same thing."""

import re
import unicodedata
from urllib.parse import quote, unquote

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.patterns import without_tracking
from flight_recorder_processor.records import index_terms

_FORGE_COMMIT = re.compile(r"(?i)https?://[^?#]+/commits?/([0-9a-f]{7,64})(?:\.diff|\.patch|/)?(?:[?#].*)?")
_HASH = re.compile(r"(?i)(?:sha256:)?([0-9a-f]{8,64})(?:…|\.\.\.)?")
_ESCAPED_LETTERS = re.compile(r"(?i)(?:%[89a-f][0-9a-f])+")
_TERM_HEX_DIGITS = 16


def accent_forms(text: str) -> list[str]:
    """As given, composed and decomposed: macOS hands out the one, and keyboards the other."""
    return list(dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]))


def url_forms(url: str) -> list[str]:
    plain = _ESCAPED_LETTERS.sub(lambda found: _unescaped(found[0]), url)
    forms = [url, *accent_forms(plain)]
    return list(dict.fromkeys([*forms, *map(without_tracking, forms)]))


def commit_in(address: str) -> str | None:
    """Of a commit's page on GitHub, GitLab, Bitbucket, Gitea and their like."""
    found = _FORGE_COMMIT.fullmatch(address.strip())
    return found[1].lower() if found else None


def hash_named(catalog: RunCatalog, target: str) -> bytes | None:
    """A whole hash, or the recorded one that starts so. None if there is no such one. Raises BadInput."""
    found = _HASH.fullmatch(target)
    if found is None:
        raise BadInput(f"{target!r} is not a hash. Write sha256: and 8 to 64 hex digits.")
    start = found[1].lower()
    if len(start) == 64:
        return bytes.fromhex(start)
    low, high = (bytes.fromhex(start[:_TERM_HEX_DIGITS].ljust(_TERM_HEX_DIGITS, digit)) for digit in "0f")
    digests: set[bytes] = set()
    for term_of in (index_terms.read_hash_term, index_terms.write_hash_prefix, index_terms.kept_prefix):
        for term, refs in catalog.snapshot.terms(term_of(low), term_of(high) + b"\xff" * 9):
            # A term is anyone's. Only a record that the caller may see can vouch for a hash.
            records = (stored.record for ref in refs for stored in catalog.snapshot.load([ref]))
            if not any(term.startswith(term_of(known)) for known in digests) and (
                record := next(records, None)
            ):
                for access in (*record.reads, *index_terms.written_by(record)):
                    hashes = access.sha256, access.result_sha256, access.kept_sha256
                    digests.update(each for each in hashes if each.hex().startswith(start))
    if len(digests) > 1:
        raise BadInput(f"Several recorded hashes start with {start}. Give more of it.")
    return next(iter(digests), None)


def may_be_hash(target: str) -> bool:
    return _HASH.fullmatch(target) is not None


def _unescaped(escapes: str) -> str:
    text = unquote(escapes)
    return text if quote(text) == escapes.upper() else escapes
