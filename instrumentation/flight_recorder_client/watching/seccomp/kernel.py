"""Linux's seccomp user notification: the filter, and the calls on its listener."""

import ctypes
import errno
import fcntl
import os
import struct
import sys
from contextlib import suppress
from typing import NamedTuple

NOTIFICATION = struct.Struct("QIIiIQ6Q")
"""id, thread, flags, call number, architecture, instruction pointer, arguments."""
NO_CONTENT = os.O_DIRECTORY | getattr(os, "O_PATH", 0)

_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
_NEW_LISTENER, _WAIT_KILLABLE_RECV = 8, 32
_NOTIFY, _ALLOW = 0x7FC00000, 0x7FFF0000
_ID_VALID, _SET_FLAGS = 0x40082102, 0x40082104
_CONTINUE = _SYNC_WAKE_UP = 1
_FIRST_X32_CALL = 0x40000000
_OPENAT2, _RESOLVE_IN_ROOT = 437, 0x10
_PIDFD_OPEN, _MEMFD_CLOSE_ON_EXEC = 434, 1
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_RESPONSE = struct.Struct("QqiI")


class Machine(NamedTuple):
    architecture: int
    seccomp: int
    memfd_create: int
    trapped: dict[int, str]


# Never close, fork, stat or a folder's open: programs do not expect those to fail with EINTR.
_EVERYWHERE = {425: "io_uring_setup", _OPENAT2: "openat2"}
# fmt: off
_MACHINES = {
    "x86_64": Machine(0xC000003E, 317, 319, _EVERYWHERE | {
        2: "open", 85: "creat", 257: "openat", 304: "open_by_handle_at", 76: "truncate",
        59: "execve", 322: "execveat", 87: "unlink", 263: "unlinkat",
        82: "rename", 264: "renameat", 316: "renameat2",
        86: "link", 265: "linkat", 88: "symlink", 266: "symlinkat",
        42: "connect", 49: "bind", 44: "sendto", 307: "sendmmsg",
        161: "chroot", 155: "pivot_root", 272: "unshare", 308: "setns",
    }),
    "aarch64": Machine(0xC00000B7, 277, 279, _EVERYWHERE | {
        56: "openat", 265: "open_by_handle_at", 45: "truncate",
        221: "execve", 281: "execveat", 35: "unlinkat",
        38: "renameat", 276: "renameat2", 37: "linkat", 36: "symlinkat",
        203: "connect", 200: "bind", 206: "sendto", 269: "sendmmsg",
        51: "chroot", 41: "pivot_root", 97: "unshare", 268: "setns",
    }),
}
# fmt: on
MACHINE = _MACHINES.get(os.uname().machine) if sys.platform == "linux" and sys.maxsize > 2**32 else None

_libc = ctypes.CDLL(None, use_errno=True)
_page = ctypes.create_string_buffer(4096)
_page_bytes = memoryview(_page)
_SPAN = struct.Struct("QQ")
_IN_PAGE = _SPAN.pack(ctypes.addressof(_page), len(_page))
_ZERO, _ONE, _RECEIVE, _SEND = map(ctypes.c_ulong, (0, 1, 0xC0502100, 0xC0182101))


class CannotFilter(Exception):
    """Says why, for the user."""


class NeedsPrivileges(CannotFilter):
    """The filter would take away what a setuid program needs."""


