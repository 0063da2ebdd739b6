"""Whether a gap could hide an access to a given target."""

import ipaddress
from enum import IntEnum
from typing import NamedTuple
from urllib.parse import urlsplit

from flight_recorder_processor.provenance import answers
from flight_recorder_processor.provenance.questions import Place
from flight_recorder_proto.privacy.masking import mask_identifier
from flight_recorder_proto.record_pb2 import Gap
from flight_recorder_proto.resources import is_url
from flight_recorder_proto.vocabulary.gap_scopes import GapScope

_NAMES = {number: name.removeprefix("SCOPE_").lower() for name, number in Gap.Scope.items()}


class Chance(IntEnum):
    """False only for NONE. Sort by it to put the likeliest first."""

    NONE = 0
    REMOTE = 1
    """Only if a process left its own work tree for the target's, which would have to be on its machine."""
    POSSIBLE = 2
    DIRECT = 3
    """The gap is about the target's own repository or host."""


class Sought(NamedTuple):
    """What a query looks for. With no path, anything: a hash, or part of a name."""

    path: str = ""
    """A URL, or a file or folder. Relative to the repository if there is one, and "." for all of it."""
    repos: tuple[str, ...] = ()
    """The identities of its repository. None if it has none, or if that is not known."""

    @classmethod
    def at(cls, place: Place) -> "Sought":
        return cls(mask_identifier(place.path), tuple(place.repos))


def could_hide(scope: GapScope, sought: Sought) -> Chance:
    """A gap from an earlier release has no scope, and could hide anything."""
    if not sought.path or scope.kind == Gap.SCOPE_ANYTHING or scope.kind not in _NAMES:
        return Chance.POSSIBLE
    if is_url(sought.path):
        return _could_hide_url(scope, sought.path)
    if scope.kind == Gap.SCOPE_OUTSIDE:
        if scope.within in sought.repos:
            return Chance.POSSIBLE if ".git" in sought.path.split("/") else Chance.NONE
        return Chance.REMOTE if sought.repos else Chance.POSSIBLE
    if scope.kind != Gap.SCOPE_REPOSITORY:
        return Chance.NONE
    if sought.path.startswith("/"):  # it may lie in that repository, whose root is not recorded
        return Chance.POSSIBLE
    if not _overlap(scope.folder, sought.path):
        return Chance.NONE
    return Chance.DIRECT if scope.within in sought.repos else Chance.NONE if sought.repos else Chance.POSSIBLE


def scope_name(scope: GapScope) -> str:
    return _NAMES.get(scope.kind, "anything")


def gap_scope_words(gap: answers.Gap) -> str:
    """For people. Nothing if it could hide anything."""
    words = {
        "repository": f"only under {gap.folder}/" if gap.folder else "only in the repository",
        "outside": "only outside the work tree",
        "network": "only on the network",
        "host": f"only at {gap.within}",
    }
    return words.get(gap.scope, "")


def _could_hide_url(scope: GapScope, url: str) -> Chance:
    if scope.kind == Gap.SCOPE_REPOSITORY:
        return Chance.NONE
    if scope.kind != Gap.SCOPE_HOST:
        return Chance.POSSIBLE
    host, wanted = _host_of(scope.within), _host_of(url.partition("://")[2])
    if host and host == wanted:
        return Chance.DIRECT
    # An address may be any name's, and a local name a proxy's.
    is_certain = all(_is_public_name(name) for name in (host, wanted))
    return Chance.NONE if is_certain else Chance.POSSIBLE


def _host_of(authority: str) -> str:
    try:
        return (urlsplit(f"//{authority}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _is_public_name(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "." in host and "*" not in host
    return False


def _overlap(folder: str, path: str) -> bool:
    """Either may hold the other, since a target can be a folder too."""
    if not folder or path == "." or "*" in path:
        return True
    one, other = folder.rstrip("/") + "/", path.rstrip("/") + "/"
    return one.startswith(other) or other.startswith(one)
