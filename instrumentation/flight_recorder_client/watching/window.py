"""One call's view of a watched tree, and which of the events in it are taken for the call's.

An event names no process. One by another process counts if the call had a process at work, and one by C code
in this process always does. If another user's call could as well have caused it, only a gap is recorded.
"""

import os
import stat
import time
from collections.abc import Callable, Iterable

from flight_recorder_client.resources.file_hashes import FileHash, entry_status
from flight_recorder_client.watching import python_io
from flight_recorder_client.watching.activity import FileActivity
from flight_recorder_client.watching.events import Author
from flight_recorder_client.watching.kernel import CLOSE_WRITE, MOVED_TO
from flight_recorder_client.watching.report import WatchReport
from flight_recorder_client.watching.shown import ShownText
from flight_recorder_client.watching.tree import EventBatch, WatchedTree
from flight_recorder_client.watching.trees import listen_to
from flight_recorder_client.watching.versions import from_index
from flight_recorder_proto.record_pb2 import Gap
from flight_recorder_proto.vocabulary.gap_scopes import ANYTHING, LOST_EVENTS, TOO_MANY_FOLDERS, GapScope

MAX_FILES = 200_000
MAX_FOLDER_GAPS = 20
MAX_FROM_INDEX = 1000

NOISE_FOLDER = "installed packages or a cache"
SHARED = "files that another run may have opened"
UNKNOWN_OPENER = "files that this process or another opened"

# SQLite and the dynamic loader open these from C, for Python.
_RUNTIME_ENDINGS = ("-journal", "-wal", "-shm", ".so")


