"""The files that the processes of one tree read and change, looked at while each call waits."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Literal

from flight_recorder_client.resources.file_hashes import entry_status, hash_file, signature
from flight_recorder_client.resources.recent_contents import recent_contents
from flight_recorder_client.watching.bytecode import is_bytecode, source_of
from flight_recorder_client.watching.seccomp.messages import (
    MAX_MESSAGE_BYTES,
    Event,
    FileChanging,
    FileOpened,
    Watch,
    WentUnseen,
    Words,
)
from flight_recorder_client.watching.seccomp.system_files import (
    is_code,
    is_device,
    is_system_file,
    is_worth_hashing,
)

MAX_FILES_IN_FOLDER = 10_000
# How far a file's times may lag behind the clock.
_COARSE_NANOSECONDS = 20_000_000
_MAX_CONTENT_BYTES = MAX_MESSAGE_BYTES // 2


class TreeFiles:
    """Paths are real, and named as this process would name them."""

    def __init__(self, watch: Watch, report: Callable[[Event], None]) -> None:
        self._watch, self._report = watch, report
        self._made: set[str] = set()
        self._began = time.time_ns() - _COARSE_NANOSECONDS

    def is_in_work_tree(self, path: str) -> bool:
        return path.startswith(self._watch.work_tree)

    def is_noise(self, path: str) -> bool:
        return not self.is_in_work_tree(path) and is_system_file(path)

    def is_agents_output(self, status: os.stat_result) -> bool:
        """The agent's log, which a child inherits and which would pass for its write."""
        return (status.st_dev, status.st_ino) in self._watch.outputs

    def forget(self) -> None:
        """What one call made, the next may read."""
        self._made.clear()

    def read(self, path: str, status: os.stat_result, by: Words, *, is_named: bool = False) -> None:
        """`is_named` by the command line, as in `cat /etc/passwd`, it is no runtime's noise."""
        if path and stat.S_ISFIFO(status.st_mode) and status.st_ctime_ns < self._began:
            self._report(WentUnseen("a named pipe that another process made"))
        if not stat.S_ISREG(status.st_mode) or path in self._made or self._is_ignored(path):
            return
        is_named = is_named and not is_code(path)
        is_wanted = self.is_in_work_tree(path) or is_named
        if path.endswith("/.git") or (not is_wanted and is_system_file(path)):
            return
        if not (is_named or is_worth_hashing(path)):
            source = source_of(path)
            if source and is_worth_hashing(source) and (source_status := entry_status(source)):
                self.read(source, source_status, by)
            elif source:
                self._report(FileOpened(path, time.time_ns(), by, None))
        elif found := hash_file(path, status, has_locks=False):  # else the call fails too
            self._report(FileOpened(path, time.time_ns(), by, found, is_named))

    def changing(
        self, path: str, how: Literal["replace", "edit", "remove", "rename"], by: Words, source: str = ""
    ) -> list[FileChanging]:
        """Returns the change, for the caller to report or to hold."""
        if self._is_ignored(path) or is_bytecode(path):
            return []
        status = entry_status(path)
        if status is None and how == "remove":
            return []
        if status and not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return []
        found = hash_file(path, status, has_locks=False) if status and is_worth_hashing(path) else None
        earlier = signature(status) if status else None
        sha256 = found.sha256 if found else b""
        is_short = found and found.size <= _MAX_CONTENT_BYTES and self.is_in_work_tree(path)
        content = recent_contents.get(sha256) if is_short else None
        return [FileChanging(path, time.time_ns(), by, how, earlier, sha256, source, content or b"")]

    def making(self, path: str, by: Words) -> list[FileChanging]:
        """A file that the tree makes holds nothing but what the tree has read, so reading it is no news."""
        self._made.add(path)
        return self.changing(path, "replace", by)

    def moving(self, source: str, destination: str, by: Words) -> list[FileChanging]:
        changes = []
        for name in self._names_in(source):
            old, new = source + name, destination + name
            is_own = old in self._made
            if not is_own:
                self._made.discard(new)
            elif entry_status(new) is None:
                self._made.add(new)
            # A rename is recorded within a repository only. What comes in from elsewhere is as good as read.
            if self.is_in_work_tree(new) and not self.is_in_work_tree(old) and (status := entry_status(old)):
                self.read(old, status, by, is_named=True)
            changes += self.changing(old, "remove", by)
            changes += self.changing(new, "replace" if is_own else "rename", by, "" if is_own else old)
        return changes

    def linking(self, destination: str, by: Words) -> list[FileChanging]:
        self._made.discard(destination)
        return [] if entry_status(destination) else self.changing(destination, "replace", by)

    def _is_ignored(self, path: str) -> bool:
        return not self.is_in_work_tree(path) and (
            not path or is_device(path) or path.startswith(self._watch.ignored)
        )

    def _names_in(self, path: str) -> list[str]:
        """What to add to a path to name each file that moves with it."""

        def walk() -> Iterator[str]:
            for parent, _, names in os.walk(path):
                yield from (os.path.join(parent, name).removeprefix(path) for name in names)

        status = entry_status(path)
        if status is None or not stat.S_ISDIR(status.st_mode):
            return [""] if status else []
        names = list(islice(walk(), MAX_FILES_IN_FOLDER + 1))
        if len(names) > MAX_FILES_IN_FOLDER:
            self._report(WentUnseen(f"a renamed folder of over {MAX_FILES_IN_FOLDER:,} files"))
        return names
