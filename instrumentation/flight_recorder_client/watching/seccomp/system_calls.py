"""Turns the stopped system calls of one process tree into events."""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from flight_recorder_client.watching.seccomp import kernel
from flight_recorder_client.watching.seccomp.files import TreeFiles
from flight_recorder_client.watching.seccomp.memory import ProcessMemory, Unreadable
from flight_recorder_client.watching.seccomp.messages import (
    Event,
    FileChanging,
    ProgramStarted,
    Watch,
    WentUnseen,
    Words,
)
from flight_recorder_client.watching.seccomp.paths import CURRENT_FOLDER, Unnamed, View, field_of
from flight_recorder_client.watching.seccomp.sockets import TreeSockets
from flight_recorder_client.watching.seccomp.system_files import is_installed
from flight_recorder_client.watching.seccomp.threads import KnownThread, KnownThreads, has_our_rights

MAX_KNOWN_NAMES = 20_000
_CHANGING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
_RENAME_EXCHANGE, _REMOVE_FOLDER = 2, 0x200
# A bad name or address, on which the call itself fails in the same way.
_CALLERS_ERRORS = (errno.EFAULT, errno.EIO, errno.ELOOP, errno.ENAMETOOLONG)

_HERE, _CREATE = CURRENT_FOLDER, os.O_WRONLY | os.O_CREAT | os.O_TRUNC
# Each older call, as the newer one that does the same.
_AS_AT_CALL: dict[str, Callable[[list[int]], tuple[str, list[int]]]] = {
    "open": lambda a: ("openat", [_HERE, *a]),
    "creat": lambda a: ("openat", [_HERE, a[0], _CREATE]),
    "truncate": lambda a: ("openat", [_HERE, a[0], os.O_WRONLY | (0 if a[1] else os.O_TRUNC)]),
    "execve": lambda a: ("execveat", [_HERE, *a]),
    "unlink": lambda a: ("unlinkat", [_HERE, a[0], 0]),
    "rename": lambda a: ("renameat2", [_HERE, a[0], _HERE, a[1], 0]),
    "renameat": lambda a: ("renameat2", [*a[:4], 0]),
    "link": lambda a: ("linkat", [_HERE, a[0], _HERE, a[1]]),
    "symlink": lambda a: ("symlinkat", [a[0], _HERE, a[1]]),
}

Changes = list[FileChanging]


