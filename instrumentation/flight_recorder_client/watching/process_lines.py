"""The lines that processes added to files, whose earlier content must be pieced together afterwards."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from flight_recorder_client.base.harmless import harmless
from flight_recorder_client.resources.file_hashes import FileHash, hash_file, status_of
from flight_recorder_client.resources.recent_contents import recent_contents
from flight_recorder_client.resources.work_trees import GIT_TIMEOUT_SECONDS, own_git, repository_of
from flight_recorder_client.resources.written_lines import LineHasher, gets_line_hashes
from flight_recorder_client.watching.command_lines import CommandLine
from flight_recorder_client.watching.git_commands import moves_content
from flight_recorder_client.watching.git_moves import has_only_moved_head, older_blobs
from flight_recorder_proto.git.blobs import read_blobs
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.git.runner import Git, GitError
from flight_recorder_proto.lines.hashing import MAX_TEXT_BYTES
from flight_recorder_proto.record_pb2 import Access

_MAX_BYTES_FROM_GIT = 16 << 20
# The call may have committed its change already.
_EARLIER_REVISIONS = ("HEAD", "HEAD~")


class ProcessWrite(NamedTuple):
    access: Access
    path: str
    earlier: FileHash | None
    """None if it is unknown. Of size 0 for a new file."""
    by: Sequence[str] | None
    may_be_anothers: bool


@harmless
def add_process_lines(writes: list[ProcessWrite], commands: Sequence[CommandLine], since: int) -> None:
    """Also marks what git only moved. `since` is when the processes began, or were last collected from."""
    by_repository: dict[Repository | None, list[ProcessWrite]] = defaultdict(list)
    for write in writes:
        by_repository[repository_of(os.path.dirname(write.path))].append(write)
    hasher = LineHasher()
    for repository, group in by_repository.items():
        _WorkTreeLines(repository, commands, since, hasher).add_to(group)


class _WorkTreeLines:
    def __init__(
        self, repository: Repository | None, commands: Sequence[CommandLine], since: int, hasher: LineHasher
    ) -> None:
        self._repository, self._commands, self._since, self._hasher = repository, commands, since, hasher
        self._git = repository and Git(repository.root, timeout=GIT_TIMEOUT_SECONDS, offline=True)
        self._names_a_move = any(command.moves_content() for command in commands)

    def add_to(self, writes: list[ProcessWrite]) -> None:
        moved: set[str] = set()
        with own_git, suppress(GitError):
            moved = self._moved(writes)
        unknown = []
        for write in writes:
            is_wanted = gets_line_hashes(write.access) and not write.may_be_anothers
            if write.path in moved:
                # Some other program that makes an old version again has still written it.
                write.access.moved_by_git = self._may_be_gits(write)
                if is_wanted:
                    write.access.lines.SetInParent()
            elif is_wanted and (before := self._remembered(write)) is not None:
                self._compare(write, before, is_exact=True)
            elif is_wanted:
                unknown.append(write)
        self._compare_with_commits(unknown)

    def _may_be_gits(self, write: ProcessWrite) -> bool:
        return self._names_a_move if write.by is None else moves_content(write.by)

    def _moved(self, writes: list[ProcessWrite]) -> set[str]:
        if not (self._git and self._repository):
            return set()
        if self._names_a_move and all(command.changes_files_only_with_git() for command in self._commands):
            return {write.path for write in writes}
        may_hide_git = any(command.may_run_more() for command in self._commands)
        doubtful = [each for each in writes if self._may_be_gits(each) or (may_hide_git and each.by is None)]
        blob_ids = {write.path: _blob_id(write.path) for write in doubtful}
        older = older_blobs(self._git, self._repository, filter(None, blob_ids.values()), self._since)
        moved = {path for path, blob_id in blob_ids.items() if blob_id in older}
        clean = {each.path for each in doubtful if each.access.work_tree == Access.WORK_TREE_CLEAN} - moved
        return moved | clean if clean and has_only_moved_head(self._git, self._since) else moved

    def _remembered(self, write: ProcessWrite) -> bytes | None:
        earlier = write.earlier
        if earlier is None or not earlier.size:
            return earlier and b""
        if (content := recent_contents.get(earlier.sha256)) is not None:
            return content
        start = (self._hasher.content_of(write.access, write.path) or b"")[: earlier.size]
        return start if sha256(start).digest() == earlier.sha256 else None

    def _compare_with_commits(self, writes: list[ProcessWrite]) -> None:
        names = {write.path: self._names_in_git(write) for write in writes}
        blobs: dict[str, bytes] = {}
        if self._git and writes:
            with own_git, suppress(GitError):
                wanted = (name for each in names.values() for name in each)
                blobs = read_blobs(self._git, wanted, max_each=MAX_TEXT_BYTES, max_total=_MAX_BYTES_FROM_GIT)
        for write in writes:
            versions = {
                sha256(blobs[name]).digest(): blobs[name] for name in names[write.path] if name in blobs
            }
            if write.earlier and write.earlier.sha256 in versions:
                self._compare(write, versions[write.earlier.sha256], is_exact=True)
            else:
                versions.pop(write.access.sha256, None)
                self._compare(write, next(iter(versions.values()), None), is_exact=False)

    def _names_in_git(self, write: ProcessWrite) -> list[str]:
        path = write.access.renamed_from or write.access.path
        return [f"{revision}:{path}" for revision in _EARLIER_REVISIONS]

    def _compare(self, write: ProcessWrite, before: bytes | None, *, is_exact: bool) -> None:
        is_exact = is_exact and not self._may_be_gits(write)
        self._hasher.compare(write.access, write.path, before, is_exact=is_exact)


def _blob_id(path: str) -> str:
    status = status_of(path)
    found = hash_file(path, status) if status and status.st_size else None
    return found.blob_id if found else ""
