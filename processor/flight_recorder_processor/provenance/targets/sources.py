"""What an `impact` target names: a URL, a host, a prefix, a path, a hash or part of a name."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance.influence.appends import Kept
from flight_recorder_processor.provenance.questions import ImpactQuestion, Place
from flight_recorder_processor.provenance.runs.calls import last_read_time
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.gap_scopes import Sought
from flight_recorder_processor.provenance.runs.patterns import PatternSet, term_prefixes
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.provenance.targets.places import PlaceMatcher, place_named
from flight_recorder_processor.provenance.targets.spelling import (
    accent_forms,
    hash_named,
    may_be_hash,
    url_forms,
)
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.store.stored import Ref
from flight_recorder_proto.privacy.masking import mask_as_first_release, mask_identifier
from flight_recorder_proto.record_pb2 import Access, SourcePattern
from flight_recorder_proto.resources import (
    is_url,
    normalise_path,
    split_url,
    with_scheme,
    without_file_scheme,
)

_HOST = re.compile(r"(?i)(localhost|\[[0-9a-f:]+\]|[\w-]+(\.[\w-]+)+|[\w-]+(?=:\d))(:\d+)?([/?#].*)?")


class SourceSelector(NamedTuple):
    prefixes: dict[bytes, list[str]]
    """Of the index terms of its reads, as `term_prefixes` gives them."""
    matches: Callable[[Access], bool]
    containing: bytes = b""


def sources_of(
    catalog: RunCatalog, question: ImpactQuestion, digest_key: DigestKey | None
) -> list[SourceSelector]:
    """Raises BadInput."""
    if bool(without_file_scheme(question.target.strip())) == bool(question.match):
        raise BadInput("Give either a target (a URL, a host, a path or sha256:HEX) or a text to match.")
    if question.match:
        return [part_source(index_terms.name_text(form)) for form in accent_forms(question.match)]
    patterns = patterns_of(catalog, question.target, question.place, digest_key)
    for digest in [pattern.sha256 for pattern in patterns if pattern.sha256]:
        patterns += map(_content, sorted(Kept(catalog).versions_holding(digest) - {digest}))
    return [_selector(patterns)]


def path_source(place: Place, digest_key: DigestKey | None) -> SourceSelector:
    return _selector(_path_patterns(place, digest_key))


def patterns_of(
    catalog: RunCatalog, target: str, place: Place | None, digest_key: DigestKey | None
) -> list[SourcePattern]:
    """A target such as `notes.md` may be a file or a host, so it is looked for as both. Raises BadInput."""
    target = without_file_scheme(target.strip())
    if is_url(target):
        return _url_patterns(target, digest_key)
    digest = hash_named(catalog, target) if names_a_hash(target) or may_be_hash(target) else None
    patterns = [_content(digest)] if digest else []
    if names_a_hash(target):
        return patterns
    patterns += _path_patterns(place or place_named(target), digest_key)
    if "?" in target and digest_key:
        # An address with no scheme, such as `/users?name=…`, whose query is masked in the log.
        base = normalise_path(mask_identifier(target.partition("?")[0]))
        identities = _identities(digest_key, [target, normalise_path(target)])
        patterns.append(SourcePattern(fit=SourcePattern.FIT_IDENTITY, name=base, identities=identities))
    if _HOST.fullmatch(target.removesuffix("*")):
        for scheme in ("http", "https"):
            patterns += _url_patterns(f"{scheme}://{target}", digest_key)
    return patterns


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


def runs_that_read(catalog: RunCatalog, source: SourceSelector, since: int) -> Iterator[RecordedRun]:
    """Candidates: a call that failed, for one, has read nothing. The catalog is released on the way."""
    seen: set[Ref] = set()
    for prefix, repos in source.prefixes.items():
        for term, refs in catalog.snapshot.terms(prefix, descending=True, containing=source.containing):
            for ref in reversed(refs) if index_terms.may_be_read(term, repos, since) else ():
                if ref not in seen:
                    seen.add(ref)
                    catalog.release_if_full()
                    if any(
                        source.matches(access)
                        for stored in catalog.load([ref])
                        if last_read_time(stored.record) >= since
                        for access in stored.record.reads
                    ):
                        yield from catalog.runs_at([ref])


def _selector(patterns: list[SourcePattern]) -> SourceSelector:
    fitting = PatternSet((pattern, True) for pattern in patterns)
    return SourceSelector(term_prefixes(patterns), lambda access: bool(fitting.of_read(access)))


def part_source(part: bytes) -> SourceSelector:
    return SourceSelector(
        term_prefixes([_starting("")]), lambda access: part in access.path.encode().lower(), part
    )


def _content(digest: bytes) -> SourcePattern:
    return SourcePattern(fit=SourcePattern.FIT_CONTENT, sha256=digest)


def _starting(start: str, repos: Collection[str] = ()) -> SourcePattern:
    return SourcePattern(fit=SourcePattern.FIT_START, name=start, repos=repos)


def _identities(digest_key: DigestKey | None, names: Collection[str]) -> list[bytes]:
    return sorted({digest_key.digest("identity", name).hmac for name in names}) if digest_key else []


def _path_patterns(place: Place, digest_key: DigestKey | None) -> list[SourcePattern]:
    matcher = PlaceMatcher(place)
    if place.path.endswith("*"):
        return [_starting(name.removesuffix("*"), matcher.repositories_of(name)) for name in matcher.names]
    # The first release stored many ordinary names under one mask, and only their digests tell them apart.
    names = place.path, *place.absolute, *place.relative
    once_masked = set(map(mask_as_first_release, names)) - {*names, *map(mask_identifier, names)}
    patterns = []
    for name in matcher.names:
        repos = matcher.repositories_of(name)
        if name != ".":
            identities = _identities(digest_key, names if name in once_masked else ())
            patterns.append(SourcePattern(name=name, repos=repos, identities=identities))
            patterns.append(_starting(name.rstrip("/") + "/", repos))
        elif repos != [""]:
            patterns.append(_starting("", [repo for repo in repos if repo]))
    return patterns


def _url_patterns(url: str, digest_key: DigestKey | None) -> list[SourcePattern]:
    forms = {
        split_url(form, as_first_release=first): None
        for form in url_forms(url.removesuffix("*"))
        for first in (False, True)
    }
    return [each for stored, whole in forms for each in _page_patterns(url, stored, whole, digest_key)]


def _page_patterns(
    url: str, stored: str, whole: str | None, digest_key: DigestKey | None
) -> Iterator[SourcePattern]:
    base = stored.partition("?")[0]
    if whole or "?" in stored:
        identities = _identities(digest_key, [whole] if whole else [])
        # With a tracking parameter among them, the digest cannot tell whether the others were these.
        yield SourcePattern(fit=SourcePattern.FIT_TRACKED, name=stored)
        yield from (SourcePattern(name=name, identities=identities) for name in (stored, whole) if name)
        if identities:
            yield SourcePattern(fit=SourcePattern.FIT_IDENTITY, name=base, identities=identities)
    elif url.endswith("*") or base.endswith("://"):
        yield _starting(base if url.endswith("/*") or base.endswith("://") else base.removesuffix("/"))
    else:
        # A page stands for its variants and for what is below it, and a bare host for each of its ports.
        stem = base.removesuffix("/")
        yield SourcePattern(name=stem)
        yield from (_starting(stem + ending) for ending in ("/?:" if stem.count("/") == 2 else "/?"))
