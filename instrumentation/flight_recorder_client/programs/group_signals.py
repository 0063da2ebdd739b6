"""Tells a signal that was sent to this process's whole group from one that was sent to it alone.

Nothing in the signal says which. So an idle process of the group keeps its signals blocked, and has the same
one waiting only if the group got it.
"""

import signal
import subprocess
from contextlib import suppress

from flight_recorder_client.watching.seccomp.paths import field_of


class GroupSignals:
    """Use it in a thread that has the signals blocked, as the bystander then has."""

    def __init__(self) -> None:
        self._bystander = _start_bystander()
        self._seen: set[int] = set()

    def went_to_group(self, number: int) -> bool:
        """Ask once for each signal that is received."""
        if self._bystander and _waiting_for(self._bystander):
            # A waiting signal cannot be taken back, so a new process takes over.
            old, self._bystander = self._bystander, _start_bystander()
            self._seen |= _waiting_for(old) & {number, *signal.sigpending()}
            with old:
                old.kill()
        was_seen = number in self._seen
        self._seen.discard(number)
        return was_seen


def _start_bystander() -> "subprocess.Popen[bytes] | None":
    """No Python process, which a `pkill` by name would signal along with this one. It ends when we do."""
    nowhere = subprocess.DEVNULL
    with suppress(OSError):
        return subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, cwd="/")
    return None


def _waiting_for(process: "subprocess.Popen[bytes]") -> set[int]:
    with suppress(OSError, ValueError):
        mask = int(field_of(f"/proc/{process.pid}/status", "ShdPnd"), 16)
        return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}
    return set()
