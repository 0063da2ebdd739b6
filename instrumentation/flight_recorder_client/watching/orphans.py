"""Finds the processes that a command left behind, by a variable that they inherited from it."""

import os
import time
from contextlib import suppress
from pathlib import Path

# A helper, such as the resource tracker of `multiprocessing`, ends just after its program.
LINGER_SECONDS, _PAUSE_SECONDS = 0.1, 0.01


def is_any_left(marker: str, first_pid: int) -> bool:
    """`marker` is the variable as `NAME=value`, and `first_pid` the command's own number."""
    try:
        last_pid = int(Path("/proc/loadavg").read_text().split()[-1])
        pids = [int(name) for name in os.listdir("/proc") if name.isdecimal()]
    except (OSError, ValueError, IndexError):
        return False
    left = [pid for pid in pids if pid > first_pid or last_pid < first_pid]
    deadline = time.monotonic() + LINGER_SECONDS
    while (left := [pid for pid in left if _has(pid, marker)]) and time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)
    return bool(left)


def _has(pid: int, marker: str) -> bool:
    with suppress(OSError):
        is_marked = os.fsencode(marker) in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
        # Git tidies its own folder in the background after a commit.
        return is_marked and Path(f"/proc/{pid}/comm").read_bytes() != b"git\n"
    return False
