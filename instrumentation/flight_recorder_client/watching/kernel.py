"""Linux's two queues of file events. inotify tells what happened; fanotify, whether this process did it."""

import ctypes
import fcntl
import os
import struct
import sys
import termios
from collections import deque
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from flight_recorder_client.resources.descriptors import inode_of

# Both queues use these bits.
ACCESS, MODIFY, CLOSE_WRITE, OPEN = 0x1, 0x2, 0x8, 0x20
MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x40, 0x80, 0x100, 0x200
OVERFLOW, IS_FOLDER = 0x4000, 0x40000000
READING = OPEN | ACCESS
NAMING = MOVED_FROM | MOVED_TO | CREATE | DELETE
CHANGING = NAMING | MODIFY
WATCH_ENDED = 0x8000

_IN_ONLY_FOLDER, _IN_NO_LINKS, _IN_NOT_ONCE_REMOVED = 0x01000000, 0x02000000, 0x04000000
_FAN_CLOSE_ON_EXEC, _FAN_NO_WAITING, _FAN_WITH_NAMES = 0x1, 0x2, 0xC00
_FAN_MARK_ADD, _FAN_MARK_REMOVE, _FAN_ON_FILES, _AT_CWD = 0x1, 0x2, 0x08000000, -100
_FAN_MASK = READING | CHANGING | _FAN_ON_FILES
_INOTIFY_EVENT = struct.Struct("iIII")
# Its length, mask and pid, then the length of the folder's handle, which the name follows.
_FANOTIFY_EVENT = struct.Struct("I4xQ4xi12xI4x")
_DECODING = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
_READ_BYTES = 1 << 16
# A writer that is faster than we are must not keep us reading.
_MAX_READS = 32
_USUAL_WATCH_LIMIT = 8192


def watch_budget() -> int:
    """A quarter of the user's watches: editors and build tools need the rest."""
    try:
        return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 4
    except (OSError, ValueError):
        return _USUAL_WATCH_LIMIT // 4


class _Queue:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = _checked(descriptor)
        self._inode = inode_of(descriptor)
        self._buffer = memoryview(bytearray(_READ_BYTES))

    def close(self) -> None:
        if self._is_ours():
            os.close(self.descriptor)
        self._inode = None

    def _is_ours(self) -> bool:
        """A daemon closes every descriptor, and the number may now be one of its own files."""
        return self._inode is not None and inode_of(self.descriptor) == self._inode

    def _chunks(self) -> Iterator[bytes]:
        if not self._is_ours():
            raise OSError("the queue was closed")
        for _ in range(_MAX_READS):
            try:
                # Under eventlet, `os.read` waits even on a descriptor that does not block.
                size = os.readv(self.descriptor, [self._buffer])
            except BlockingIOError:
                return
            yield self._buffer[:size].tobytes()
            if size < _READ_BYTES // 2:
                return


class FileEvents(_Queue):
    """Its methods raise OSError."""

    def __init__(self) -> None:
        super().__init__(_libc().inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._held: list[tuple[int, int, int, str]] = []

    def watch(self, folder: str) -> int:
        mask = READING | CHANGING | CLOSE_WRITE | _IN_ONLY_FOLDER | _IN_NO_LINKS | _IN_NOT_ONCE_REMOVED
        return _checked(_libc().inotify_add_watch(self.descriptor, os.fsencode(folder), mask))

    def unwatch(self, watch: int) -> None:
        _libc().inotify_rm_watch(self.descriptor, watch)

    def read(self) -> list[tuple[int, int, int, str]]:
        """Each event's watch, mask, cookie and name. Listing a folder is left out."""
        self.make_room()
        events, self._held = self._held, []
        return events

    def is_empty(self) -> bool:
        """Cheaper than a `read` that finds nothing."""
        return (
            self._is_ours()
            and not self._held
            and not any(fcntl.ioctl(self.descriptor, termios.FIONREAD, b"\0\0\0\0"))
        )

    def make_room(self) -> None:
        """Empties the kernel's queue, and holds the events for `read`."""
        for chunk in list(self._chunks()):
            offset = 0
            while offset < len(chunk):
                watch, mask, cookie, length = _INOTIFY_EVENT.unpack_from(chunk, offset)
                offset += _INOTIFY_EVENT.size + length
                if not (mask & IS_FOLDER and mask & READING):
                    name = chunk[offset - length : offset].rstrip(b"\0").decode(*_DECODING)
                    self._held.append((watch, mask, cookie, name))


class EventAuthors(_Queue):
    """Its methods raise OSError, as creating one does in most containers."""

    def __init__(self) -> None:
        flags = _FAN_CLOSE_ON_EXEC | _FAN_NO_WAITING | _FAN_WITH_NAMES
        super().__init__(_libc().fanotify_init(flags, os.O_RDONLY))

    def watch(self, folder: str) -> None:
        _checked(self._mark(_FAN_MARK_ADD, folder))

    def unwatch(self, folder: str) -> None:
        self._mark(_FAN_MARK_REMOVE, folder)

    def read(self) -> tuple[dict[str, int], dict[str, int]]:
        """By file name, the masks of what this process did, and of what others did."""
        own: dict[str, int] = {}
        others: dict[str, int] = {}
        this_process = os.getpid()
        for chunk in self._chunks():
            offset = 0
            while offset + _FANOTIFY_EVENT.size <= len(chunk):
                length, mask, pid, handle = _FANOTIFY_EVENT.unpack_from(chunk, offset)
                if not mask & OVERFLOW:
                    start = offset + _FANOTIFY_EVENT.size + handle
                    name = chunk[start : chunk.index(b"\0", start)].decode(*_DECODING)
                    masks = own if pid == this_process else others
                    masks[name] = masks.get(name, 0) | mask
                offset += length
        return own, others

    def discard(self) -> None:
        deque(self._chunks(), maxlen=0)

    def _mark(self, action: int, folder: str) -> int:
        mask = ctypes.c_uint64(_FAN_MASK)
        return int(_libc().fanotify_mark(self.descriptor, action, mask, _AT_CWD, os.fsencode(folder)))


@cache
def _libc() -> ctypes.CDLL:
    if sys.platform != "linux":
        raise OSError("file events need Linux")
    return ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
