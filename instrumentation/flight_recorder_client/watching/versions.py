"""What the files of a tree held before they changed. An event comes too late to look."""

import heapq
import os
import re
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from flight_recorder_client.resources.file_hashes import (
    FileHash,
    Signature,
    entry_status,
    hash_file,
    remembered_file,
    signature,
)
from flight_recorder_client.resources.recent_contents import recent_contents
from flight_recorder_client.resources.work_trees import GIT_TIMEOUT_SECONDS, own_git
from flight_recorder_client.watching.folders import is_within
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.git.runner import Git, GitError

# The files that changed last are hashed beforehand, since notes and logs that runs add to are among them.
MAX_PREHASHED_FILES = 100
MAX_PREHASHED_BYTES = 4 << 20

_INDEX_ENTRY = re.compile(rb"\d+ (\w+) 0\t([^\0]+)\0  ctime: (\d+):(\d+)\n(?:.*\n){3}  size: (\d+)")


class FileVersion(NamedTuple):
    signature: Signature
    found: FileHash | None = None

    def known_hash(self) -> FileHash | None:
        return self.found or remembered_file(self.signature)


class TreeVersions:
    """Filled by one scan, and from then on kept current by looking only at the files that changed."""

    def __init__(self) -> None:
        self.is_filled = False
        self._versions: dict[str, FileVersion] = {}
        self._stale: set[str] = set()

    def changing(self, path: str) -> FileVersion | None:
        """The version that a change replaces, if that is known."""
        if not self.is_filled or path in self._stale:
            return None
        self._stale.add(path)
        return self._versions.get(path)

    def may_exist(self, path: str) -> bool:
        return not self.is_filled or path in self._versions or path in self._stale

    def files_in(self, folder: str) -> list[str]:
        return [path for path in {*self._versions, *self._stale} if is_within(path, folder)]

    def differing(self, files: Iterable[str]) -> list[str]:
        """After events were lost: those that are new, changed or gone."""
        now = {path: signature(status) for path in files if (status := entry_status(path))}
        known = {path: version.signature for path, version in self._versions.items()}
        return sorted({path for path, _ in now.items() ^ known.items()})

    def fill(self, files: Iterable[str]) -> None:
        self.is_filled = True
        self._stale.update(files)

    def refresh(self, named: Iterable[str] = ()) -> None:
        """Before a process may change them. The files that its command has `named` are hashed too."""
        stale, self._stale = self._stale, set()
        statuses = {}
        for path in stale:
            if status := entry_status(path):
                statuses[path], self._versions[path] = status, FileVersion(signature(status))
            else:
                self._versions.pop(path, None)
        recent = heapq.nlargest(MAX_PREHASHED_FILES, statuses, lambda path: statuses[path].st_ctime_ns)
        budget = MAX_PREHASHED_BYTES
        for path in (*named, *recent):
            if path in self._versions and (status := entry_status(path)) and status.st_size <= budget:
                budget -= status.st_size
                self._versions[path] = FileVersion(signature(status), hash_file(path, status))


def from_index(repository: Repository, versions: dict[str, FileVersion]) -> dict[str, FileHash]:
    """The hashes of those earlier versions that git's index still describes."""
    wanted = {os.fsencode(os.path.relpath(path, repository.root)): path for path in versions}
    git, found = Git(repository.root, timeout=GIT_TIMEOUT_SECONDS, offline=True), {}
    try:
        with own_git:
            listed = git.run("ls-files", "-z", "--stage", "--debug", "--", *map(os.fsdecode, wanted))
            with git.batch("cat-file", "--batch") as (requests, answers):
                for blob, name, *numbers in _INDEX_ENTRY.findall(listed):
                    changed, changed_ns, size = map(int, numbers)
                    version = versions.get(wanted.get(name, ""))
                    if version and version.signature[2::2] == (size, changed * 10**9 + changed_ns):
                        requests.write(blob + b"\n")
                        header = answers.readline().split()
                        content = answers.read(int(header[2]) + 1)[:-1] if len(header) == 3 else None
                        # Of another size, git converted it on its way in.
                        if content is not None and len(content) == size:
                            found[wanted[name]] = FileHash(size, sha256(content).digest(), blob.decode())
                            recent_contents.add(found[wanted[name]].sha256, content)
    except GitError:
        pass
    return found
