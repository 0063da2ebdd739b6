"""What Python code in this process opened, renamed or removed. Those file events are accounted for already.

An audit event comes just before its act, and a thread does one thing at a time. So once the kernel's queue
has been read, only each thread's latest audit event can still be waiting for its file event.
"""

import os
import sys
import threading
import time
from collections import defaultdict, deque
from typing import Any, NamedTuple

from flight_recorder_client.base.harmless import own_work

MAX_REMEMBERED = 100_000
# How long a thread may be held up between an audit event and its act.
IN_FLIGHT_SECONDS = 2.0

# For each audit event, which of its arguments are paths that it changes.
_NAMING = {"os.remove": (0,), "os.rename": (0, 1), "os.link": (1,), "os.symlink": (1,), "os.truncate": (0,)}
_EVENTS = frozenset({"open", "sqlite3.connect", *_NAMING})
_WRITING = os.O_WRONLY | os.O_RDWR


class _Act(NamedTuple):
    path: str
    """Only a file name, if it may be relative to a folder's descriptor."""
    is_open: bool
    step: tuple[int, float]
    """Its thread and time, which the two halves of a rename share."""


class PythonActs:
    """One reader's account. `begin`, read the queue, `catch_up`, `claim` each event, then `end`."""

    def __init__(self) -> None:
        self.opened: set[str] = set()
        """The files that the application has opened, and may still be reading."""
        self.written: set[str] = set()
        self._arriving: deque[_Act] = deque(maxlen=MAX_REMEMBERED)
        self._acts: list[_Act] = []
        self._settled = 0
        self._unclaimed: defaultdict[tuple[str, bool], int] = defaultdict(int)
        self._is_resolved = False
        _listen(self)

    def close(self) -> None:
        global _listeners
        _listeners = tuple(each for each in _listeners if each is not self)

    def begin(self) -> None:
        self._take()
        self._settled = len(self._acts)

    def catch_up(self) -> None:
        self._take()
        self._unclaimed, self._is_resolved = defaultdict(int), False
        for act in self._acts:
            self._unclaimed[act[:2]] += 1

    def claim(self, path: str, name: str, *, is_open: bool, keep: bool = False) -> bool:
        """Whether Python did this. Each act accounts for one event, unless it is to `keep` for the next."""
        if not self._acts:
            return False
        if not self._unclaimed.get((path, is_open)) and not self._is_resolved:
            self._resolve_links()
        for key in ((path, is_open), (name, is_open)):
            if self._unclaimed.get(key):
                self._unclaimed[key] -= not keep
                return True
        return False

    def end(self) -> None:
        if not self._acts:
            return
        latest = {act.step[0]: act.step for act in self._acts[: self._settled]}
        latest.pop(threading.get_ident(), None)
        oldest, waiting = time.monotonic() - IN_FLIGHT_SECONDS, []
        for index in reversed(range(len(self._acts))):
            act = self._acts[index]
            may_follow = index >= self._settled or latest.get(act.step[0]) == act.step
            if may_follow and act.step[1] > oldest and self._unclaimed.get(act[:2]):
                self._unclaimed[act[:2]] -= 1
                waiting.append(act)
        self._acts = waiting[::-1]
        for paths in (self.opened, self.written):
            if len(paths) > MAX_REMEMBERED:
                paths.clear()

    def _take(self) -> None:
        while self._arriving:
            self._acts.append(self._arriving.popleft())

    def _resolve_links(self) -> None:
        """Costly, and needed only for an event that no act names as it is."""
        self._is_resolved = True
        folders: dict[str, str] = {}
        for index, act in enumerate(self._acts):
            folder, name = os.path.split(act.path)
            if not folder or not self._unclaimed.get(act[:2]):
                continue
            if folder not in folders:
                folders[folder] = os.path.realpath(folder)
            real = os.path.join(folders[folder], name)
            if act.is_open and os.path.islink(real):
                real = os.path.realpath(real)
            if real != act.path:
                self._unclaimed[act[:2]] -= 1
                self._unclaimed[real, act.is_open] += 1
                self._acts[index] = act._replace(path=real)
                for paths in (self.opened, self.written):
                    if act.path in paths:
                        paths.add(real)


databases: set[str] = set()
"""SQLite opens these from C, for Python."""

_listeners: tuple[PythonActs, ...] = ()
_is_hooked = False


def _listen(listener: PythonActs) -> None:
    global _listeners, _is_hooked
    _listeners += (listener,)
    if not _is_hooked:
        _is_hooked = True
        sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _listeners:
        return
    try:
        step = threading.get_ident(), time.monotonic()
        if event == "open":
            # Only `os.open` has no mode, and its event leaves out `dir_fd`.
            path = _absolute(arguments[0], has_folder=arguments[1] is None)
            _note(_Act(path, True, step), is_write=bool(arguments[2] & _WRITING))
        elif event in _NAMING:
            has_folder = any(isinstance(each, int) and each > 2 for each in arguments[1:])
            for index in _NAMING[event]:
                _note(_Act(_absolute(arguments[index], has_folder=has_folder), False, step), is_write=True)
        elif len(databases) < MAX_REMEMBERED:
            databases.add(os.path.realpath(os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]))
    except (TypeError, ValueError, OSError):  # a descriptor, a bad name, or a working folder that is gone
        pass


def _note(act: _Act, *, is_write: bool) -> None:
    for listener in _listeners:
        listener._arriving.append(act)
        if is_write:
            listener.written.add(act.path)
        if not own_work.depth:
            listener.opened.add(act.path)


def _absolute(name: Any, *, has_folder: bool) -> str:
    path = os.fsdecode(name)
    if path.startswith("/"):
        return path
    return os.path.basename(path) if has_folder else f"{os.getcwd()}/{path}"
