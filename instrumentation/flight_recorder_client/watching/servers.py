"""Children that outlive a call and take their work on stdin: a long-lived shell, or an MCP server.

One works for a call if it, or a process below it, read anything while the call lasted.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MAX_DEPTH = 4

_CHANNEL = re.compile(r"pipe:|socket:|/dev/pts/")

_pids: set[int] = set()
os.register_at_fork(after_in_child=_pids.clear)


class ServerState(NamedTuple):
    pid: int
    bytes_read: int | None
    """None if the kernel does not say."""
    program: str
    folder: str

    def has_worked(self) -> bool:
        return not self.bytes_read or bytes_read_by(self.pid) != self.bytes_read


def add(pid: int) -> None:
    """From now on, every call is told of it."""
    _pids.add(pid)


def adopt(pid: int) -> bool:
    """Adds it if it is such a child, and says whether it is."""
    with suppress(OSError):
        channel = os.readlink(f"/proc/{pid}/fd/0")
        if _CHANNEL.match(channel) and channel != _own_input():
            _pids.add(pid)
    return pid in _pids


def adopt_children() -> None:
    """Those that were started before anything watched."""
    with suppress(OSError):
        for thread in os.listdir("/proc/self/task"):
            for pid in children_of(f"/proc/self/task/{thread}"):
                adopt(pid)


def is_running(pid: int) -> bool:
    """For a child of this process. It stays for whoever waits for it."""
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except (OSError, AttributeError):
        return False


def running() -> list[ServerState]:
    states = []
    for pid in _pids.copy():
        if not is_running(pid):
            _pids.discard(pid)
            continue
        with suppress(OSError):
            program, folder = _text(f"/proc/{pid}/comm").strip(), os.readlink(f"/proc/{pid}/cwd")
            states.append(ServerState(pid, bytes_read_by(pid), program, folder))
    return states


def bytes_read_by(pid: int, depth: int = MAX_DEPTH) -> int | None:
    try:
        own = int(_text(f"/proc/{pid}/io").split()[1])
    except (OSError, ValueError, IndexError):
        return None
    children = children_of(f"/proc/{pid}/task/{pid}") if depth else []
    return own + sum(bytes_read_by(child, depth - 1) or 0 for child in children)


def children_of(thread: str) -> list[int]:
    try:
        return [int(pid) for pid in _text(f"{thread}/children").split()]
    except OSError:
        return []


def _own_input() -> str:
    try:
        return os.readlink("/proc/self/fd/0")
    except OSError:
        return ""


def _text(path: str) -> str:
    return os.fsdecode(Path(path).read_bytes())
