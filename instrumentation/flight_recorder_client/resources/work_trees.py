"""What is known about a git work tree, cached so that a read does not start git."""

import hashlib
import os
import re
import time
from functools import lru_cache
from pathlib import Path

from flight_recorder_client.base.occasions import Occasions
from flight_recorder_client.resources.descriptors import descriptor_of
from flight_recorder_client.resources.file_hashes import FileHash, Signature, is_fresh, signature, status_of
from flight_recorder_proto.git.repositories import Repository, find_repository, head_commit, reftable_lists
from flight_recorder_proto.git.runner import Git, GitError
from flight_recorder_proto.record_pb2 import Access

GIT_TIMEOUT_SECONDS = 10
# How long a folder is taken to stay in, or out of, its repository.
FOLDER_SECONDS = 2.0
HEAD_SECONDS = 0.01
MAX_FOLDERS = 20_000
MAX_REPOSITORIES = 1000

_SHA256_DIGITS = 64
_CHUNK_BYTES = 1 << 20
_CONVERTS = re.compile(rb"\b(?:filter=|ident\b|working-tree-encoding=)")

_folders: dict[str, tuple[float, Repository | None]] = {}
_heads: dict[Repository, "Head"] = {}


class Head:
    """The commit at HEAD, and the means to tell cheaply that it still is."""

    def __init__(self, repository: Repository) -> None:
        tables = reftable_lists(repository)
        self.commit, consulted = ("", tables) if tables else head_commit(repository)
        statuses = [(path, status_of(path)) for path in consulted]
        self._signatures: list[tuple[str, Signature | None]] = [
            (path, signature(status) if status else None) for path, status in statuses
        ]
        self._is_stable = not any(status and is_fresh(status) for _, status in statuses)
        if tables:
            self.commit = (ask_git(repository, "rev-parse", "--verify", "HEAD") or b"").decode().strip()

    def is_current(self) -> bool:
        for path, known in self._signatures:
            status = status_of(path)
            if (signature(status) if status else None) != known:
                return False
        return self._is_stable


own_git = Occasions()
"""Around the git commands that we run, since what they open is nobody's read."""


def repository_of(real_folder: str) -> Repository | None:
    expires, repository = _folders.get(real_folder, (0.0, None))
    if time.monotonic() >= expires:
        if len(_folders) >= MAX_FOLDERS:
            _folders.clear()
        repository = _look_up(real_folder)
        _folders[real_folder] = time.monotonic() + FOLDER_SECONDS, repository
    return repository


def _look_up(real_folder: str) -> Repository | None:
    # Finding a repository reads its settings, which a search of a thousand folders need do only once.
    top = real_folder
    while not os.access(f"{top}/.git", os.F_OK) and (parent := os.path.dirname(top)) != top:
        top = parent
    return find_repository(top) if top == real_folder else repository_of(top)


def forget_repositories() -> None:
    _folders.clear()


def head_of(repository: Repository) -> Head:
    head = _heads.get(repository)
    if head is None or not head.is_current():
        if len(_heads) >= MAX_REPOSITORIES:
            _heads.clear()
        head = _heads[repository] = Head(repository)
    return head


class RecentHeads:
    """For thousands of files at once, where a look at HEAD for each costs as much as hashing it."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[float, Head]] = {}

    def __call__(self, repository: Repository) -> Head:
        known, now = self._known.get(repository.root), time.monotonic()
        if known is None or now >= known[0]:
            known = self._known[repository.root] = now + HEAD_SECONDS, head_of(repository)
        return known[1]


def compare_with_commit(repository: Repository, commit: str, path: str, found: FileHash) -> Access.WorkTree:
    blobs = _blobs(repository, commit) if commit else None
    if blobs is None:
        return Access.WORK_TREE_UNKNOWN
    blob = blobs.get(os.fsencode(path))
    if blob is None:
        return Access.WORK_TREE_MODIFIED
    blob_id = found.blob_id
    if blob_id and len(blob) == _SHA256_DIGITS:
        blob_id = _sha256_blob_id(os.path.join(repository.root, path), found)
    if not blob_id:
        return Access.WORK_TREE_UNKNOWN
    if blob == blob_id:
        return Access.WORK_TREE_CLEAN
    # Where git converts a file on its way in, the bytes on disk differ from the blob even when it is clean.
    if found.has_crlf or _may_convert(repository, path):
        return Access.WORK_TREE_UNKNOWN
    return Access.WORK_TREE_MODIFIED


def list_with_git(repository: Repository, *arguments: str) -> list[bytes] | None:
    """The NUL-separated output of a git command, or None if git is missing or fails."""
    output = ask_git(repository, *arguments)
    return None if output is None else output.split(b"\0")[:-1]


def ask_git(repository: Repository, *arguments: str) -> bytes | None:
    """None if git is missing or fails."""
    git = Git(repository.root, timeout=GIT_TIMEOUT_SECONDS, offline=True)
    try:
        with own_git:
            return git.run(*arguments)
    except GitError:
        return None


@lru_cache(maxsize=4096)
def _sha256_blob_id(path: str, found: FileHash) -> str:
    """Read again, so that other repositories need not pay for a third hash. Empty if it has changed."""
    whole, blob, read = hashlib.sha256(), hashlib.sha256(b"blob %d\0" % found.size), 0
    try:
        with descriptor_of(path, os.stat(path)) as descriptor:
            while chunk := os.pread(descriptor, min(found.size - read, _CHUNK_BYTES), read):
                whole.update(chunk)
                blob.update(chunk)
                read += len(chunk)
    except OSError:
        return ""
    return blob.hexdigest() if whole.digest() == found.sha256 else ""


@lru_cache(maxsize=8)
def _blobs(repository: Repository, commit: str) -> dict[bytes, str] | None:
    lines = list_with_git(repository, "ls-tree", "-rz", "--full-tree", commit)
    if lines is None:
        return None
    # After the mode and the type, which for a file are `100644 blob `.
    return {line[tab + 1 :]: line[12:tab].decode() for line in lines if (tab := line.find(b"\t"))}


def _may_convert(repository: Repository, path: str) -> bool:
    files = [Path(repository.root, folder, ".gitattributes") for folder in Path(path).parents]
    files.append(Path(repository.common_dir, "info", "attributes"))
    try:
        return any(file.is_file() and _CONVERTS.search(file.read_bytes()) for file in files)
    except OSError:
        return True
