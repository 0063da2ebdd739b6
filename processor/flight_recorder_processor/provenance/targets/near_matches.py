"""Recorded names that resemble a target which matched nothing."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice

from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.store.stored import Ref
from flight_recorder_proto.resources import is_url, split_url

_UNTELLING_WORDS = frozenset(["http", "https", "www", "com", "org", "net", "html", "redacted"])
_NEAR_MATCHES = 5
_NEAR_WORDS = 3
_NEAR_TERMS_PER_WORD = 500
_MAX_HOSTS = 500
_WEB = b"http"


def near_matches(catalog: RunCatalog, text: str) -> list[str]:
    """Recorded names that share words with `text`, such as an API's URL for a browser's."""
    wanted = index_terms.name_text(split_url(text)[0] if is_url(text) else text)
    words = _words_of(wanted)
    candidates: dict[bytes, list[Ref]] = {}
    for prefix, word in _searches(catalog, wanted, words):
        for term, refs in islice(catalog.snapshot.terms(prefix, containing=word), _NEAR_TERMS_PER_WORD):
            candidates.setdefault(index_terms.name_in(term), []).extend(refs)

    def shared_words(name: bytes) -> int:
        return sum(word in name for word in words)

    visible = (
        (name, path)
        for name in sorted(candidates, key=lambda name: (-shared_words(name), len(name), name))
        if shared_words(name) and (path := _recorded_name(catalog, name, candidates[name]))
    )
    nearest = sorted(
        islice(visible, 10 * _NEAR_MATCHES),
        key=lambda item: (-shared_words(item[0]), -SequenceMatcher(None, wanted, item[0]).ratio()),
    )
    return [path for _, path in nearest[:_NEAR_MATCHES]]


def _recorded_name(catalog: RunCatalog, name: bytes, refs: list[Ref]) -> str | None:
    # A term is anyone's. Only a record that the caller may see can vouch for a name.
    paths = (access.path for ref in refs for stored in catalog.load([ref]) for access in stored.record.reads)
    return next((path for path in paths if index_terms.name_text(path) == name), None)


def _words_of(name: bytes) -> list[bytes]:
    words = re.findall(r"[^\W_]{3,}|\d{2}", name.decode(errors="ignore"))
    return [word.encode() for word in dict.fromkeys(words) if word not in _UNTELLING_WORDS]


def _searches(catalog: RunCatalog, wanted: bytes, words: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each a prefix of terms and a word in them. A search reads its whole prefix, so they are kept narrow."""
    if not (site := _site_of(wanted)):
        # Of a path, the file's own name tells most.
        word = max(_words_of(wanted.rpartition(b"/")[2]) or words, key=len, default=None)
        yield from ((prefix, word) for prefix in index_terms.READ_PREFIXES if word)
        return
    site_words = _words_of(site)
    path_words = [word for word in words if word not in site_words][-_NEAR_WORDS:]
    related = [
        each for each in _sites(catalog) if any(word in each for word in site_words) or each[1:] == site
    ]
    yield from ((each, word) for each in related for word in (b"", *path_words))
    # A mirror shares only the path.
    if word := max(path_words, key=len, default=None):
        yield from ((prefix + _WEB, word) for prefix in index_terms.READ_PREFIXES)


def _site_of(name: bytes) -> bytes:
    match = re.match(rb"https?://[^/]*/", name)
    return match[0] if match else b""


def _sites(catalog: RunCatalog) -> Iterator[bytes]:
    """The prefix of each site's terms, found by skipping from one to the next."""
    for prefix in index_terms.READ_PREFIXES:
        low, high = prefix + _WEB, prefix + _WEB + b"\xff"
        for _ in range(_MAX_HOSTS):
            term, _refs = next(catalog.snapshot.terms(low, high), (b"", []))
            if not term:
                break
            site = _site_of(index_terms.name_in(term))
            low = prefix + (site or index_terms.name_in(term) + b"\0") + b"\xff"
            if site:
                yield prefix + site