def install_filter(*, may_drop_privileges: bool = True) -> int:
    """Filters this thread, and all that it starts, for good. Returns the listener. Raises CannotFilter."""
    if MACHINE is None:
        raise CannotFilter("it needs Linux on x86_64 or aarch64")
    code = _program(MACHINE)
    instructions = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(instructions))
    arguments = (MACHINE.seccomp, _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE_RECV, program)
    try:
        try:
            listener = _system_call(*arguments)
        except PermissionError as error:
            if error.errno != errno.EACCES:
                raise
            # Without CAP_SYS_ADMIN, the kernel asks for this first.
            if not may_drop_privileges:
                raise NeedsPrivileges from None
            set_process_option(_SET_NO_NEW_PRIVS, 1)
            listener = _system_call(*arguments)
    except OSError as error:
        reasons = {
            errno.EBUSY: "another seccomp listener watches this process already, as on WSL2 with mirrored "
            "networking",
            errno.EINVAL: "this kernel lacks seccomp user notification (Linux 5.19 has it, gVisor does not)",
        }
        raise CannotFilter(reasons.get(error.errno or 0, f"seccomp is refused: {error.strerror}")) from None
    return listener


def share_a_core(listener: int, is_shared: bool) -> None:
    """Whether a stopped process and the sidecar wake each other on the waker's core."""
    with suppress(OSError):  # before Linux 6.6
        fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP if is_shared else 0)


def set_process_option(option: int, value: int) -> None:
    _checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def receive(listener: int, into: ctypes.Array[ctypes.c_char]) -> bool:
    """False if the call was interrupted meanwhile. The kernel itself writes to `into`, which must be zero."""
    return bool(_libc.ioctl(listener, _RECEIVE, into) == 0)


def answer(listener: int, notification_id: int, error: int = 0) -> None:
    """Lets the call go on, or fails it."""
    # It fails only if the process was killed.
    _libc.ioctl(listener, _SEND, _RESPONSE.pack(notification_id, 0, -error, 0 if error else _CONTINUE))


def is_waiting(listener: int, notification_id: int) -> bool:
    try:
        fcntl.ioctl(listener, _ID_VALID, struct.pack("Q", notification_id))
    except OSError:
        return False
    return True


def read_memory(thread: int, address: int, size: int) -> bytes:
    """Up to a page. Only for the sidecar, which has one thread. Raises OSError."""
    count = _libc.process_vm_readv(thread, _IN_PAGE, _ONE, _SPAN.pack(address, size), _ONE, _ZERO)
    return _page_bytes[: _checked(count)].tobytes()


def open_in_root(root: int, path: bytes) -> int:
    """An O_PATH descriptor, with links followed as a process with that root would. Raises OSError."""
    how = struct.pack("QQQ", NO_CONTENT & ~os.O_DIRECTORY | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT)
    return _system_call(_OPENAT2, root, path, how, len(how))


def open_memory(name: bytes) -> int:
    """`os.memfd_create`, which a Python that was built for an old glibc lacks, as conda's does."""
    assert MACHINE
    return _system_call(MACHINE.memfd_create, name, _MEMFD_CLOSE_ON_EXEC)


def open_process(pid: int) -> int:
    """`os.pidfd_open`, which such a Python lacks too. Raises OSError, also on a kernel other than Linux."""
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    return _system_call(_PIDFD_OPEN, pid, 0)


def _system_call(*arguments: int | bytes) -> int:
    return _checked(_libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _program(machine: Machine) -> bytes:
    """Classic BPF over `seccomp_data`: the call's number is at 0, its architecture at 4, arguments at 16."""
    notify, allow = (_RETURN, 0, 0, _NOTIFY), (_RETURN, 0, 0, _ALLOW)

    def argument(index: int) -> tuple[int, int, int, int]:
        return _LOAD, 0, 0, 16 + 8 * index

    has_content = [(_IF_ANY_BIT, 0, 1, NO_CONTENT), allow, notify]
    conditions = {
        "open": [argument(1), *has_content],
        "openat": [argument(2), *has_content],
        # Only with an address, whose length is the last argument. A plain `send` follows a `connect`.
        "sendto": [argument(5), (_IF_EQUAL, 0, 1, 0), allow, notify],
    }
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, machine.architecture), notify]
    code += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL), notify]
    for number, name in machine.trapped.items():
        steps = conditions.get(name, [notify])
        code += [(_IF_EQUAL, 0, len(steps), number), *steps]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*code, allow])