class TreeWindow:
    tree: WatchedTree
    hears_others = False
    """A process may be at work for the call."""
    has_read_objects = False
    has_traced_process = False
    """Another watcher follows the call's processes, and knows which events are theirs."""
    _has_lost_events = False
    _has_overlap = False

    def __init__(self, report: WatchReport, had_process: Callable[[], bool], folder: str) -> None:
        """`folder` is where the call is at work."""
        self._report, self._had_process, self._folder = report, had_process, folder
        self._files: dict[str, FileActivity] = {}
        self._began = time.time_ns()

    def open(self, root: str) -> bool:
        """False if the tree cannot be watched."""
        if tree := listen_to(root, self):
            self.tree = tree
        return tree is not None

    def expect_process(self, named: Iterable[str] = (), *, may_write: bool = True) -> None:
        """`named` are the files that its command names."""
        with self.tree.lock:
            if may_write:
                self.tree.expect_changes(named)
            self.hears_others = True

    def watches(self, folder: str) -> bool:
        with self.tree.lock:
            return folder in self.tree.folders.paths.values()

    def has_lone_stranger(self) -> bool:
        """Whether another process has opened a file here, with no other call in progress to explain it."""
        with self.tree.lock:
            self.tree.catch_up()
            files = self._files.values()
            return not self._has_overlap and any(each.may_be_anothers() for each in files)

    def scope(self, kind: Gap.Scope, folder: str = "") -> GapScope:
        if self.tree.repository is None:
            return ANYTHING
        return GapScope(kind, self.tree.repository.identity, folder[len(self.tree.root) + 1 :])

    def hear(self, batch: EventBatch) -> None:
        files = self._files
        self._has_lost_events |= batch.has_lost_events or len(files) >= MAX_FILES
        self._has_overlap |= any(map(self._is_another_call, batch.listeners))
        self.has_read_objects |= batch.has_read_objects and self.hears_others
        for event in batch.events if self.hears_others else batch.own_events:
            activity = files.get(event.path)
            if activity is None:
                if event.kind == CLOSE_WRITE or len(files) >= MAX_FILES:
                    continue
                activity = files[event.path] = FileActivity()
            activity.add(event)
            if event.kind == MOVED_TO:
                self._follow_move(activity, event.moved_from)
            if event.author is not Author.PYTHON and batch.listeners not in activity.company[-1:]:
                activity.company.append(batch.listeners)

    def collect(
        self, arguments: Callable[[], object], *, is_last: bool, may_write: bool, only_shown: bool = False
    ) -> None:
        """Reports what happened since the last time. `arguments` are the call's, which may name files."""
        with self.tree.lock:
            self.tree.catch_up()
            if is_last:
                self.tree.listeners = tuple(each for each in self.tree.listeners if each is not self)
            files, self._files = self._files, {}
            has_lost_events, self._has_lost_events = self._has_lost_events or self.tree.is_closed, False
            noise, missed = list(self.tree.folders.noise), list(self.tree.folders.missed)
        self._report.has_overlap |= self._has_overlap
        if has_lost_events:
            self._gap(LOST_EVENTS)
        commands = self._report.commands
        if self._has_process() and not (commands and all(each.only_lists() for each in commands)):
            self._folder_gaps(NOISE_FOLDER, noise)
            self._folder_gaps(TOO_MANY_FOLDERS, missed)
        for activity in files.values():
            activity.settle()
        if files := {path: each for path, each in files.items() if each.readers or each.writers}:
            self._report_files(self._own(files, ShownText(arguments()), may_write=may_write), only_shown)
        self._began = time.time_ns()

    def _is_another_call(self, listener: object) -> bool:
        return listener is not self and not (
            isinstance(listener, TreeWindow) and listener._report.is_around_calls
        )

    def _has_process(self) -> bool:
        return self.hears_others and self._had_process()

    def _follow_move(self, activity: FileActivity, source: str) -> None:
        moved = self._files.get(source)
        # A file that the call itself made is simply written under its final name.
        if moved and (origin := moved.moved_from or ("" if moved.is_new else source)):
            activity.moved_from, activity.is_edited = origin, moved.is_edited
        else:
            activity.moved_from, activity.is_edited = "", True

    def _own(
        self, files: dict[str, FileActivity], arguments: ShownText, *, may_write: bool
    ) -> dict[str, FileActivity]:
        """Leaves in each activity only the authors who worked for this call."""
        has_process, own, doubts = self._has_process(), {}, set()
        bases = {base for command in self._report.commands for base in command.bases()} or {self._folder}
        rivals: dict[tuple[tuple[object, ...], bool], bool] = {}
        for path, activity in files.items():
            disowned = set() if has_process else {Author.OTHER}
            if self.has_traced_process and not has_process:
                disowned.add(Author.UNKNOWN)
            if path.endswith(_RUNTIME_ENDINGS) or path in python_io.databases:
                disowned |= {Author.NATIVE} if has_process else {Author.NATIVE, Author.UNKNOWN}
            activity.readers -= disowned
            activity.writers -= disowned
            authors = activity.readers | activity.writers
            if not authors or self._report.is_ours(path):
                continue
            # Without fanotify, C code that works for another user's call looks like this one's process.
            is_native = authors != {Author.OTHER} or not has_process
            for company in activity.company:
                if (company, is_native) not in rivals:
                    rivals[company, is_native] = self._has_rival(company, is_native=is_native)
            is_shared = any(rivals[company, is_native] for company in activity.company)
            doubt = SHARED if is_shared else ""
            if not has_process and Author.NATIVE not in authors:
                doubt = UNKNOWN_OPENER
            elif not (has_process or may_write) and activity.writers and self._has_overlap:
                doubt = SHARED
            if doubt and not (arguments.has_path(path, bases) if is_shared else arguments.has_name(path)):
                doubts.add(doubt)
            else:
                own[path] = activity
        for doubt in doubts:
            self._gap(doubt)
        return own

    def _has_rival(self, company: tuple[object, ...], *, is_native: bool) -> bool:
        user = self._report.run.provenance.on_behalf_of
        return any(
            isinstance(other, TreeWindow)
            and other._report.run.provenance.on_behalf_of != user
            and (is_native or other._has_process())
            for other in company
        )

    def _report_files(self, files: dict[str, FileActivity], only_shown: bool) -> None:
        report, earlier = self._report, self._earlier_hashes(files)
        for path, activity in files.items():
            origin = activity.moved_from or path
            before = earlier.get(origin)
            if activity.was_read_before and activity.readers:
                found = (before or _unhashed(activity)) if activity.is_changed else None
                found = earlier.get(path, found) if activity.moved_from else found
                report.read(path, found=found, began=self._began, only_if_shown=only_shown)
            if activity.was_read_after and activity.readers:
                self._report_later_read(path, activity, only_shown)
            if activity.writers and _is_write(path, activity):
                kept = before.sha256 if before and before.size and activity.is_edited else b""
                replaced = FileHash(0) if activity.is_new and not activity.moved_from else before
                report.changed(path, kept=kept, renamed_from=activity.moved_from, earlier=replaced)

    def _report_later_read(self, path: str, activity: FileActivity, only_shown: bool) -> None:
        report = self._report
        if activity.moved_from and not activity.is_edited:
            report.read(activity.moved_from, found=report.hash_of(path), began=self._began)
        else:
            # What the call itself made is no input to it, unless it may be another's work after all.
            is_own = activity.is_new and bool(activity.writers) and not self._has_overlap
            report.read(path, began=self._began, only_if_shown=only_shown or is_own)

    def _earlier_hashes(self, files: dict[str, FileActivity]) -> dict[str, FileHash]:
        versions = {path: activity.earlier for path, activity in files.items() if activity.earlier}
        known = {path: found for path, version in versions.items() if (found := version.known_hash())}
        wanted = [path for path in versions if path not in known and _needs_earlier(files[path])]
        if wanted and self.tree.repository:
            known |= from_index(
                self.tree.repository, {path: versions[path] for path in wanted[:MAX_FROM_INDEX]}
            )
        return known

    def _folder_gaps(self, detail: str, folders: list[str]) -> None:
        if len(folders) > MAX_FOLDER_GAPS:
            tops = {os.path.relpath(folder, self.tree.root).partition("/")[0] for folder in folders}
            folders = [f"{self.tree.root}/{top}" for top in tops] if len(tops) <= MAX_FOLDER_GAPS else [""]
        # Outside a repository, the process's own gap covers them.
        for folder in sorted(folders) if self.tree.repository else ():
            self._gap(detail, folder)

    def _gap(self, detail: str, folder: str = "") -> None:
        reason = Gap.REASON_SUBPROCESS if self._has_process() else Gap.REASON_UNOBSERVED
        self._report.run.note_gap(reason, detail, self.scope(Gap.SCOPE_REPOSITORY, folder), self._began)


def _needs_earlier(activity: FileActivity) -> bool:
    return activity.was_read_before or (activity.is_edited and bool(activity.writers))


def _unhashed(activity: FileActivity) -> FileHash:
    size = activity.earlier.signature[2] if activity.earlier else 0
    return FileHash(size, unhashed="it changed before it could be hashed")


def _is_write(path: str, activity: FileActivity) -> bool:
    status = entry_status(path)
    if status is None:
        return not activity.is_new
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
