"""What watchers saw of one call. Every watcher reports here, so that all follow the same rules.

Paths are absolute, with links resolved. `by` is the argument vector of the process that did it, where the
watcher knows that: the access is then `observed`, and otherwise `inferred`. Any thread may report.
"""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from flight_recorder_client.base.harmless import own_work
from flight_recorder_client.base.text import identifier
from flight_recorder_client.resources.accesses import (
    Read,
    Trust,
    file_access,
    hashed_access,
    located_access,
)
from flight_recorder_client.resources.file_hashes import FileHash, entry_status, hash_file, status_of
from flight_recorder_client.resources.work_trees import RecentHeads, repository_of
from flight_recorder_client.resources.writes import removal, set_renamed, written
from flight_recorder_client.runs.run import Run
from flight_recorder_client.watching.bytecode import is_bytecode, source_of
from flight_recorder_client.watching.command_lines import CommandLine
from flight_recorder_client.watching.git_commands import is_bookkeeping, is_git, may_show_objects
from flight_recorder_client.watching.noise import is_noise_folder, is_our_folder
from flight_recorder_client.watching.process_lines import ProcessWrite, add_process_lines
from flight_recorder_client.watching.shown import ShownText
from flight_recorder_proto.record_pb2 import (
    ORIGIN_INFERRED,
    ORIGIN_OBSERVED,
    SENSITIVITY_SECRET,
    Access,
    Gap,
    Origin,
)
from flight_recorder_proto.vocabulary.gap_scopes import ANYTHING, GIT_HISTORY, WHOLE_FOLDER, GapScope

MAX_PROGRAMS = 50

Words = Sequence[str]


class _Change(NamedTuple):
    origin: Origin
    kept: bytes
    renamed_from: str
    earlier: FileHash | None
    by: Words | None


