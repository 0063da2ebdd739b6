"""The files that a call wrote, removed or renamed in this process."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from flight_recorder_client.config.current import configuration
from flight_recorder_client.resources.file_hashes import (
    Signature,
    entry_status,
    is_fresh,
    signature,
    status_of,
)
from flight_recorder_client.resources.writes import content_hash, removal, set_renamed, written
from flight_recorder_client.resources.written_lines import LineHasher, read_content
from flight_recorder_proto.record_pb2 import ORIGIN_OBSERVED, Access

MAX_FILES_IN_FOLDER = 10_000
MAX_CLAIMS = 50_000
MAX_EARLIER_BYTES = 16 << 20
TOO_MANY_CHANGES = "too many files to list the changed ones"

# By real path, when a call of this process last changed it. Another call's subprocess did not do that.
claims: dict[str, int] = {}


class _Before(NamedTuple):
    existed: bool
    signature: Signature | None
    """None where it cannot show whether the file changed."""
    renamed_from: str = ""
    content: bytes | None = b""
    """None if it was not kept."""


class Changes:
    """An audit event comes before the act, which may fail. So what happened is worked out at the end."""

    def __init__(self) -> None:
        self._before: dict[str, _Before] = {}
        # The hash of the earlier content that a file still builds on. Empty once that was thrown away.
        self._kept: dict[str, bytes] = {}
        self._bytes_left = MAX_EARLIER_BYTES if configuration().settings.line_hashes else 0
        self.is_truncated = False

    def writing(self, path: str, *, in_place: bool) -> None:
        path = self._touch(os.path.realpath(path))
        if not in_place:
            self._kept[path] = b""
        elif path not in self._kept:
            self._kept[path] = content_hash(path, status_of(path))

    def changing_entry(self, path: str) -> None:
        """For removing or linking, which act on a name and do not follow it."""
        self._kept[self._touch(_entry(path))] = b""

    def renaming(self, source: str | None, destination: str | None, moved: str) -> None:
        """`source` or `destination` is None if it is a temporary file. `moved` is the source in any case."""
        inside = self._files_in(moved) if os.path.isdir(moved) and not os.path.islink(moved) else [""]
        for name in inside:
            old = source and self._touch(_entry(source) + name)
            if destination:
                new = self._touch(_entry(destination) + name)
                # A file that the call itself made is simply written under its final name.
                origin = old and (
                    self._before[old].renamed_from or (old if self._before[old].existed else "")
                )
                self._before[new] = self._before[new]._replace(renamed_from=origin or "")
                self._kept.pop(new, None)
                if (kept := self._kept.pop(old, None) if old else b"") is not None:
                    self._kept[new] = kept

    def expecting(self, path: str, old: str | None, *, removes: bool, in_place: bool) -> None:
        """For a write that a call's arguments foretell. `old` is the name that a rename takes away."""
        if removes:
            self.changing_entry(path)
        else:
            self.writing(old or path, in_place=in_place)
        if old:
            self.renaming(old, path, old)

    def kept_temporary(self, paths: Iterable[str]) -> None:
        """Temporary files that outlast the call are writes like any other."""
        for path in map(_entry, list(paths)):
            for name in self._files_in(path) if os.path.isdir(path) else [""]:
                self._before.setdefault(path + name, _Before(False, None))

    def includes(self, real_path: str) -> bool:
        return real_path in self._before

    def accesses(self) -> list[Access]:
        writes, hasher = [], LineHasher()
        for path, before in self._before.copy().items():
            status = entry_status(path)
            if status is None:
                if before.existed:
                    writes.append(removal(path, ORIGIN_OBSERVED))
            elif signature(status) != before.signature and not stat.S_ISDIR(status.st_mode):
                writes.append(written(path, ORIGIN_OBSERVED, self._kept.get(path, b"")))
                if before.renamed_from and entry_status(before.renamed_from) is None:
                    set_renamed(writes[-1], before.renamed_from)
                hasher.compare(writes[-1], path, self._before[before.renamed_from or path].content)
            _claim(path)
        return writes

    def _touch(self, path: str) -> str:
        if path not in self._before:
            status = entry_status(path)
            known = signature(status) if status and not is_fresh(status) else None
            content = read_content(path) if self._bytes_left > 0 else None if status else b""
            self._bytes_left -= len(content or b"")
            self._before.setdefault(path, _Before(status is not None, known, content=content))
        _claim(path)
        return path

    def _files_in(self, folder: str) -> list[str]:
        def walk() -> Iterator[str]:
            for parent, _, names in os.walk(folder):
                yield from (os.path.join(parent, name).removeprefix(folder.rstrip("/")) for name in names)

        names = list(islice(walk(), MAX_FILES_IN_FOLDER + 1))
        self.is_truncated |= len(names) > MAX_FILES_IN_FOLDER
        return names


def _claim(path: str) -> None:
    if len(claims) >= MAX_CLAIMS:
        claims.clear()
    claims[path] = time.monotonic_ns()


def _entry(path: str) -> str:
    folder, name = os.path.split(path.rstrip("/"))
    return os.path.join(os.path.realpath(folder), name)
