"""Finds the git repository that holds a path, by reading git's files and without starting git.

A repository's identity is `git config flight-recorder.repository`, else its normalised remote
(`origin`, else the first), else its git directory. All work trees of a repository share it.
"""

import os
import re
from functools import lru_cache
from typing import NamedTuple

from flight_recorder_proto.privacy.masking import mask_identifier
from flight_recorder_proto.resources import normalise_remote

_SECTION = re.compile(r'\s*\[\s*([\w.-]+)(?:\s+"((?:[^"\\]|\\.)*)")?\s*\](.*)')
_SETTING = re.compile(r'\s*([\w-]+)\s*=\s*((?:"(?:[^"\\]|\\.)*"|[^"#;])*)')
OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MAX_SYMBOLIC_DEPTH = 5


class Repository(NamedTuple):
    identity: str
    root: str
    """Of the work tree, with symbolic links resolved."""
    git_dir: str
    """This work tree's own: it holds HEAD."""
    common_dir: str
    """Shared by all work trees: it holds the configuration and the branches."""


def find_repository(real_path: str) -> Repository | None:
    """The innermost work tree at or above a path whose links are already resolved."""
    folder = real_path
    while not (git_dir := _git_dir(folder)):
        folder, name = os.path.split(folder)
        if not name:
            return None
    shared = _read(os.path.join(git_dir, "commondir")).strip()
    common_dir = os.path.realpath(os.path.join(git_dir, shared))
    return Repository(_identity(common_dir), folder, git_dir, common_dir)


def reftable_lists(repository: Repository) -> list[str]:
    """The files that change with every ref, where refs are kept in reftables. Only git can read those."""
    folders = dict.fromkeys([repository.git_dir, repository.common_dir])
    lists = [os.path.join(folder, "reftable", "tables.list") for folder in folders]
    return lists if os.path.isfile(lists[-1]) else []


def head_commit(repository: Repository) -> tuple[str, list[str]]:
    """The commit at HEAD, and the files whose change could alter that.

    The commit is "" if there is none yet, and where refs are kept in reftables.
    """
    consulted = [os.path.join(repository.git_dir, "HEAD")]
    value = _read(consulted[0]).strip()
    for _ in range(_MAX_SYMBOLIC_DEPTH):
        if not value.startswith("ref:"):
            break
        ref = value.removeprefix("ref:").strip()
        consulted.append(os.path.join(repository.common_dir, ref))
        if not (value := _read(consulted[-1]).strip()):
            consulted.append(os.path.join(repository.common_dir, "packed-refs"))
            packed = re.search(rf"(?m)^(\w+) {re.escape(ref)}$", _read(consulted[-1]))
            value = packed[1] if packed else ""
    return value if OBJECT_ID.fullmatch(value) else "", consulted


def _git_dir(folder: str) -> str | None:
    candidate = os.path.join(folder, ".git")
    if os.path.isfile(candidate):  # a linked work tree or a submodule
        pointer = _read(candidate).strip()
        candidate = os.path.realpath(os.path.join(folder, pointer.removeprefix("gitdir:").strip()))
    return candidate if os.path.isfile(os.path.join(candidate, "HEAD")) else None


def _identity(common_dir: str) -> str:
    return _identity_from(common_dir, _read(os.path.join(common_dir, "config")))


@lru_cache(maxsize=64)
def _identity_from(common_dir: str, config: str) -> str:
    configured = ""
    remotes: dict[str, str] = {}
    section, subsection = "", ""
    for line in config.splitlines():
        if header := _SECTION.match(line):
            section, subsection, line = header[1].lower(), header[2] or "", header[3]
        if setting := _SETTING.match(line):
            key, value = setting[1].lower(), re.sub(r'\\(.)|"', r"\1", setting[2].strip())
            if (section, key) == ("flight-recorder", "repository"):
                configured = value
            elif (section, key) == ("remote", "url"):
                remotes.setdefault(subsection, value)
    remote = remotes.get("origin") or next(iter(remotes.values()), "")
    return mask_identifier(configured or (_remote_identity(remote, common_dir) if remote else common_dir))


def _remote_identity(remote: str, common_dir: str) -> str:
    identity = normalise_remote(remote)
    if not identity.startswith(("/", ".")):
        return identity
    # A clone of a local repository is named as that repository names itself: by its git directory.
    source = os.path.realpath(os.path.join(os.path.dirname(common_dir), identity))
    return _git_dir(source) or source


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.read()
    except (OSError, ValueError):
        return ""
