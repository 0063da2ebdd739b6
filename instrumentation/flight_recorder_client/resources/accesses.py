"""Turns a file, a URL or a name into an `Access`: masked, placed in its repository, with its trust."""

import os
import stat
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from flight_recorder_client.base.harmless import own_work
from flight_recorder_client.base.text import MAX_TEXT_LENGTH, as_text, identifier
from flight_recorder_client.config.current import configuration
from flight_recorder_client.config.rules import Rules
from flight_recorder_client.resources.file_hashes import (
    MAX_REMEMBERED,
    FileHash,
    Signature,
    hash_file,
    is_fresh,
    signature,
    status_of,
)
from flight_recorder_client.resources.work_trees import (
    FOLDER_SECONDS,
    Head,
    compare_with_commit,
    forget_repositories,
    head_of,
    repository_of,
)
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.privacy.digests import unkeyed_digest
from flight_recorder_proto.record_pb2 import (
    ORIGIN_DECLARED,
    ORIGIN_OBSERVED,
    Access,
    Origin,
    Range,
    Sensitivity,
)
from flight_recorder_proto.resources import WEB_SCHEMES, is_address, is_url, split_name, split_url
from flight_recorder_proto.vocabulary.gap_scopes import WHOLE_FOLDER
from flight_recorder_proto.vocabulary.sensitivity import (
    SENSITIVITIES,
    SensitivityName,
    default_file_sensitivity,
)


class Read(NamedTuple):
    """An Access without its time and count, serialised so that equal reads are cheap to find."""

    encoded: bytes
    external: bool
    sensitivity: Sensitivity

    @classmethod
    def of(cls, access: Access) -> "Read":
        return cls(access.SerializeToString(), access.external, access.sensitivity)


class Trust(NamedTuple):
    """What a tool or a caller says about what it reads. None leaves the resource's default."""

    external: bool | None = None
    sensitivity: SensitivityName | None = None


DEFAULT_TRUST = Trust()
Heads = Callable[[Repository], Head]


class _Remembered(NamedTuple):
    signature: Signature
    head: Head | None
    expires: float
    rules: Rules
    read: Read


_observed: dict[tuple[str, Trust], _Remembered] = {}


