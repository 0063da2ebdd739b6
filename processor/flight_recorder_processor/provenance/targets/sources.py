"""What an `impact` target names: a URL, a host, a prefix, a path, a hash or part of a name."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance.influence.appends import Kept
from flight_recorder_processor.provenance.questions import ImpactQuestion, Place
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.gap_scopes import Sought
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.provenance.targets.places import PlaceMatcher, place_named
from flight_recorder_processor.provenance.targets.spelling import (
    accent_forms,
    hash_named,
    may_be_hash,
    url_forms,
    without_tracking,
)
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.store.stored import Ref
from flight_recorder_proto.privacy.masking import mask_as_first_release, mask_identifier
from flight_recorder_proto.record_pb2 import Access
from flight_recorder_proto.resources import (
    is_url,
    normalise_path,
    split_url,
    with_scheme,
    without_file_scheme,
)

_HOST = re.compile(r"(?i)(localhost|\[[0-9a-f:]+\]|[\w-]+(\.[\w-]+)+|[\w-]+(?=:\d))(:\d+)?([/?#].*)?")


class SourceSelector(NamedTuple):
    prefixes: list[bytes]
    """Of the index terms of its reads."""
    matches: Callable[[Access], bool]
    containing: bytes = b""


def sources_of(
    catalog: RunCatalog, question: ImpactQuestion, digest_key: DigestKey | None
) -> list[SourceSelector]:
    """A target such as `notes.md` may be a file or a host, so it is looked for as both. Raises BadInput."""
    target = without_file_scheme(question.target.strip())
    if bool(target) == bool(question.match):
        raise BadInput("Give either a target (a URL, a host, a path or sha256:HEX) or a text to match.")
    if question.match:
        return [_part_source(index_terms.name_text(form)) for form in accent_forms(question.match)]
    if names_a_hash(target):
        return _hash_sources(catalog, target)
    if is_url(target):
        return _url_sources(target, digest_key)
    sources = [path_source(question.place or place_named(target), digest_key)]
    if may_be_hash(target):
        sources += _hash_sources(catalog, target)
    if "?" in target and digest_key:
        sources.append(_masked_name_source(target, digest_key))
    if _HOST.fullmatch(target.removesuffix("*")):
        for scheme in ("http", "https"):
            sources += _url_sources(f"{scheme}://{target}", digest_key)
    return sources


def names_a_hash(target: str) -> bool:
    return target.lower().startswith("sha256:") or re.fullmatch("[0-9a-fA-F]{64}", target) is not None


def sought_by(question: ImpactQuestion) -> list[Sought]:
    """What a gap would have to be able to hide."""
    target = without_file_scheme(question.target.strip())
    if question.match or may_be_hash(target):
        return [Sought()]
    if is_url(target):
        return [Sought(target)]
    sought = [Sought.at(question.place or place_named(target))]
    return [*sought, Sought(with_scheme(target))] if with_scheme(target) != target else sought


def runs_that_read(catalog: RunCatalog, source: SourceSelector) -> Iterator[RecordedRun]:
    """Candidates: a call that failed, for one, has read nothing."""
    seen: set[Ref] = set()
    for prefix in source.prefixes:
        for _, refs in catalog.snapshot.terms(prefix, descending=True, containing=source.containing):
            for ref in reversed(refs):
                if ref not in seen:
                    seen.add(ref)
                    if any(
                        source.matches(access)
                        for stored in catalog.load([ref])
                        for access in stored.record.reads
                    ):
                        yield from catalog.runs_at([ref])


def _prefixes(name: str, ending: bytes = b"") -> list[bytes]:
    text = index_terms.name_text(name)
    # A long name is cut short in its term, so nothing is known to follow it.
    whole = text + ending if len(text) < len(index_terms.name_text(name + "/")) else text
    return [prefix + whole for prefix in index_terms.READ_PREFIXES]


def _part_source(part: bytes) -> SourceSelector:
    return SourceSelector(_prefixes(""), lambda access: part in access.path.encode().lower(), part)


def _hash_sources(catalog: RunCatalog, target: str) -> list[SourceSelector]:
    digest = hash_named(catalog, target)
    digests = Kept(catalog).versions_holding(digest) if digest else set()
    terms = sorted(map(index_terms.read_hash_term, digests))
    return [SourceSelector(terms, lambda access: access.sha256 in digests or access.result_sha256 in digests)]


def path_source(place: Place, digest_key: DigestKey | None) -> SourceSelector:
    if place.path.endswith("*"):
        starts = tuple(name.removesuffix("*") for name in PlaceMatcher(place).names)
        is_here = PlaceMatcher(place).is_in_repository
        return SourceSelector(
            [prefix for start in starts for prefix in _prefixes(start)],
            lambda access: access.path.startswith(starts) and (not access.repo or is_here(access.repo)),
        )
    matcher = PlaceMatcher(place, folder=True)
    prefixes = [
        prefix
        for name in matcher.names
        for ending in (b"\0", b"/")
        for prefix in (_prefixes("") if name == "." else _prefixes(name.rstrip("/"), ending))
    ]
    # The first release stored many ordinary names under one mask, and only their digests tell them apart.
    names = place.path, *place.absolute, *place.relative
    once_masked = set(map(mask_as_first_release, names)) - {*names, *map(mask_identifier, names)}
    identities = {digest_key.digest("identity", name).hmac for name in names} if digest_key else set()

    def is_place(access: Access) -> bool:
        if identities and access.path in once_masked and access.identity.hmac not in {b"", *identities}:
            return False
        return bool(matcher.fit(access))

    return SourceSelector(list(dict.fromkeys(prefixes)), is_place)


def _masked_name_source(name: str, digest_key: DigestKey) -> SourceSelector:
    """An address with no scheme, such as `/users?name=…`, whose query is masked in the log."""
    identities = {digest_key.digest("identity", each).hmac for each in (name, normalise_path(name))}
    base = normalise_path(mask_identifier(name.partition("?")[0]))
    return SourceSelector(_prefixes(base), lambda access: access.identity.hmac in identities)


def _url_sources(url: str, digest_key: DigestKey | None) -> list[SourceSelector]:
    forms = {
        split_url(form, as_first_release=first): None
        for form in url_forms(url.removesuffix("*"))
        for first in (False, True)
    }
    return [_url_source(url, stored, whole, digest_key) for stored, whole in forms]


def _url_source(url: str, stored: str, whole: str | None, digest_key: DigestKey | None) -> SourceSelector:
    base = stored.partition("?")[0]
    if whole or "?" in stored:
        identity = digest_key.digest("identity", whole).hmac if whole and digest_key else b""

        def is_page(access: Access) -> bool:
            # With a tracking parameter among them, the digest cannot tell whether the others were these.
            if access.path != stored and without_tracking(access.path) == stored:
                return True
            if identity and access.identity.hmac:
                return access.identity.hmac == identity
            return access.path in (stored, whole)

        return SourceSelector(_prefixes(base), is_page)
    if url.endswith("*"):
        start = base if url.endswith("/*") else base.removesuffix("/")
        return SourceSelector(_prefixes(start), lambda access: access.path.startswith(start))
    # A page stands for its variants and for what is below it, and a bare host for each of its ports.
    stem = base if base.endswith("://") else base.removesuffix("/")
    endings = ("",) if base.endswith("://") else ("/", "?", ":") if stem.count("/") == 2 else ("/", "?")
    starts = tuple(stem + ending for ending in endings)
    return SourceSelector(
        [*_prefixes(stem, b"\0"), *(prefix for start in starts for prefix in _prefixes(start))],
        lambda access: access.path == stem or access.path.startswith(starts),
    )
