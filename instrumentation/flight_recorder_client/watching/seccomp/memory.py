"""Reads the arguments of a stopped system call from its process's memory."""

import os
import struct
from collections.abc import Callable

from flight_recorder_client.watching.seccomp import kernel

MAX_PATH_BYTES = 4096
MAX_BORROWED = 64
_PAGE = 4096


class Unreadable(Exception):
    """The kernel shows us nothing of this process."""


class ProcessMemory:
    """Under Yama's `ptrace_scope = 1` only an ancestor may read a process, so the agent opens it for us."""

    def __init__(self, borrow: Callable[[int], int | None]) -> None:
        self._borrow = borrow
        self._borrowed: dict[int, int] = {}

    def read(self, thread: int, address: int, size: int) -> bytes:
        """Raises Unreadable, or OSError for a bad address, which fails the call itself too."""
        if thread in self._borrowed:
            if data := os.pread(self._borrowed[thread], size, address):
                return data
            self.forget(thread)  # an earlier process of that number
        try:
            return kernel.read_memory(thread, address, size)
        except PermissionError:
            descriptor = self._borrow(thread)
        if descriptor is None:
            raise Unreadable
        if len(self._borrowed) >= MAX_BORROWED:
            self.forget(next(iter(self._borrowed)))
        self._borrowed[thread] = descriptor
        return os.pread(descriptor, size, address)

    def text(self, thread: int, address: int) -> str:
        if not address:
            return ""
        # The next page may not exist.
        data = self.read(thread, address, _PAGE - address % _PAGE)
        if b"\0" not in data:
            data += self.read(thread, address + len(data), MAX_PATH_BYTES)
        return os.fsdecode(data.partition(b"\0")[0])

    def unpack(self, thread: int, address: int, layout: str) -> tuple[int, ...]:
        size = struct.calcsize(layout)
        return struct.unpack(layout, self.read(thread, address, size).ljust(size, b"\0"))

    def forget(self, thread: int) -> None:
        """At an exec. After a vfork, the descriptor would go on showing the parent."""
        if thread in self._borrowed:
            os.close(self._borrowed.pop(thread))
