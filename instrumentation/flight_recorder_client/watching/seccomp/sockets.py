"""Where the processes of one tree connect."""

import os
import re
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from flight_recorder_client.watching.seccomp.memory import ProcessMemory
from flight_recorder_client.watching.seccomp.messages import Connecting, Event, LookingUp, WentUnseen
from flight_recorder_client.watching.seccomp.paths import CURRENT_FOLDER, View, field_of

DNS_PORT = 53
MAX_NAMES = 50
MAX_PROCESSES = 1000
_MAX_ADDRESS_BYTES, _MAX_QUERY_BYTES = 128, 512
# These look up users and hosts, or take log lines.
_SYSTEM_SERVICES = re.compile(
    r"/(?:var/)?run/(?:nscd|systemd/(?:journal|userdb|resolve))/|/var/lib/sss/|/dev/log$"
    r"|.*/flight-recorder/hooks/\w+\.socket$"  # our own, for a coding agent's hooks
)
_HOST_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)*", re.ASCII)


class TreeSockets:
    def __init__(self, memory: ProcessMemory, report: Callable[[Event], None], recorder_port: int) -> None:
        self._recorder_port = recorder_port
        self._recording: dict[str, None] = {}
        self._memory, self._report = memory, report
        self._bound: set[str] = set()
        self._to_dns: dict[str, None] = {}
        self._names: dict[str, dict[str, None]] = {}

    def look_at(self, thread: int, view: View, call: str, arguments: list[int]) -> None:
        descriptor, first, second = arguments[:3]
        if call == "bind":
            self._bind(thread, view, first, second)
        elif call == "connect":
            self._connect(thread, view, descriptor, first, second)
        elif call == "sendmmsg":
            self._send_messages(thread, view, descriptor, first)
        elif self._connect(thread, view, descriptor, *arguments[4:]) == DNS_PORT:
            self._note_query(thread, first, second)

    def _bind(self, thread: int, view: View, address: int, size: int) -> None:
        family, rest = self._address(thread, address, size)
        if family == socket.AF_UNIX:
            name = _unix_name(rest)
            self._bound.add(name if name.startswith("@") else view.entry(CURRENT_FOLDER, name))

    def _connect(self, thread: int, view: View, descriptor: int, address: int, size: int) -> int:
        """Returns the port, if it is an internet address."""
        family, rest = self._address(thread, address, size)
        if family == socket.AF_UNIX:
            name = _unix_name(rest)
            path = name if name.startswith("@") else view.file(CURRENT_FOLDER, name)[0]
            if path and path not in self._bound and not _SYSTEM_SERVICES.match(path):
                self._report(WentUnseen(f"the server at {path}"))
        elif family in (socket.AF_INET, socket.AF_INET6):
            port = int.from_bytes(rest[:2])
            host = socket.inet_ntop(family, rest[2:6] if family == socket.AF_INET else rest[6:22])
            if port == DNS_PORT and _protocol(thread, descriptor).startswith("UDP"):
                self._to_dns[_identity(thread, descriptor)] = None
                _trim(self._to_dns, MAX_PROCESSES)
            elif port:  # a resolver connects to port 0 only to learn its own address
                if port == self._recorder_port:
                    self._recording[_process(thread)] = None
                    _trim(self._recording, MAX_PROCESSES)
                names = tuple(self._names.get(_process(thread), ()))
                host = host.removeprefix("::ffff:")
                is_closed = port != self._recorder_port and _is_closed_here(thread, descriptor, host, port)
                self._report(Connecting(host, port, names, time.time_ns(), is_closed))
            return port
        elif family not in (socket.AF_UNSPEC, socket.AF_NETLINK):
            self._report(WentUnseen(f"a socket of family {family}"))
        return 0

    def _send_messages(self, thread: int, view: View, descriptor: int, messages: int) -> None:
        """How glibc asks DNS. Nothing that is sent anywhere else is looked at."""
        address, size, parts = self._memory.unpack(thread, messages, "PIP")
        if address and size:
            self._connect(thread, view, descriptor, address, size)
        if _identity(thread, descriptor) in self._to_dns:
            self._note_query(thread, *self._memory.unpack(thread, parts, "PN"))

    def is_recording(self, thread: int) -> bool:
        """Whether it, or a process above it, has connected to the recorder: a Python agent, that is."""
        process = _process(thread) if self._recording else "0"
        with suppress(OSError):
            while process != "0" and process not in self._recording:
                process = field_of(f"/proc/{process}/status", "PPid")
        return process in self._recording

    def inherited(self, thread: int, descriptor: int) -> None:
        if _protocol(thread, descriptor).startswith(("TCP", "UDP")):
            self._report(WentUnseen("a socket that it was started with"))

    def _address(self, thread: int, address: int, size: int) -> tuple[int, bytes]:
        data = self._memory.read(thread, address, min(size, _MAX_ADDRESS_BYTES)).ljust(2, b"\0")
        family = struct.unpack_from("H", data)[0]
        return family, data[2:] if family == socket.AF_UNIX else data[2:].ljust(22, b"\0")

    def _note_query(self, thread: int, address: int, length: int) -> None:
        rest, labels = self._memory.read(thread, address, min(length, _MAX_QUERY_BYTES))[12:], []
        while rest and rest[0]:
            labels.append(rest[1 : 1 + rest[0]])
            rest = rest[1 + rest[0] :]
        if _HOST_NAME.fullmatch(name := b".".join(labels).decode("latin-1").lower()):
            self._report(LookingUp(name))
            names = self._names.setdefault(_process(thread), {})
            names[name] = None
            _trim(names, MAX_NAMES)
            _trim(self._names, MAX_PROCESSES)


def _is_closed_here(thread: int, descriptor: int, host: str, port: int) -> bool:
    """A call's result is never seen, but on this machine it can be told that nothing listens."""
    if not (host.startswith("127.") or host == "::1") or not _protocol(thread, descriptor).startswith("TCP"):
        return False
    listening = re.compile(rb":%04X 0+:0000 0A " % port)
    tables = [table for name in ("tcp", "tcp6") if (table := Path(f"/proc/{thread}/net/{name}")).exists()]
    return bool(tables) and not any(listening.search(table.read_bytes()) for table in tables)


def _trim(newest_last: dict[str, None] | dict[str, dict[str, None]], limit: int) -> None:
    if len(newest_last) > limit:
        del newest_last[next(iter(newest_last))]


def _unix_name(data: bytes) -> str:
    is_abstract = data.startswith(b"\0")
    return "@" * is_abstract + os.fsdecode(data[is_abstract:].partition(b"\0")[0])


def _process(thread: int) -> str:
    return field_of(f"/proc/{thread}/status", "Tgid")


def _identity(thread: int, descriptor: int) -> str:
    return os.readlink(f"/proc/{thread}/fd/{descriptor}")


def _protocol(thread: int, descriptor: int) -> str:
    with suppress(OSError):
        return os.getxattr(f"/proc/{thread}/fd/{descriptor}", "system.sockprotoname").decode()
    return ""
