"""Turns the kernel's events into events of files, each with its path and its author."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from flight_recorder_client.resources.file_hashes import entry_status
from flight_recorder_client.watching import kernel
from flight_recorder_client.watching.folders import WatchedFolders, is_within
from flight_recorder_client.watching.kernel import (
    ACCESS,
    CLOSE_WRITE,
    CREATE,
    DELETE,
    MODIFY,
    MOVED_FROM,
    MOVED_TO,
    OPEN,
)
from flight_recorder_client.watching.noise import MARKERS
from flight_recorder_client.watching.python_io import PythonActs
from flight_recorder_client.watching.versions import FileVersion, TreeVersions

Masks = tuple[dict[str, int], dict[str, int]]
"""By file name, what this process did and what others did."""


class Author(Enum):
    __hash__ = object.__hash__  # an Enum's own is slow, and every event is hashed

    PYTHON = "Python code in this process"
    NATIVE = "C code in this process"
    OTHER = "another process"
    UNKNOWN = "anything but Python code in this process"


class FileEvent(NamedTuple):
    kind: int
    path: str
    author: Author
    earlier: FileVersion | None = None
    """What a change replaced."""
    moved_from: str = ""


class EventReader:
    """Reads one batch, and keeps the watched folders in step with it."""

    has_lost_events = False
    has_read_objects = False

    def __init__(
        self, folders: WatchedFolders, python: PythonActs, versions: TreeVersions, masks: list[Masks]
    ) -> None:
        """`masks` is empty where the kernel does not tell this process from others."""
        self._folders, self._python, self._versions, self._masks = folders, python, versions, masks
        self.events: list[FileEvent] = []
        self.claimed_names: set[str] = set()
        """Of the files that Python opened in this batch."""
        self.python_names: set[str] = set()
        """The same, of the batch before."""
        self._moving: dict[int, str] = {}
        self._moving_folders: dict[int, tuple[str, list[str]]] = {}

    def read(self, raw: Iterable[tuple[int, int, int, str]], objects: str, *, is_heard: bool) -> None:
        """`objects` is the folder of git's objects. With no listener, only changes matter."""
        for watch, mask, cookie, name in raw:
            folder = self._folders.paths.get(watch)
            if mask & kernel.OVERFLOW:
                self.has_lost_events = True
            elif mask & kernel.WATCH_ENDED:
                self._folders.paths.pop(watch, None)
            elif folder is None or not name:
                continue
            elif not is_heard and mask in (OPEN, ACCESS, CLOSE_WRITE):
                if mask == OPEN:
                    self._python.claim(f"{folder}/{name}", name, is_open=True)
            elif folder.startswith(objects) and is_within(folder, objects):
                self.has_read_objects |= mask == OPEN
                if mask == CREATE | kernel.IS_FOLDER:
                    self._folders.add(f"{folder}/{name}")
            elif mask & kernel.IS_FOLDER:
                self._on_folder(mask, cookie, f"{folder}/{name}", name)
            else:
                self._on_file(mask, cookie, f"{folder}/{name}", name)
                if mask == CREATE and name in MARKERS:
                    self._folders.reconsider(folder)
        for path, _ in self._moving_folders.values():  # moved out of the tree
            self._folders.drop(path)
            self._folders.add(path)

    def own_events(self) -> list[FileEvent]:
        """All those of each file that this process may have opened other than from Python."""
        doubtful = Author.NATIVE, Author.UNKNOWN
        paths = {
            event.path for event in self.events if event.author in doubtful and event.kind != CLOSE_WRITE
        }
        return [event for event in self.events if event.path in paths or event.kind == CLOSE_WRITE]

    def compare(self) -> None:
        """After events were lost, finds the changes by looking."""
        if not self._versions.is_filled:
            return
        for path in self._versions.differing(self._folders.files(self._folders.root)):
            author = Author.PYTHON if path in self._python.written else Author.OTHER
            self._change(MOVED_TO if entry_status(path) else DELETE, path, author)

    def _on_file(self, kind: int, cookie: int, path: str, name: str) -> None:
        python = self._python
        if kind == OPEN:
            if python.claim(path, name, is_open=True):
                self.claimed_names.add(name)
                author = Author.PYTHON
            else:
                author = self._author(name, OPEN)
            self.events.append(FileEvent(kind, path, author))
        elif kind == ACCESS:
            is_held = path in python.opened or self._was_pythons(name)
            self.events.append(FileEvent(kind, path, self._holder(name, ACCESS, is_pythons=is_held)))
        elif kind == CLOSE_WRITE:
            self.events.append(FileEvent(kind, path, Author.UNKNOWN))
        elif kind == MODIFY:
            is_held = path in python.written or name in python.written
            self._change(kind, path, self._holder(name, MODIFY, is_pythons=is_held))
        else:
            is_pythons = kind == CREATE and python.claim(path, name, is_open=True, keep=True)
            is_pythons = is_pythons or python.claim(path, name, is_open=False)
            if kind == MOVED_FROM:
                self._moving[cookie] = path
            moved_from = self._moving.get(cookie, "") if kind == MOVED_TO else ""
            self._change(kind, path, Author.PYTHON if is_pythons else self._author(name, kind), moved_from)

    def _on_folder(self, mask: int, cookie: int, path: str, name: str) -> None:
        folders, is_pythons = self._folders, self._python.claim(path, name, is_open=False)
        author = Author.PYTHON if is_pythons else Author.UNKNOWN
        if mask & DELETE:
            folders.noise.discard(path)
            folders.missed.discard(path)
        elif mask & MOVED_FROM:
            self._moving_folders[cookie] = path, self._versions.files_in(path)
            for file in self._moving_folders[cookie][1]:
                self._change(MOVED_FROM, file, author)
        elif mask & MOVED_TO and cookie in self._moving_folders:
            old, files = self._moving_folders.pop(cookie)
            folders.move(old, path)
            if path in folders.noise:
                folders.noise.discard(path)
                folders.add(path)
            for file in files:
                self._change(MOVED_TO, path + file[len(old) :], author, file)
        else:
            # What was put in it before it was watched raised no event.
            for file in folders.add(path):
                self._change(CREATE, file, Author.PYTHON if file in self._python.written else author)

    def _change(self, kind: int, path: str, author: Author, moved_from: str = "") -> None:
        is_new = kind == MOVED_TO and not self._versions.may_exist(path)
        earlier = self._versions.changing(path)
        if is_new:
            self.events.append(FileEvent(CREATE, path, author))
        self.events.append(FileEvent(kind, path, author, earlier, moved_from))

    def _author(self, name: str, kind: int) -> Author:
        """Of an event that Python does not account for."""
        is_own, is_others = self._did(name, kind)
        if is_others:
            return Author.UNKNOWN if is_own and not self._was_pythons(name) else Author.OTHER
        return Author.NATIVE if is_own else Author.UNKNOWN

    def _holder(self, name: str, kind: int, *, is_pythons: bool) -> Author:
        """Who reads or writes a file that is open already, unless a listener saw who opened it."""
        is_own, is_others = self._did(name, kind)
        if is_own != is_others:
            return Author.NATIVE if is_own else Author.OTHER
        return Author.PYTHON if is_pythons else Author.UNKNOWN

    def _did(self, name: str, kind: int) -> tuple[bool, bool]:
        own = others = 0
        for by_own, by_others in self._masks:
            own, others = own | by_own.get(name, 0), others | by_others.get(name, 0)
        return bool(own & kind), bool(others & kind)

    def _was_pythons(self, name: str) -> bool:
        return name in self.claimed_names or name in self.python_names