class SystemCalls:
    def __init__(self, watch: Watch, memory: ProcessMemory, report: Callable[[Event], None]) -> None:
        self.files = TreeFiles(watch, report)
        self._sockets = TreeSockets(memory, report, watch.recorder_port)
        self._memory, self._report = memory, report
        self._threads = KnownThreads()
        self._has_executed = False
        self._system_names: set[str] = set()

    def look_at(self, thread: int, architecture: int, number: int, arguments: list[int]) -> Changes:
        """Reports what the call reads, and returns what it would change."""
        machine = kernel.MACHINE
        name = machine.trapped.get(number) if machine and architecture == machine.architecture else None
        try:
            if name is None:
                self._report(WentUnseen("a program for another architecture"))
                return []
            changes = self._look_at(thread, name, arguments)
            is_recording = changes and self._sockets.is_recording(thread)
            return [change._replace(by=None) for change in changes] if is_recording else changes
        except (Unreadable, PermissionError) as error:
            # A folder that we may not enter is closed to the process too, unless it has other rights.
            if isinstance(error, Unreadable) or not has_our_rights(thread):
                self._report(WentUnseen("a process that cannot be read"))
        except Unnamed:
            self._report(WentUnseen("files that only a sandbox has"))
        except (FileNotFoundError, NotADirectoryError, ProcessLookupError, OverflowError):
            pass
        except OSError as error:
            if error.errno not in _CALLERS_ERRORS:
                raise
        return []

    def _look_at(self, thread: int, name: str, a: list[int]) -> Changes:
        if name in _AS_AT_CALL:
            name, a = _AS_AT_CALL[name](a)
        known = self._threads.get(thread)
        if name == "execveat":
            self._execute(thread, known.view, _as_int(a[0]), a[1])
        elif name in ("chroot", "pivot_root", "unshare", "setns"):
            self._threads.forget_all()
            self._system_names.clear()
        elif known.is_our_hook:
            pass
        elif name in ("openat", "openat2"):
            flags = a[2] if name == "openat" else self._memory.unpack(thread, a[2], "Q")[0]
            return self._open(known, a[0], self._memory.text(thread, a[1]), flags)
        else:
            return self._look_at_rarer(thread, known, name, a)
        return []

    def _look_at_rarer(self, thread: int, known: KnownThread, name: str, a: list[int]) -> Changes:
        text, view, by = partial(self._memory.text, thread), known.view, known.by

        def entry(folder: int, address: int) -> str:
            return view.entry(_as_int(folder), text(address))

        match name:
            case "unlinkat" if not a[2] & _REMOVE_FOLDER:
                return self.files.changing(entry(a[0], a[1]), "remove", by)
            case "renameat2":
                old, new = entry(a[0], a[1]), entry(a[2], a[3])
                swapped = self._rename(new, old, by) if a[4] & _RENAME_EXCHANGE else []
                return self._rename(old, new, by) + swapped
            case "linkat":
                self.files.read(*view.file(_as_int(a[0]), text(a[1])), by)
                return self.files.linking(entry(a[2], a[3]), by)
            case "symlinkat":
                return self.files.linking(entry(a[1], a[2]), by)
            case "io_uring_setup":
                self._report(WentUnseen("io_uring"))
            case "open_by_handle_at":
                self._report(WentUnseen("a file opened by its handle"))
            case "bind" | "connect" | "sendto" | "sendmmsg":
                self._sockets.look_at(thread, view, name, a)
        return []

    def _open(self, known: KnownThread, folder: int, name: str, flags: int) -> Changes:
        view, is_named = known.view, name in known.arguments
        may_be_noise = view.is_ours and not (is_named or flags & _CHANGING)
        if flags & kernel.NO_CONTENT or not name or (may_be_noise and name in self._system_names):
            return []
        try:
            path, status = view.file(_as_int(folder), name)
        except FileNotFoundError:
            if may_be_noise:
                self._note_if_system(name, name)
            made = flags & os.O_CREAT and view.entry(_as_int(folder), name)
            # Through a link that dangles, it is the link's target that is made.
            return self.files.making(os.path.realpath(made), known.by) if made else []
        if (flags & os.O_CREAT and flags & os.O_EXCL) or (may_be_noise and self._note_if_system(name, path)):
            return []
        return self._use(path, status, flags, known.by, is_named=is_named)

    def _note_if_system(self, name: str, path: str) -> bool:
        """Every process of a build opens the same libraries and headers, or looks for them."""
        if not (name.startswith("/") and self.files.is_noise(path) and is_installed(name)):
            return False
        if len(self._system_names) < MAX_KNOWN_NAMES:
            self._system_names.add(name)
        return True

    def _use(self, path: str, status: os.stat_result, flags: int, by: Words, *, is_named: bool) -> Changes:
        mode, is_emptied = flags & os.O_ACCMODE, flags & os.O_TRUNC
        if mode != os.O_WRONLY and not is_emptied:
            self.files.read(path, status, by, is_named=is_named)
        if (mode != os.O_RDONLY or is_emptied) and stat.S_ISREG(status.st_mode):
            return self.files.changing(path, "replace" if is_emptied else "edit", by)
        return []

    def _rename(self, old: str, new: str, by: Words) -> Changes:
        return self.files.moving(old, new, by) if old and new else []

    def _execute(self, thread: int, view: View, folder: int, address: int) -> None:
        try:
            if not self._has_executed:
                self._has_executed = True
                self._note_inherited(thread, view)
            name = self._memory.text(thread, address)
        finally:
            self._memory.forget(thread)
            self._threads.forget(thread)
        path, status = view.file(folder, name)
        if not (stat.S_ISREG(status.st_mode) and status.st_mode & 0o111):
            return
        program = os.path.basename(name or path)
        wants_privileges = status.st_mode & stat.S_ISUID and status.st_uid != os.geteuid()
        is_denied = bool(wants_privileges) and field_of(f"/proc/{thread}/status", "NoNewPrivs") == "1"
        self._report(ProgramStarted(program, is_denied))
        if self.files.is_in_work_tree(path):  # elsewhere it is a tool, and a script is opened anyway
            self.files.read(path, status, (program,))

    def _note_inherited(self, thread: int, view: View) -> None:
        """What the first process is handed open, such as a file as its stdin."""
        for descriptor in map(int, os.listdir(f"/proc/{thread}/fd")):
            with suppress(FileNotFoundError):
                flags = int(field_of(f"/proc/{thread}/fdinfo/{descriptor}", "flags"), 8)
                if flags & os.O_CLOEXEC:
                    continue
                path, status = view.file(descriptor, "")
                if stat.S_ISSOCK(status.st_mode):
                    self._sockets.inherited(thread, descriptor)
                elif not self.files.is_agents_output(status):
                    for change in self._use(path, status, flags, ("",), is_named=True):
                        self._report(change)


def _as_int(argument: int) -> int:
    return (argument + 2**31) % 2**32 - 2**31
