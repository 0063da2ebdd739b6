"""Recorded names that resemble a target which matched nothing."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice

from flight_recorder_processor.provenance.questions import Place
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.targets.spelling import accent_forms
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.store.stored import Ref
from flight_recorder_proto.privacy.masking import mask_identifier
from flight_recorder_proto.resources import is_url, normalise_path, split_url, without_file_scheme

_UNTELLING_WORDS = frozenset(["http", "https", "www", "com", "org", "net", "html", "redacted"])
_NEAR_MATCHES = 5
_NEAR_WORDS = 3
_NEAR_TERMS_PER_WORD = 500
_MAX_HOSTS = 500
_RECORDS_PER_NAME = 200
_WEB = b"http"


def same_files(catalog: RunCatalog, typed: str, place: Place, *, written: bool) -> list[Place]:
    """The recorded files that a path may mean, where one of the two spells out more folders."""
    typed = without_file_scheme(typed.strip())
    if is_url(typed) or (typed.startswith("/") and place.repos):
        return []
    typed = normalise_path(typed)
    found: set[tuple[str, str]] = set()
    for form in map(mask_identifier, accent_forms(typed)):
        ending = index_terms.name_text(form.rpartition("/")[2]) + b"\0"
        for name, refs in _names(catalog, [(prefix, ending) for prefix in _prefixes(written)], None).items():
            for repo, path in _recorded(catalog, name, refs, written):
                is_longer = path.endswith(f"/{form}") and (not place.repos or repo in ("", *place.repos))
                if is_longer or (repo and form.startswith("/") and form.endswith(f"/{path}")):
                    found.add((repo, path))
    if typed.startswith("/"):
        found = {each for each in found if len(each[1]) == max(len(path) for _, path in found)}
    return [Place(path=path, repos=[repo] * bool(repo)) for repo, path in sorted(found)]


def near_matches(catalog: RunCatalog, text: str, *, written: bool = False) -> dict[str, str]:
    """Recorded names that share words with `text`, such as an API's URL for a browser's; and what differs."""
    text = split_url(text)[0] if is_url(text) else normalise_path(text)
    wanted = index_terms.name_text(text)
    words = _words_of(wanted)
    searches = _searches(catalog, wanted, words, _prefixes(written))
    candidates = _names(catalog, searches, _NEAR_TERMS_PER_WORD)

    def shared_words(name: bytes) -> int:
        return sum(word in name for word in words)

    visible = (
        (name, each)
        for name in sorted(candidates, key=lambda name: (-shared_words(name), len(name), name))
        if shared_words(name)
        for each in islice(_recorded(catalog, name, candidates[name], written), 1)
    )
    nearest = sorted(
        islice(visible, 10 * _NEAR_MATCHES),
        key=lambda item: (-shared_words(item[0]), -SequenceMatcher(None, wanted, item[0]).ratio()),
    )
    return {path: _difference(text, repo, path) for _, (repo, path) in nearest[:_NEAR_MATCHES]}


def in_repository(repo: str) -> str:
    """What differs, for a file of the very same path."""
    return f"in the repository {repo}"


def _difference(wanted: str, repo: str, path: str) -> str:
    if path == wanted:
        return in_repository(repo) if repo else "at another time or place"
    if path.casefold() == wanted.casefold():
        return "the letter case differs"
    ours, theirs = _parts(wanted), _parts(path)
    *others, last = [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)] or [
        "spelling"
    ]
    return f"the {', '.join(others)} and {last} differ" if others else f"the {last} differs"


def _parts(name: str) -> dict[str, str]:
    if parts := re.fullmatch(r"(?s)([^:/]+)://([^/?]*)([^?]*)(.*)", name):
        return dict(zip(("scheme", "host", "path", "query"), parts.groups(), strict=True))
    folder, file = posixpath.split(name)
    return dict(zip(("folder", "name", "extension"), (folder, *posixpath.splitext(file)), strict=True))


def _prefixes(written: bool) -> tuple[bytes, ...]:
    return (index_terms.WRITTEN_NAME,) if written else index_terms.READ_PREFIXES


def _names(
    catalog: RunCatalog, searches: Iterable[tuple[bytes, bytes]], most_terms: int | None
) -> dict[bytes, list[Ref]]:
    names: dict[bytes, list[Ref]] = {}
    for prefix, word in searches:
        for term, refs in islice(catalog.snapshot.terms(prefix, containing=word), most_terms):
            names.setdefault(index_terms.name_in(term), []).extend(refs)
    return names


def _recorded(catalog: RunCatalog, name: bytes, refs: list[Ref], written: bool) -> Iterator[tuple[str, str]]:
    """The repository and path in the latest records. A term is anyone's: only a visible record can vouch."""
    records = (stored.record for ref in reversed(refs) for stored in catalog.snapshot.load([ref]))
    for record in islice(records, _RECORDS_PER_NAME):
        accesses = index_terms.written_by(record) if written else record.reads
        yield from ((each.repo, each.path) for each in accesses if index_terms.name_text(each.path) == name)


def _words_of(name: bytes) -> list[bytes]:
    words = re.findall(r"[^\W_]{3,}|\d{2}", name.decode(errors="ignore"))
    return [word.encode() for word in dict.fromkeys(words) if word not in _UNTELLING_WORDS]


def _searches(
    catalog: RunCatalog, wanted: bytes, words: list[bytes], prefixes: Sequence[bytes]
) -> Iterator[tuple[bytes, bytes]]:
    """Each a prefix of terms and a word in them. A search reads its whole prefix, so they are kept narrow."""
    if not (site := _site_of(wanted)):
        # Of a path, the file's own name tells most.
        word = max(_words_of(wanted.rpartition(b"/")[2]) or words, key=len, default=None)
        yield from ((prefix, word) for prefix in prefixes if word)
        return
    site_words = _words_of(site)
    path_words = [word for word in words if word not in site_words][-_NEAR_WORDS:]
    related = [
        each
        for each in _sites(catalog, prefixes)
        if any(word in each for word in site_words) or each[1:] == site
    ]
    yield from ((each, word) for each in related for word in (b"", *path_words))
    # A mirror shares only the path.
    if word := max(path_words, key=len, default=None):
        yield from ((prefix + _WEB, word) for prefix in prefixes)


def _site_of(name: bytes) -> bytes:
    match = re.match(rb"https?://[^/]*/", name)
    return match[0] if match else b""


def _sites(catalog: RunCatalog, prefixes: Sequence[bytes]) -> Iterator[bytes]:
    """The prefix of each site's terms, found by skipping from one to the next."""
    for prefix in prefixes:
        low, high = prefix + _WEB, prefix + _WEB + b"\xff"
        for _ in range(_MAX_HOSTS):
            term, _refs = next(catalog.snapshot.terms(low, high), (b"", []))
            if not term:
                break
            site = _site_of(index_terms.name_in(term))
            low = prefix + (site or index_terms.name_in(term) + b"\0") + b"\xff"
            if site:
                yield prefix + site
