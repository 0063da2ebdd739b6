"""The folders of one tree that are watched, and those that are not."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from flight_recorder_client.watching.kernel import EventAuthors, FileEvents
from flight_recorder_client.watching.noise import is_noise_folder, is_our_folder

_LISTINGS_AT_A_TIME = 100


class WatchedFolders:
    def __init__(self, root: str, limit: int, *, skips_hidden: bool) -> None:
        """Raises OSError."""
        self.root, self._limit, self._skips_hidden = root, limit, skips_hidden
        self.events = FileEvents()
        self.authors: EventAuthors | None = None
        with suppress(OSError, AttributeError):
            self.authors = EventAuthors()
        self.paths: dict[int, str] = {}
        """By the number of its watch."""
        self.root_watch, self._listings = -1, 0
        self.noise: set[str] = set()
        self.missed: set[str] = set()
        """Those that no watch was left for."""

    def close(self) -> None:
        self.events.close()
        self._give_up_authors()

    def add(self, top: str) -> list[str]:
        """Watches a folder and those inside it, shallow ones first. Returns their files."""
        files: list[str] = []
        waiting = deque([top])
        while waiting:
            folder = waiting.popleft()
            if (folder == self.root or self._is_wanted(folder)) and self._watch(folder):
                for entry in self._entries(folder):
                    (waiting if entry.is_dir(follow_symlinks=False) else files).append(entry.path)
        return files

    def files(self, top: str) -> Iterator[str]:
        for folder in list(self.paths.values()):
            if is_within(folder, top) and "/.git/" not in folder:
                yield from (
                    each.path for each in self._entries(folder) if not each.is_dir(follow_symlinks=False)
                )

    def move(self, old: str, new: str) -> None:
        """A watch follows its folder."""
        self.paths |= {
            watch: new + path[len(old) :] for watch, path in self.paths.items() if is_within(path, old)
        }
        for paths in (self.noise, self.missed):
            moved = {path for path in paths if is_within(path, old)}
            paths -= moved
            paths |= {new + path[len(old) :] for path in moved}

    def drop(self, top: str) -> None:
        for watch, path in list(self.paths.items()):
            if is_within(path, top):
                self.events.unwatch(watch)
                del self.paths[watch]
                if self.authors:
                    self.authors.unwatch(path)
        for paths in (self.noise, self.missed):
            paths -= {path for path in paths if is_within(path, top)}

    def reconsider(self, folder: str) -> None:
        """A new file may show a folder to be a virtual environment or a cache."""
        if folder != self.root and (is_noise_folder(folder) or is_our_folder(folder)):
            self.drop(folder)
            self._is_wanted(folder)

    def _is_wanted(self, folder: str) -> bool:
        name = os.path.basename(folder)
        if name == ".git" or (self._skips_hidden and name.startswith(".")) or is_our_folder(folder):
            return False
        if is_noise_folder(folder):
            self.noise.add(folder)
            return False
        return True

    def _watch(self, folder: str) -> bool:
        try:
            if len(self.paths) >= self._limit and folder != self.root:
                raise OSError("no watch is left")
            watch = self.events.watch(folder)
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError:
            if os.access(folder, os.X_OK):
                self.missed.add(folder)
            return False
        self.paths[watch] = folder
        if folder == self.root:
            self.root_watch = watch
        try:
            if self.authors:
                self.authors.watch(folder)
        except FileNotFoundError:
            pass
        except OSError:
            self._give_up_authors()
        return True

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        # Listing a folder raises events too, and a large tree's would overflow the queue.
        self._listings += 1
        if self._listings % _LISTINGS_AT_A_TIME == 0:
            self.events.make_room()
        try:
            with os.scandir(folder) as entries:
                return list(entries)
        except OSError:
            return []

    def _give_up_authors(self) -> None:
        if self.authors:
            self.authors.close()
        self.authors = None


def is_within(path: str, folder: str) -> bool:
    return path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/")
