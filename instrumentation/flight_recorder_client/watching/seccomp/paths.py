"""Finds the file that another process means by a name, and what that file is called here."""

import os
import re
from typing import NamedTuple

from flight_recorder_client.watching.seccomp import kernel

CURRENT_FOLDER = -100

_OWN_DESCRIPTORS = re.compile(r"/(?:proc/(?:self|thread-self)(?=/)|dev(?=/fd/)|dev/std(in|out|err)$)")
_ESCAPE = re.compile(r"\\([0-7]{3})")
_IN_MEMORY = ("tmpfs", "devtmpfs", "ramfs", "proc", "sysfs", "devpts")


class Unnamed(Exception):
    """A file on disk that a sandbox has mounted, and that has no name outside it."""


class _Mount(NamedTuple):
    device: str
    root: str
    point: str
    kind: str


class View:
    """The file system as one thread sees it now. Its methods raise OSError where there is no such file."""

    def __init__(self, thread: int, our_mounts: str) -> None:
        self._proc = f"/proc/{thread}"
        self._root = os.readlink(f"{self._proc}/root")
        self.is_ours = self._root == "/" and os.readlink(f"{self._proc}/ns/mnt") == our_mounts

    def file(self, folder: int, name: str) -> tuple[str, os.stat_result]:
        """Its real path, with every link followed. Empty for a file in a sandbox's own memory."""
        descriptor = self._open(folder, name)
        try:
            status, path = os.fstat(descriptor), os.readlink(f"/proc/self/fd/{descriptor}")
            if not path.startswith("/") or not status.st_nlink:  # a pipe, or a file that has no name
                return "", status
            return path if self.is_ours else self._name_here(descriptor, path, status), status
        finally:
            os.close(descriptor)

    def entry(self, folder: int, name: str) -> str:
        """The real path of a folder's entry, which need not exist and is not followed."""
        parent, last = os.path.split(name.rstrip("/"))
        path = self.file(folder, parent or ".")[0]
        return path and os.path.normpath(os.path.join(path, last))

    def _open(self, folder: int, name: str) -> int:
        if own := _OWN_DESCRIPTORS.match(name):
            rest = f"/fd/{('in', 'out', 'err').index(own[1])}" if own[1] else name[own.end() :]
            return os.open(self._proc + rest, os.O_PATH)
        base = f"{self._proc}/cwd" if folder == CURRENT_FOLDER else f"{self._proc}/fd/{folder}"
        if self.is_ours or not name:
            return os.open(name if name[:1] == "/" else f"{base}/{name}" if name else base, os.O_PATH)
        if not name.startswith("/"):
            name = f"{os.readlink(base).removeprefix(self._root.rstrip('/'))}/{name}"
        root = os.open(f"{self._proc}/root", os.O_PATH)
        try:
            return kernel.open_in_root(root, os.fsencode(name))
        finally:
            os.close(root)

    def _name_here(self, descriptor: int, path: str, status: os.stat_result) -> str:
        if _is_same(path, status):
            return path
        theirs = _mounts(self._proc).get(field_of(f"/proc/self/fdinfo/{descriptor}", "mnt_id"))
        if theirs is None:
            raise Unnamed
        in_sandbox = path.removeprefix(self._root.rstrip("/"))
        on_device = _moved(in_sandbox, theirs.point, theirs.root)
        for ours in _mounts("/proc/self").values():
            if ours.device == theirs.device and _is_same(
                candidate := _moved(on_device, ours.root, ours.point), status
            ):
                return candidate
        if theirs.kind in _IN_MEMORY:
            return ""
        raise Unnamed


def field_of(file: str, name: str) -> str:
    """One value from a `name: value` file of /proc."""
    with open(file, "rb") as lines:
        found = re.search(rf"^{name}:\s*(\S+)", os.fsdecode(lines.read()), re.MULTILINE)
    return found[1] if found else ""


def _moved(path: str, old: str, new: str) -> str:
    return os.path.normpath(os.path.join(new, os.path.relpath(path or "/", old)))


def _is_same(path: str, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), status)
    except OSError:
        return False


def _mounts(proc: str) -> dict[str, _Mount]:
    with open(f"{proc}/mountinfo", "rb") as file:
        lines = [os.fsdecode(line).split(" ") for line in file]

    def plain(text: str) -> str:
        return _ESCAPE.sub(lambda match: chr(int(match[1], 8)), text)

    return {f[0]: _Mount(f[2], plain(f[3]), plain(f[4]), f[f.index("-") + 1]) for f in lines}
