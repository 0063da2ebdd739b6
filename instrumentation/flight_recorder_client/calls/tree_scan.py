"""Infers a subprocess's writes, by comparing its work tree before and after.

For where no file events are to be had: other kernels than Linux, and FLIGHT_RECORDER_WATCH=off.
"""

import heapq
import os
import stat
import time
from collections.abc import Iterator
from itertools import islice

from flight_recorder_client.calls.file_changes import TOO_MANY_CHANGES, claims
from flight_recorder_client.config.current import configuration
from flight_recorder_client.resources.file_hashes import (
    FileHash,
    Signature,
    hash_file,
    is_fresh,
    remembered_file,
    signature,
)
from flight_recorder_client.resources.work_trees import list_with_git, repository_of
from flight_recorder_client.resources.writes import content_hash
from flight_recorder_client.watching.report import WatchReport
from flight_recorder_client.watching.versions import MAX_PREHASHED_BYTES, MAX_PREHASHED_FILES
from flight_recorder_proto.record_pb2 import Gap

MAX_TRACKED_FILES = 200_000
MAX_WALKED_FILES = 20_000
_SKIPPED_FOLDERS = frozenset({"node_modules", "__pycache__", "site-packages"})


class TreeScan:
    """Covers the git work tree around a folder, less what git ignores; without git, the folder itself."""

    def __init__(self, root: str) -> None:
        self._repository, self.root = repository_of(root), root
        self._is_truncated = False
        self._before: dict[str, Signature] = {}
        self._fresh_hashes: dict[str, bytes] = {}
        self._recent_hashes: dict[str, bytes] = {}
        self._began, self._began_on_disk = time.monotonic_ns(), time.time_ns()
        statuses = list(self._statuses(self._list()))
        for path, status in statuses:
            self._before[path] = signature(status)
            if is_fresh(status) and (found := hash_file(path, status)):
                self._fresh_hashes[path] = found.sha256
        budget = MAX_PREHASHED_BYTES
        for path, status in heapq.nlargest(MAX_PREHASHED_FILES, statuses, lambda item: item[1].st_ctime_ns):
            if status.st_size <= budget and not is_fresh(status):
                budget -= status.st_size
                self._recent_hashes[path] = content_hash(path, status)

    def report_changes(self, report: WatchReport) -> None:
        now = dict(self._statuses({*self._list(), *self._before}))
        changed = [path for path, status in now.items() if self._has_changed(path, status)]
        gone = {self._before[path][:4]: path for path in self._before.keys() - now.keys()}
        for path in [*changed, *(self._before.keys() - now.keys())]:
            if claims.get(path, 0) > self._began:
                continue
            if path in now and (old := gone.get(signature(now[path])[:4])):
                report.changed(path, renamed_from=old, earlier=report.hash_of(path))
            else:
                kept, size = self._earlier_hash(path), self._before[path][2] if path in self._before else 0
                report.changed(path, kept=kept, earlier=FileHash(size, kept))
        if self._is_truncated:
            report.run.note_gap(Gap.REASON_TRUNCATED, TOO_MANY_CHANGES)

    def _earlier_hash(self, path: str) -> bytes:
        """How a subprocess wrote is unknown, so it may have kept whatever was there."""
        before = self._before.get(path)
        if before is None or not before[2]:
            return b""
        known = remembered_file(before)
        return (
            self._fresh_hashes.get(path) or self._recent_hashes.get(path) or (known.sha256 if known else b"")
        )

    def _has_changed(self, path: str, status: os.stat_result) -> bool:
        before = self._before.get(path)
        if before is None:
            # An old file can come into view without being written, as when it is no longer ignored.
            return status.st_ctime_ns > self._began_on_disk - 2_000_000_000
        if before != signature(status):
            return True
        found = hash_file(path, status) if path in self._fresh_hashes else None
        return found is not None and found.sha256 != self._fresh_hashes[path]

    def _list(self) -> list[str]:
        listed = self._repository and list_with_git(
            self._repository, "ls-files", "-zco", "--exclude-standard"
        )
        if listed is None:
            paths, limit = self._walk(), MAX_WALKED_FILES
        else:
            paths, limit = (os.path.join(self.root, os.fsdecode(name)) for name in listed), MAX_TRACKED_FILES
        found = list(islice(paths, limit + 1))
        self._is_truncated |= len(found) > limit
        return found

    def _walk(self) -> Iterator[str]:
        if self.root == "/":  # a service's default folder, and no work tree
            return
        for parent, folders, names in os.walk(self.root):
            folders[:] = sorted(name for name in folders if name[0] != "." and name not in _SKIPPED_FOLDERS)
            yield from (os.path.join(parent, name) for name in names)

    @staticmethod
    def _statuses(paths: list[str] | set[str]) -> Iterator[tuple[str, os.stat_result]]:
        spool = os.path.realpath(configuration().settings.spool) + "/"
        for path in paths:
            try:
                status = os.lstat(path)
            except OSError:
                continue
            is_noise = path.endswith(".pyc") or path.startswith(spool)
            if (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)) and not is_noise:
                yield path, status
