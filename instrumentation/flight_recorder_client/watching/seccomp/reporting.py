"""Hands a tree's events to the reports of calls, and works out which files it really changed."""

import os
import stat
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from flight_recorder_client.base.harmless import own_work, warn_once
from flight_recorder_client.resources.accesses import entry_access
from flight_recorder_client.resources.file_hashes import FileHash, entry_status, hash_file, signature
from flight_recorder_client.resources.recent_contents import recent_contents
from flight_recorder_client.watching.report import WatchReport
from flight_recorder_client.watching.seccomp import messages
from flight_recorder_client.watching.seccomp.hosts import report_connection, report_lookup
from flight_recorder_client.watching.seccomp.link import FilteredTree, SidecarLink
from flight_recorder_client.watching.seccomp.messages import FileChanging
from flight_recorder_proto.record_pb2 import ORIGIN_OBSERVED, Access

MAX_CONNECTIONS = 1000


class TreeReporter:
    def __init__(self, tree: FilteredTree, link: SidecarLink) -> None:
        self.tree, self.link = tree, link
        self._pending: dict[str, FileChanging] = {}
        """By path: its state before the first change, and what has been done to it since."""
        self._connections: dict[tuple[str, int, bool], messages.Connecting] = {}
        self._lock = threading.RLock()

    @property
    def has_changes(self) -> bool:
        return bool(self._pending)

    def report_events(
        self, reports: Sequence[WatchReport], since: int = 0, is_open: Callable[[], object] = lambda: True
    ) -> None:
        """What happened before `since` is passed over. Changes wait for `report_changes`.

        A report takes its run's lock, which a call may hold as it ends, so ours is not held meanwhile. An
        event stays queued until it is reported: two threads may both report it, but none can lose it.
        """
        events, event = self.tree.events, None
        with own_work:
            while True:
                with self._lock:
                    if not is_open():
                        return
                    if events and events[0] is event:
                        events.popleft()
                    if not events:
                        return
                    event = events[0]
                    is_due = getattr(event, "time", since) >= since
                    if isinstance(event, messages.Connecting) and len(self._connections) < MAX_CONNECTIONS:
                        self._connections[event.address, event.port, event.is_refused] = event
                    elif isinstance(event, FileChanging) and is_due:
                        self._note(event)
                        events.popleft()
                for report in reports if is_due else ():
                    _report(report, event)

    def report_earlier_connections(self, report: WatchReport, began: int) -> None:
        """A long-lived process may still have them, and no event shows their use."""
        for connection in self._connections.copy().values():
            if connection.time < began:
                report_connection(report, connection._replace(time=began))

    def report_changes(self, reports: Sequence[WatchReport], *, is_running: bool, before: int = 0) -> None:
        """With `before`, later ones wait: the call that makes a change follows its event."""
        with self._lock, own_work:
            due = [each for each in self._pending.values() if not before or each.time < before]
            moved = {each.source: self._pending.get(each.source) for each in due if each.source}
            still_open = _open_for_writing({each.path for each in due}) if is_running and due else set()
            for change in due:
                path, status = change.path, entry_status(change.path)
                found = (
                    hash_file(path, status)
                    if status and (change.earlier_sha256 or path in still_open)
                    else None
                )
                now = signature(status) if status else None, found.sha256 if found else b""
                if _differs(change, status, now[1]):
                    for report in reports:
                        _report_change(report, change, moved.get(change.source) or change)
                del self._pending[path]
                if path in still_open:  # it can change again with no further event
                    self._pending[path] = change._replace(
                        how="edit", earlier=now[0], earlier_sha256=now[1], source="", earlier_content=b""
                    )

    def _note(self, change: FileChanging) -> None:
        first = self._pending.get(change.path, change)
        how, source = change.how, change.source
        if how == "edit":
            how, source = first.how, first.source
        elif (earlier_move := self._pending.get(source)) and earlier_move.earlier is None:
            source = earlier_move.source
        elif how == "remove":
            source = first.source
        self._pending[change.path] = first._replace(time=change.time, by=change.by, how=how, source=source)


def expected_write(change: FileChanging) -> Access:
    expected = entry_access(change.path, ORIGIN_OBSERVED)
    if change.how == "remove":
        expected.change = Access.CHANGE_REMOVE
    return expected


def _report(report: WatchReport, event: messages.Event) -> None:
    match event:
        case messages.FileOpened():
            report.read(event.path, found=event.found, began=event.time, by=event.by, is_named=event.is_named)
        case messages.ProgramStarted():
            report.ran(event.name)
            if event.lost_privileges:
                warn_once(
                    f"{event.name} is setuid, and runs without its privileges under "
                    "FLIGHT_RECORDER_WATCH=process. Use `tree` if it needs them."
                )
        case messages.Connecting():
            report_connection(report, event)
        case messages.LookingUp():
            report_lookup(report, event.name)
        case messages.WentUnseen():
            report.gap(event.detail)


def _differs(change: FileChanging, status: os.stat_result | None, sha256: bytes) -> bool:
    if status is None or stat.S_ISDIR(status.st_mode):
        return change.earlier is not None
    if change.earlier_sha256:
        return sha256 != change.earlier_sha256
    return signature(status) != change.earlier


def _report_change(report: WatchReport, change: FileChanging, origin: FileChanging) -> None:
    """`origin` is the first change to the file under its earlier name."""
    if origin.earlier_content:
        recent_contents.add(origin.earlier_sha256, origin.earlier_content)
    earlier = FileHash(origin.earlier[2] if origin.earlier else 0, origin.earlier_sha256)
    # An empty file's hash would tie together runs that share nothing.
    is_kept = change.how == "edit" and change.earlier is not None and change.earlier[2] > 0
    kept = change.earlier_sha256 if is_kept else b""
    report.changed(change.path, kept=kept, renamed_from=change.source, by=change.by, earlier=earlier)


def _open_for_writing(paths: set[str]) -> set[str]:
    """Those that another process has open for writing."""
    found = set()
    for link in _descriptors():
        with suppress(OSError):
            if (path := os.readlink(link)) in paths and os.lstat(link).st_mode & stat.S_IWUSR:
                found.add(path)
    return found


def _descriptors() -> Iterable[str]:
    for pid in os.listdir("/proc"):
        if pid.isdecimal() and int(pid) != os.getpid():
            with suppress(OSError):
                yield from [f"/proc/{pid}/fd/{name}" for name in os.listdir(f"/proc/{pid}/fd")]