class WatchReport:
    is_around_calls = False
    """It is of a whole program, and leaves each of that program's calls its own writes."""
    has_overlap = False
    """Another call was in progress in the same work tree, so an inferred write may be that one's."""

    def __init__(self, run: Run, trust: Trust, note: Callable[[Read, int], None]) -> None:
        """`note` takes each read, and when it began."""
        self.run, self._trust, self._note = run, trust, note
        self._foretold: dict[tuple[str, bytes], Access] = {}
        self.programs: list[str] = []
        self.commands: list[CommandLine] = []
        """Those that were started for the call."""
        self._collected_at = time.time_ns()
        self.before_end: list[Callable[[], object]] = []
        """A watcher adds the function that reports whatever it still holds."""
        self._reads: dict[tuple[str, bytes], tuple[Access, int]] = {}
        self._only_if_shown: set[tuple[str, bytes]] = set()
        self._changes: dict[str, _Change] = {}
        self._noise: dict[str, str | None] = {}
        self._noted_noise: set[str] = set()
        self._heads = RecentHeads()

    def read(
        self,
        path: str,
        *,
        found: FileHash | None = None,
        began: int = 0,
        by: Words | None = None,
        only_if_shown: bool = False,
        is_named: bool = False,
    ) -> None:
        """`found` is its hash as it was read, if not as it is now. `began` is when, if not now.

        One that `is_named` by a command has its own entry, even among installed packages.
        """
        began, origin = began or time.time_ns(), ORIGIN_INFERRED if by is None else ORIGIN_OBSERVED
        if _is_gits(path, by):
            if by and _is_object(path) and may_show_objects(by):
                self.read_history(path.partition("/.git/")[0], began)
            return
        with own_work:
            source, noise = source_of(path), self._noise_around(path.rpartition("/")[0] or "/")
            if source is None or noise == "" or (noise and not is_named):
                if noise and noise not in self._noted_noise:
                    self._noted_noise.add(noise)
                    self._note(Read.of(file_access(noise, origin, self._trust)), began)
                return
            if found is None or source != path:
                found = self.hash_of(source)
            if found is None:
                return
            key = source, found.sha256
            if not (only_if_shown or (by and is_bookkeeping(by)) or "/.git/" in path):
                self._only_if_shown.discard(key)
            elif key not in self._reads:
                self._only_if_shown.add(key)
            if key not in self._reads:
                guess = self._foretold.get(key) if by is None else None
                access = guess or _unless_secret(
                    hashed_access(source, found, origin, self._trust, self._heads)
                )
                self._reads[key] = access, began

    def foretold(self, path: str, access: Access) -> None:
        """A read that was noted from the words of a command. It is noted again only if it is shown."""
        self._foretold[path, access.sha256] = access

    @staticmethod
    def hash_of(path: str) -> FileHash | None:
        status = status_of(path)
        return hash_file(path, status) if status else None

    def is_ours(self, path: str) -> bool:
        """In the spool, or among a recorder's data."""
        return self._noise_around(path.rpartition("/")[0] or "/") == ""

    def read_history(self, folder: str, began: int = 0) -> None:
        """Git may have printed any file of the repository around a folder."""
        with own_work:
            repository = repository_of(folder)
        scope = GapScope(Gap.SCOPE_REPOSITORY, repository.identity) if repository else ANYTHING
        self.gap(GIT_HISTORY, scope, began)

    def changed(
        self,
        path: str,
        *,
        kept: bytes = b"",
        renamed_from: str = "",
        by: Words | None = None,
        earlier: FileHash | None = None,
    ) -> None:
        """It was made, changed or removed: the call's end shows which.

        `earlier` is what it held before, if that is known, and `kept` the hash of that if it builds on it.
        """
        if not _is_gits(path, by) and not is_bytecode(path):
            # What git puts in place was written by someone else, and the recorder doubts inferred writes.
            origin = ORIGIN_INFERRED if by is None or is_git(by) else ORIGIN_OBSERVED
            first = self._changes.get(path, _Change(origin, kept, "", earlier, by))
            self._changes[path] = _Change(
                origin, first.kept, renamed_from or first.renamed_from, first.earlier, by
            )

    def ran(self, program: str) -> None:
        """Only its name is kept."""
        name = identifier(os.path.basename(program))
        if name and name not in self.programs and len(self.programs) < MAX_PROGRAMS:
            self.programs.append(name)

    def gap(self, detail: str, scope: GapScope = ANYTHING, began: int = 0) -> None:
        self.run.note_gap(Gap.REASON_SUBPROCESS, detail, scope, began)

    def send_reads(self, result: object = None) -> None:
        """Hands the reads so far to the run. With the call's result, they can be marked as shown."""
        text = ShownText(result)
        with own_work:
            keys, unshown = list(self._reads), []
            named = {key for key in keys if key not in self._only_if_shown and text.has_name(key[0])}
            for key in keys:
                (access, began), path = self._reads.pop(key), key[0]
                is_secret, is_doubtful = access.sensitivity == SENSITIVITY_SECRET, key in self._only_if_shown
                access.shown = key in named or text.has_text(path, is_secret=is_secret)
                if access.shown:
                    self._note(Read.of(access), began)
                elif not (is_doubtful or access is self._foretold.get(key)):
                    unshown.append((Read.of(access), began))
            # Last, since only a call's first reads are kept as the sources of its result.
            for read, began in unshown:
                self._note(read, began)

    def collect(self, result: object, skip: Callable[[str], bool]) -> list[Access]:
        """Notes the reads so far, and returns the writes, but for those to `skip`."""
        with own_work:
            if self._reads:
                self.send_reads(result)
            changes, self._changes = self._changes, {}
            since, self._collected_at = self._collected_at, time.time_ns()
            return list(self._writes(changes, skip, since)) if changes else []

    def _writes(
        self, changes: dict[str, _Change], skip: Callable[[str], bool], since: int
    ) -> Iterable[Access]:
        folders: dict[str, Origin] = {}
        files: list[ProcessWrite] = []
        for path, change in sorted(changes.copy().items()):
            if skip(path):
                continue
            if (noise := self._noise_around(path.rpartition("/")[0] or "/")) is not None:
                folders[noise] = change.origin
            elif entry_status(path) is None:
                yield removal(path, change.origin)
            else:
                write = _unless_secret(written(path, change.origin, change.kept))
                if change.renamed_from and entry_status(change.renamed_from) is None:
                    set_renamed(write, change.renamed_from)
                may_be_anothers = self.has_overlap and change.by is None
                files.append(ProcessWrite(write, path, change.earlier, change.by, may_be_anothers))
                yield write
        add_process_lines(files, self.commands, since)
        for folder, origin in folders.items():
            if folder:
                write = located_access(folder, origin)
                write.unhashed = WHOLE_FOLDER
                yield write

    def _noise_around(self, folder: str) -> str | None:
        """The outermost folder of noise at or above this one, but inside its work tree. "" if it is ours."""
        if folder not in self._noise:
            parent = os.path.dirname(folder)
            if parent == folder or os.access(f"{folder}/.git", os.F_OK):
                self._noise[folder] = None
            elif (outer := self._noise_around(parent)) is not None:
                self._noise[folder] = outer
            else:
                self._noise[folder] = (
                    "" if is_our_folder(folder) else folder if is_noise_folder(folder) else None
                )
        return self._noise[folder]


def _is_gits(path: str, by: Words | None) -> bool:
    """Not where another program is known to be at work there, such as one that plants a hook."""
    return "/.git/" in path and (by is None or is_git(by) or _is_object(path))


def _is_object(path: str) -> bool:
    return "/objects/" in path[path.rfind("/.git/") :]


def _unless_secret(access: Access) -> Access:
    """A hash would let a guess at a secret be confirmed, and nobody chose to record this one."""
    if access.sensitivity == SENSITIVITY_SECRET and access.sha256:
        access.sha256, access.kept_sha256, access.unhashed = b"", b"", "a secret"
    return access
