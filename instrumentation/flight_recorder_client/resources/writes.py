"""Turns a file that was changed or removed into an `Access`."""

import os

from flight_recorder_client.resources.accesses import entry_access, file_access
from flight_recorder_client.resources.file_hashes import hash_file
from flight_recorder_proto.record_pb2 import Access, Origin


def content_hash(path: str, status: os.stat_result | None) -> bytes:
    """Empty for an empty file, whose hash would tie together runs that share nothing."""
    found = hash_file(path, status) if status and status.st_size else None
    return found.sha256 if found else b""


def written(path: str, origin: Origin, kept: bytes) -> Access:
    if os.path.islink(path):
        access = entry_access(path, origin)
        access.unhashed = "a symbolic link"
    else:
        access = file_access(path, origin)
        access.kept_sha256 = kept
    return access


def removal(path: str, origin: Origin) -> Access:
    access = entry_access(path, origin)
    access.change = Access.CHANGE_REMOVE
    return access


def set_renamed(write: Access, old_path: str) -> None:
    old = entry_access(old_path, write.origin)
    if old.repo == write.repo:
        write.change, write.renamed_from = Access.CHANGE_RENAME, old.path