def observed_read(path: str, trust: Trust, ranges: Sequence[Range] = ()) -> Read | None:
    """The read of a regular file at an absolute path, as it is now. This is the hot path."""
    status = status_of(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return None
    known, rules = _observed.get((path, trust)), configuration().rules
    if not (
        known
        and known.signature == signature(status)
        and known.rules is rules
        and time.monotonic() < known.expires
        and (known.head is None or known.head.is_current())
    ):
        expires = 0.0 if is_fresh(status) else time.monotonic() + FOLDER_SECONDS
        access, head = _describe(path, status, ORIGIN_OBSERVED, trust)
        if not access.HasField("size"):
            return None
        if len(_observed) >= MAX_REMEMBERED:
            _observed.clear()
        known = _observed[path, trust] = _Remembered(signature(status), head, expires, rules, Read.of(access))
    if not ranges:
        return known.read
    # Serialised messages merge when they are joined.
    return known.read._replace(encoded=known.read.encoded + Access(ranges=ranges).SerializeToString())


def forget_locations() -> None:
    """After something that may have made a repository, or changed its remote."""
    forget_repositories()
    _observed.clear()


def file_access(path: str, origin: Origin, trust: Trust = DEFAULT_TRUST) -> Access:
    """A local file as it is now: its name, commit and hash, or why there is no hash."""
    return _describe(path, status_of(path), origin, trust)[0]


def hashed_access(real: str, found: FileHash, origin: Origin, trust: Trust, heads: Heads) -> Access:
    """A local file as it was when someone else hashed it. `real` has its links resolved. In `own_work`."""
    return _versioned(real, found, origin, trust, heads)[0]


def located_access(path: str, origin: Origin, trust: Trust = DEFAULT_TRUST) -> Access:
    """Only the name of a local file, which need not exist."""
    with own_work:
        return _locate(os.path.realpath(path), origin, trust)[0]


def entry_access(path: str, origin: Origin) -> Access:
    """The name of a directory entry. Removing or renaming a link does nothing to its target."""
    folder, name = os.path.split(path)
    with own_work:
        return _locate(os.path.join(os.path.realpath(folder), name), origin, DEFAULT_TRUST)[0]


def named_access(
    name: str, origin: Origin, trust: Trust = DEFAULT_TRUST, *, external: bool = False
) -> Access:
    """A URL, a URI, or a path that is not known to be on this machine. The web is external by default."""
    name, rules = as_text(name), configuration().rules
    if is_url(name):
        stored, whole = split_url(name, rules.keep_query_keys)
        external = external or stored.startswith(WEB_SCHEMES)
    else:
        stored, whole = split_name(name, rules.keep_query_keys)
    access = Access(path=stored[:MAX_TEXT_LENGTH], origin=origin)
    if whole or access.path != stored:
        access.identity.CopyFrom(unkeyed_digest("identity", whole or stored))
    _set_trust(access, rules.trust(whole or stored), trust, Trust(external))
    return access


def declared_access(resource: object, trust: Trust = DEFAULT_TRUST) -> Access:
    """A URL or a URI by its name, and a local file with its hash."""
    name = as_text(resource)
    path = local_path(name)
    return file_access(path, ORIGIN_DECLARED, trust) if path else named_access(name, ORIGIN_DECLARED, trust)


def local_path(name: str) -> str | None:
    """The absolute path that a name stands for, or None for an address or any URL but `file://`."""
    if name.startswith(("file:///", "file://localhost/")):
        name = unquote(urlsplit(name).path)
    if not name or "\0" in name or "://" in name or (is_address(name) and not os.path.lexists(name)):
        return None
    try:
        # Not normalised: `link/..` is not the folder that holds the link.
        return name if name.startswith("/") else os.path.join(os.getcwd(), name)
    except FileNotFoundError:  # the working folder is gone
        return None


def _describe(
    path: str, status: os.stat_result | None, origin: Origin, trust: Trust
) -> tuple[Access, Head | None]:
    with own_work:
        real = os.path.realpath(path)
        found = hash_file(real, status) if status else None
        access, head = _versioned(real, found, origin, trust)
        if found is None:
            is_folder = status and stat.S_ISDIR(status.st_mode)
            access.unhashed = WHOLE_FOLDER if is_folder else "not readable" if status else "not found"
        return access, head


def _versioned(
    real: str, found: FileHash | None, origin: Origin, trust: Trust, heads: Heads = head_of
) -> tuple[Access, Head | None]:
    access, repository, relative = _locate(real, origin, trust, is_file=found is not None)
    if found:
        access.size, access.sha256, access.unhashed = found.size, found.sha256, found.unhashed
    if repository is None:
        return access, None
    head = heads(repository)
    access.commit = head.commit
    if found:
        access.work_tree = compare_with_commit(repository, head.commit, relative, found)
    return access, head


def _locate(
    real: str, origin: Origin, trust: Trust, *, is_file: bool = False
) -> tuple[Access, Repository | None, str]:
    folder, _, last = real.rpartition("/")
    repository = repository_of(real if not is_file and os.path.isdir(real) else folder or "/")
    relative = (real.removeprefix(repository.root).lstrip("/") or ".") if repository else real
    name = as_text(relative)
    access = Access(
        path=identifier(name), repo=as_text(repository.identity) if repository else "", origin=origin
    )
    if access.path != name:
        access.identity.CopyFrom(unkeyed_digest("identity", name))
    ruled = configuration().rules.trust(relative, real)
    _set_trust(access, ruled, trust, (False, default_file_sensitivity(last)))
    return access, repository, relative


def _set_trust(access: Access, *opinions: tuple[bool | None, SensitivityName | None]) -> None:
    """Sets `external` and `sensitivity`, each from the first opinion that has a value for it."""
    access.external = False
    for external, sensitivity in reversed(opinions):
        if external is not None:
            access.external = external
        if sensitivity:
            access.sensitivity = SENSITIVITIES[sensitivity]
