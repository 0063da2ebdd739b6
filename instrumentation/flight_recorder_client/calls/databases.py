"""An SQLite database that a call opened. SQLite works from C, so only the files show what it did."""

import os
from urllib.parse import parse_qsl, unquote

from flight_recorder_client.resources.accesses import Read
from flight_recorder_client.resources.descriptors import Inode, agents_descriptors
from flight_recorder_client.resources.file_hashes import is_fresh, status_of
from flight_recorder_client.resources.writes import content_hash, written
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED, Access

_Version = tuple[int, int, int] | None


def database_file(name: object) -> str:
    """The file behind the argument of `sqlite3.connect`, or "" if the database has none."""
    path = os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else ""
    # The audit event does not say whether `uri=True` was given.
    if path.startswith("file:") and not os.path.exists(path):
        path, _, query = path.removeprefix("file:").partition("#")[0].partition("?")
        if {("mode", "memory"), ("vfs", "memdb")}.intersection(parse_qsl(query)):
            return ""
        if path.startswith("//"):
            path = "/" + path[2:].partition("/")[2]
        path = unquote(path, errors="surrogateescape")
    return "" if path == ":memory:" or "\0" in path else path


class OpenedDatabase:
    def __init__(self, real_path: str) -> None:
        self.path = real_path
        status = status_of(real_path)
        self._versions = self._current_versions()
        self._hash = content_hash(real_path, status)
        self._was_fresh = status is not None and is_fresh(status)
        self._open_before = self._descriptors()

    def inode(self) -> Inode | None:
        status = status_of(self.path)
        return (status.st_dev, status.st_ino) if status else None

    def left_open(self) -> set[int]:
        return self._descriptors() - self._open_before

    def as_read(self, read: Read) -> Read:
        """Takes the read of its main file."""
        return Read.of(self._without_partial_hash(Access.FromString(read.encoded)))

    def as_write(self) -> Access:
        return self._without_partial_hash(written(self.path, ORIGIN_INFERRED, self._hash))

    def has_changed(self) -> bool:
        if self._current_versions() != self._versions:
            return True
        return self._was_fresh and content_hash(self.path, status_of(self.path)) != self._hash

    def was_checkpointed(self) -> bool:
        """Whether earlier changes moved out of its log, as on closing. That hides if there were new ones."""
        return self._versions[1] is not None and self._current_versions()[1] is None

    def _descriptors(self) -> set[int]:
        return agents_descriptors(inode) if (inode := self.inode()) else set()

    def _current_versions(self) -> tuple[_Version, _Version]:
        return _version(self.path), _version(f"{self.path}-wal")

    def _without_partial_hash(self, access: Access) -> Access:
        if _version(f"{self.path}-wal"):
            access.sha256, access.unhashed = b"", "part of it is in its write-ahead log"
            access.ClearField("work_tree")
        return access


def _version(path: str) -> _Version:
    """A reader also makes empty files, and as root it sets their owner, which changes their ctime."""
    status = status_of(path)
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status and status.st_size else None
