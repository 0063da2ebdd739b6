"""What an agent and its sidecar tell each other, as pickles on a socket pair that only they have."""

import ctypes
import io
import mmap
import os
import pickle
import socket
from array import array
from typing import Any, Literal, NamedTuple

from flight_recorder_client.resources.descriptors import Inode
from flight_recorder_client.resources.file_hashes import FileHash, Signature
from flight_recorder_client.watching.seccomp.kernel import NOTIFICATION, open_memory

MAX_MESSAGE_BYTES = 128 << 10
MAX_WAITING_CALLS = 4096

Slot = ctypes.c_char * NOTIFICATION.size


Words = tuple[str, ...]
"""A process's program. For git, its arguments too, which say what it does with a file."""


class FileOpened(NamedTuple):
    path: str
    time: int
    by: Words
    found: FileHash | None
    """None where nobody will want a hash."""
    is_named: bool = False
    """By the command line of the process."""


class FileChanging(NamedTuple):
    """The call was about to be made, and may have failed."""

    path: str
    time: int
    by: Words | None
    """None if its process reports to the recorder itself, and so has the better claim to the change."""
    how: Literal["replace", "edit", "remove", "rename"]
    earlier: Signature | None
    """None if there was no such file."""
    earlier_sha256: bytes
    source: str = ""
    """The earlier name, in a rename."""
    earlier_content: bytes = b""
    """Only if it is short. It shows which lines the change adds."""


class ProgramStarted(NamedTuple):
    name: str
    lost_privileges: bool


class Connecting(NamedTuple):
    address: str
    port: int
    names: tuple[str, ...]
    """The host names that the same process has asked DNS about."""
    time: int
    is_refused: bool = False
    """Nothing listens at that port of this machine."""


class LookingUp(NamedTuple):
    name: str


class WentUnseen(NamedTuple):
    detail: str


Event = FileOpened | FileChanging | ProgramStarted | Connecting | LookingUp | WentUnseen


# From the agent. A tree is the processes under one filter, and has a number.


class Watch(NamedTuple):
    """Comes with the tree's listener."""

    tree: int
    spawner: int
    """The agent's thread that has the filter too."""
    work_tree: str
    """Ends with a slash. Nothing in it is taken for a part of the system."""
    holds_changes: bool
    """The first change to each file in the work tree waits for a `Verdict`."""
    ignored: tuple[str, ...]
    """The starts of paths that are our own, such as the spool."""
    outputs: tuple[Inode | None, ...]
    """The agent's stdout and stderr."""
    recorder_port: int


class Drain(NamedTuple):
    """Asks for these trees' events, and then for `Drained`. What happens again after it is news again."""

    ticket: int
    trees: list[int]


class Verdict(NamedTuple):
    tree: int
    path: str
    is_allowed: bool


class MemoryRequest(NamedTuple):
    """The sidecar asks for a thread's memory. The answer has a descriptor, if the agent may open it."""

    thread: int


# From the sidecar, besides `MemoryRequest`.


class Ready(NamedTuple):
    pass


class Events(NamedTuple):
    tree: int
    events: list[Event]
    last_active: int
    """When it last did something worth reporting, even if that had been reported before."""


class Drained(NamedTuple):
    ticket: int


class Held(NamedTuple):
    tree: int
    change: FileChanging


class Ended(NamedTuple):
    tree: int


class _MessageReader(pickle.Unpickler):
    """An agent may give up privileges that its sidecar still has, so a message can name no other code."""

    def find_class(self, module: str, name: str) -> Any:
        found = globals().get(name)
        if not (isinstance(found, type) and issubclass(found, tuple)):
            raise pickle.UnpicklingError(name)
        return found


def send(peer: socket.socket, message: object, *descriptors: int) -> None:
    """Raises OSError."""
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", descriptors))] if descriptors else []
    peer.sendmsg([pickle.dumps(message)], rights, socket.MSG_NOSIGNAL)


def receive(peer: socket.socket) -> tuple[Any, list[int]] | None:
    """A message and its descriptors, or None once the peer has gone."""
    try:
        data, descriptors, _, _ = socket.recv_fds(peer, MAX_MESSAGE_BYTES, 1)
    except ConnectionResetError:
        return None
    return (_MessageReader(io.BytesIO(data)).load(), descriptors) if data else None


def new_slots() -> int:
    """Memory for the calls that wait for an answer. It outlives a sidecar, whose successor answers them."""
    descriptor = open_memory(b"flight-recorder-waiting-calls")
    os.ftruncate(descriptor, MAX_WAITING_CALLS * NOTIFICATION.size)
    return descriptor


def map_slots(descriptor: int) -> list[ctypes.Array[ctypes.c_char]]:
    memory = mmap.mmap(descriptor, 0)
    return [Slot.from_buffer(memory, start) for start in range(0, len(memory), NOTIFICATION.size)]
