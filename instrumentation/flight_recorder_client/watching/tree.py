"""Watches one work tree for as long as the process lives, and tells its listeners who did what in it."""

import os
import selectors
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Protocol

from flight_recorder_client.base.harmless import own_work, report_fault
from flight_recorder_client.base.occasions import Occasions
from flight_recorder_client.resources.file_hashes import status_of
from flight_recorder_client.resources.work_trees import own_git
from flight_recorder_client.watching.events import EventReader, FileEvent, Masks
from flight_recorder_client.watching.folders import WatchedFolders
from flight_recorder_client.watching.python_io import PythonActs
from flight_recorder_client.watching.versions import TreeVersions
from flight_recorder_proto.git.repositories import Repository

# The kernel queues 16,384 events, which a quick search raises in a twentieth of a second.
PAUSE_SECONDS = 0.01
IDLE_MILLISECONDS = 1000

housekeeping = Occasions()
"""Around a memory store's work on its own files. What C code opens meanwhile is no call's doing."""


class EventBatch(NamedTuple):
    events: list[FileEvent]
    own_events: list[FileEvent]
    """Those that concern a call with no process at work."""
    listeners: tuple["Listener", ...]
    has_lost_events: bool
    has_read_objects: bool
    """Someone opened git's objects."""


class Listener(Protocol):
    def hear(self, batch: EventBatch) -> None: ...


class WatchedTree:
    def __init__(self, root: str, repository: Repository | None, limit: int) -> None:
        """Raises OSError."""
        self.root, self.repository = root, repository
        self._inode = os.stat(root).st_ino
        self.folders = WatchedFolders(root, limit, skips_hidden=repository is None)
        self.listeners: tuple[Listener, ...] = ()
        self.is_closed = False
        # Re-entrant, because collecting an abandoned generator can finish a call at any point.
        self.lock = threading.RLock()
        self._objects = f"{repository.common_dir}/objects" if repository else "\0"
        self._python, self._versions = PythonActs(), TreeVersions()
        self._is_reading = False
        self._early_masks: Masks = {}, {}
        self._python_names: set[str] = set()
        self._git_mark, self._store_mark = own_git.mark(), housekeeping.mark()
        self._add_all()
        with suppress(RuntimeError):  # the interpreter is exiting; the queue is still read as calls end
            threading.Thread(target=self._follow, name="flight-recorder-tree", daemon=True).start()

    def close(self) -> None:
        # Or its thread could read from a descriptor that is closed, or is by then one of the agent's.
        with self.lock:
            self.is_closed = True
            self._python.close()
            self.folders.close()

    def is_in_place(self) -> bool:
        """False once its root has been removed or moved, even if another folder has taken the name."""
        status = status_of(self.root)
        return self.folders.root_watch in self.folders.paths and (status and status.st_ino) == self._inode

    def expect_changes(self, named: Iterable[str]) -> None:
        """Notes how the files are, before a process gets at them."""
        with self.lock:
            self.catch_up()
            if not self._versions.is_filled:
                self._versions.fill(self.folders.files(self.root))
            self._versions.refresh(named)

    def catch_up(self) -> None:
        """Hands every event so far to the listeners."""
        with self.lock, own_work:
            if self._is_reading or self.is_closed:
                return
            self._is_reading = True
            try:
                batch = self._read()
            except Exception as fault:
                report_fault("watching the work tree", fault)
                self.close()
                batch = EventBatch([], [], self.listeners, True, False)
            finally:
                self._is_reading = False
            if batch:
                for listener in self.listeners:
                    listener.hear(batch)

    def _follow(self) -> None:
        # Unlike `select.poll`, a selector is there under eventlet too. Closing the tree closes the queue.
        with suppress(OSError, ValueError), selectors.DefaultSelector() as waiting:
            waiting.register(self.folders.events.descriptor, selectors.EVENT_READ)
            while not self.is_closed:
                waiting.select(IDLE_MILLISECONDS / 1000)
                time.sleep(PAUSE_SECONDS)
                self.catch_up()

    def _add_all(self) -> None:
        self.folders.missed.clear()
        self.folders.add(self.root)
        missed = set(self.folders.missed)
        if self.repository:
            self.folders.add(self._objects)
        self.sees_objects, self.folders.missed = self.folders.missed == missed, missed

    def _read(self) -> EventBatch | None:
        marks, batch = (own_git.mark(), housekeeping.mark()), None
        self._python.begin()
        if self.folders.events.is_empty():
            self._early_masks, self._python_names = ({}, {}), set()
            self._python.catch_up()
        else:
            authors = self.folders.authors
            if authors and not self.listeners:
                authors.discard()
                authors = None
            masks = [self._early_masks, authors.read()] if authors else []
            raw = self.folders.events.read()
            # These may be of the events just read, or of the next ones.
            self._early_masks = authors.read() if authors else ({}, {})
            self._python.catch_up()
            reader = EventReader(
                self.folders, self._python, self._versions, [*masks, self._early_masks] if authors else []
            )
            reader.python_names, self._python_names = self._python_names, reader.claimed_names
            reader.read(raw, self._objects, is_heard=bool(self.listeners))
            if reader.has_lost_events:
                self._add_all()
                reader.compare()
            own_events = [] if housekeeping.has_run_since(self._store_mark) else reader.own_events()
            has_read_objects = reader.has_read_objects and not own_git.has_run_since(self._git_mark)
            batch = EventBatch(
                reader.events, own_events, self.listeners, reader.has_lost_events, has_read_objects
            )
        self._python.end()
        self._git_mark, self._store_mark = marks
        return batch
