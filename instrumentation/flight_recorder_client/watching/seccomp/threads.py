"""What is known of the threads of one tree, which saves asking /proc at each of their calls."""

import os
import time
from typing import NamedTuple

from flight_recorder_client.watching.git_commands import is_git
from flight_recorder_client.watching.seccomp.messages import Words
from flight_recorder_client.watching.seccomp.paths import View, field_of

# No thread's end is seen, so nothing is remembered for as long as it takes to use a number again.
REMEMBERED_SECONDS = 0.5
MAX_COMMAND_BYTES = 4096
MAX_NAME_LENGTH = 100
_OUR_GIT_HOOK = ("-I", "-m", "flight_recorder._git")


class KnownThread(NamedTuple):
    view: View
    by: Words
    arguments: frozenset[str]
    is_our_hook: bool
    """It is our git hook, or a git command of that hook's."""


class KnownThreads:
    def __init__(self) -> None:
        self._our_mounts = os.readlink("/proc/self/ns/mnt")
        self._known: dict[int, KnownThread] = {}
        self._expires = 0.0

    def get(self, thread: int) -> KnownThread:
        """Raises OSError."""
        if (now := time.monotonic()) > self._expires:
            self._known, self._expires = {}, now + REMEMBERED_SECONDS
        return self._known.get(thread) or self._known.setdefault(thread, self._look_up(thread))

    def forget(self, thread: int) -> None:
        self._known.pop(thread, None)

    def forget_all(self) -> None:
        self._known.clear()

    def _look_up(self, thread: int) -> KnownThread:
        view, words = View(thread, self._our_mounts), _command_line(thread)
        by = (os.path.basename(words[0])[:MAX_NAME_LENGTH],)
        if is_git(words):
            return KnownThread(view, words, frozenset(), _is_hook(_command_line(_parent(thread))))
        return KnownThread(view, by, frozenset(words[1:]), _is_hook(words))


def has_our_rights(thread: int) -> bool:
    try:
        os.readlink(f"/proc/{thread}/root")
        return all(
            field_of(f"/proc/{thread}/status", name) == field_of("/proc/self/status", name)
            for name in ("Uid", "Gid", "CapEff")
        )
    except OSError as error:
        return not isinstance(error, PermissionError)


def _is_hook(words: Words) -> bool:
    return words[1:4] == _OUR_GIT_HOOK


def _parent(thread: int) -> int:
    return int(field_of(f"/proc/{thread}/status", "PPid"))


def _command_line(thread: int) -> Words:
    try:
        with open(f"/proc/{thread}/cmdline", "rb", buffering=0) as file:
            return tuple(os.fsdecode(file.read(MAX_COMMAND_BYTES)).removesuffix("\0").split("\0"))
    except OSError:
        return ("",)
