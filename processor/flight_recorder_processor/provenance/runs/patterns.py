"""Which reads a source's patterns pick out. `impact` and suspects share them, so they reach the same runs."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

from flight_recorder_processor.records import index_terms
from flight_recorder_proto.record_pb2 import Access, SourcePattern

_Label = TypeVar("_Label")

_TRACKING = re.compile(
    r"(?i)(?:utm_\w+|(?:fb|g|d|ms|tt|tw|y)clid|[gw]braid|mc_[ce]id|igshid|mkt_tok|_ga|_gl|_hsenc|_hsmi|ref_src)(?:=|$)"
)


def without_tracking(url: str) -> str:
    base, _, query = url.partition("#")[0].partition("?")
    kept = [pair for pair in query.split("&") if not _TRACKING.match(pair)]
    return f"{base}?{'&'.join(kept)}" if any(kept) else base


def _name_prefixes(name: str, ending: bytes) -> list[bytes]:
    """Of the index terms of the reads whose names start so."""
    text = index_terms.name_text(name)
    # A long name is cut short in its term, so nothing is known to follow it.
    whole = text + ending if len(text) < len(index_terms.name_text(name + "/")) else text
    return [prefix + whole for prefix in index_terms.READ_PREFIXES]


def term_prefixes(patterns: Iterable[SourcePattern]) -> dict[bytes, list[str]]:
    """Each with the repositories in which it counts, or with none if it counts anywhere."""
    wanted: dict[bytes, list[SourcePattern]] = defaultdict(list)
    for pattern in patterns:
        if pattern.fit == SourcePattern.FIT_CONTENT:
            prefixes = [index_terms.read_hash_term(pattern.sha256)]
        else:
            prefixes = _name_prefixes(_start(pattern), b"\0" * (pattern.fit == SourcePattern.FIT_WHOLE))
        for prefix in prefixes:
            wanted[prefix].append(pattern)
    return {
        prefix: [repo for each in some for repo in each.repos] if all(each.repos for each in some) else []
        for prefix, some in wanted.items()
    }


class PatternSet(Generic[_Label]):
    """Patterns, each with a label. A read that fits none costs one bisection, however many there are."""

    def __init__(self, labelled: Iterable[tuple[SourcePattern, _Label]]) -> None:
        self._contents: dict[bytes, list[_Label]] = {}
        self._roots: list[str] = []
        """None of them starts another."""
        self._groups: list[list[tuple[SourcePattern, _Label]]] = []
        for pattern, label in sorted(labelled, key=lambda item: _start(item[0])):
            if pattern.fit == SourcePattern.FIT_CONTENT:
                self._contents.setdefault(pattern.sha256, []).append(label)
            elif self._roots and _start(pattern).startswith(self._roots[-1]):
                self._groups[-1].append((pattern, label))
            else:
                self._roots.append(_start(pattern))
                self._groups.append([(pattern, label)])

    def of_content(self, sha256: bytes) -> list[_Label]:
        return self._contents.get(sha256, [])

    def of_read(self, access: Access) -> list[_Label]:
        labels = self.of_content(access.sha256) + self.of_content(access.result_sha256)
        path = access.path
        if (after := bisect_right(self._roots, path)) and path.startswith(self._roots[after - 1]):
            labels += (label for pattern, label in self._groups[after - 1] if _fits(pattern, access))
        return labels


def _start(pattern: SourcePattern) -> str:
    return pattern.name.partition("?")[0] if pattern.fit == SourcePattern.FIT_TRACKED else pattern.name


def _fits(pattern: SourcePattern, access: Access) -> bool:
    path, identity = access.path, access.identity.hmac
    if pattern.repos and access.repo not in pattern.repos:
        return False
    if identity and pattern.identities and identity not in pattern.identities:
        return False
    match pattern.fit:
        case SourcePattern.FIT_WHOLE:
            return path == pattern.name
        case SourcePattern.FIT_TRACKED:
            return path != pattern.name and without_tracking(path) == pattern.name
        case SourcePattern.FIT_IDENTITY:
            return bool(identity) and path.startswith(pattern.name)
    return path.startswith(pattern.name)
