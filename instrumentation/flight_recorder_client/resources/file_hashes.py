"""Hashes files, and remembers each hash for as long as the file's status shows no change."""

import hashlib
import os
import stat
import time
from typing import NamedTuple

from flight_recorder_client.resources.descriptors import give_back, take_descriptor
from flight_recorder_client.resources.recent_contents import recent_contents

MAX_HASHED_BYTES = 64 << 20
MAX_REMEMBERED = 50_000
_CHUNK_BYTES = 1 << 20

Signature = tuple[int, int, int, int, int]


class FileHash(NamedTuple):
    size: int
    sha256: bytes = b""
    blob_id: str = ""
    """As git would name these bytes in a SHA-1 repository."""
    has_crlf: bool = False
    unhashed: str = ""


_hashes: dict[Signature, FileHash] = {}


def signature(status: os.stat_result) -> Signature:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def is_fresh(status: os.stat_result) -> bool:
    """Changed so recently that a second change could get the same timestamps, which are coarse."""
    resolution = 20_000_000 if status.st_ctime_ns % 1_000_000_000 else 2_000_000_000
    return abs(time.time_ns() - status.st_ctime_ns) < resolution


def remembered_file(key: Signature) -> FileHash | None:
    """The hash that a file had under an earlier status."""
    return _hashes.get(key)


def hash_file(path: str, status: os.stat_result, *, has_locks: bool = True) -> FileHash | None:
    """None unless it is a regular file that can be read. The sidecar has no locks to lose."""
    if not stat.S_ISREG(status.st_mode):
        return None
    key = signature(status)
    if known := _hashes.get(key):
        return known
    if status.st_size > MAX_HASHED_BYTES:
        too_large = FileHash(status.st_size, unhashed=f"larger than {MAX_HASHED_BYTES >> 20} MiB")
        return too_large if os.access(path, os.R_OK) else None
    is_stable = not is_fresh(status)
    try:
        descriptor = take_descriptor(path, status)
        try:
            found = _read_and_hash(descriptor, status.st_size)
        finally:
            give_back(descriptor, status.st_size) if has_locks else os.close(descriptor)
    except OSError:
        return None
    if is_stable and found.sha256:
        if len(_hashes) >= MAX_REMEMBERED:
            _hashes.clear()
        _hashes[key] = found
    return found


def _read_and_hash(descriptor: int, size: int) -> FileHash:
    whole, blob = hashlib.sha256(), hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
    read, has_crlf, last = 0, False, b""
    while read <= size and (chunk := os.pread(descriptor, min(size + 1, _CHUNK_BYTES), read)):
        whole.update(chunk)
        blob.update(chunk)
        read, last = read + len(chunk), chunk
        # A search for one byte is many times quicker than for two.
        has_crlf = has_crlf or (b"\r" in chunk and b"\r\n" in chunk)
        if len(chunk) == size < _CHUNK_BYTES:  # one byte more was asked for, so this is its end
            break
    if read != size:
        return FileHash(size, unhashed="it changed while it was hashed")
    digest = whole.digest()
    if len(last) == size:
        recent_contents.add(digest, last)
    return FileHash(size, digest, blob.hexdigest(), has_crlf)


def entry_status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None
