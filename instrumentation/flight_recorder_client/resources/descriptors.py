"""Opens a file for hashing without costing the agent its locks.

Closing any descriptor of a file drops every POSIX lock that the process holds on it, and SQLite then
corrupts its database. So a descriptor is kept, and used again, while the agent may have the file locked.
"""

import fcntl
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager

Inode = tuple[int, int]

_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_SMALLEST_PAGE = 512
# Linux's `struct flock`, asking about the whole file. Its first field is the kind of lock.
_ANY_LOCK = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
_UNLOCKED = struct.pack("h", fcntl.F_UNLCK)

# As it is before the observer wraps it.
_open = os.open
# Whoever pops a descriptor owns it, so threads need no lock.
_kept: dict[int, Inode] = {}


@contextmanager
def descriptor_of(path: str, status: os.stat_result) -> Iterator[int]:
    """Read it with `os.pread`: it may be shared with a forked child. Raises OSError."""
    descriptor = take_descriptor(path, status)
    try:
        yield descriptor
    finally:
        give_back(descriptor, status.st_size)


def take_descriptor(path: str, status: os.stat_result) -> int:
    descriptor = _take_kept((status.st_dev, status.st_ino)) if _kept else None
    # Non-blocking, in case a FIFO has just taken the file's place.
    return _open(path, os.O_RDONLY | os.O_NONBLOCK) if descriptor is None else descriptor


def give_back(descriptor: int, size: int) -> None:
    if _may_be_locked(descriptor, size) and (inode := inode_of(descriptor)):
        _kept[descriptor] = inode
        _close_unshared()
    else:
        os.close(descriptor)


def _take_kept(wanted: Inode) -> int | None:
    return next((each for each, inode in _kept.copy().items() if inode == wanted and _take(each)), None)


def _take(descriptor: int) -> bool:
    """False if another thread has it, or the application closed it, as a daemon does with them all."""
    inode = _kept.pop(descriptor, None)
    return inode is not None and inode_of(descriptor) == inode


def _may_be_locked(descriptor: int, size: int) -> bool:
    if sys.platform != "linux":
        return True
    try:
        # Another thread may lock a database at any moment. Unlike F_GETLK, this reports our own locks.
        is_database = (
            not size % _SQLITE_SMALLEST_PAGE
            and os.pread(descriptor, len(_SQLITE_HEADER), 0) == _SQLITE_HEADER
        )
        return is_database or not fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, _ANY_LOCK).startswith(_UNLOCKED)
    except OSError:
        return True


def _close_unshared() -> None:
    """A process that has no other descriptor of a file holds no lock on it."""
    ours = _kept.copy()
    try:
        in_use = set(_files_in_use(ours).values())
    except OSError:
        return
    for descriptor, inode in ours.items():
        if inode not in in_use and _kept.get(descriptor) == inode and _take(descriptor):
            os.close(descriptor)


def agents_descriptors(inode: Inode) -> set[int]:
    """Those that the process has of one file, apart from the ones that are kept here."""
    try:
        return {each for each, found in _files_in_use(_kept.copy()).items() if found == inode}
    except OSError:
        return set()


def agents_inodes() -> set[Inode | None]:
    """The files that the process has open, apart from through the descriptors that are kept here."""
    try:
        return set(_files_in_use(_kept.copy()).values())
    except OSError:
        return set()


def _files_in_use(ours: dict[int, Inode]) -> dict[int, Inode | None]:
    listed = os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")
    return {descriptor: inode_of(descriptor) for descriptor in map(int, listed) if descriptor not in ours}


def inode_of(descriptor: int) -> Inode | None:
    try:
        status = os.fstat(descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino
