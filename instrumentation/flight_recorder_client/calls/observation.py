"""What the observer has seen of one tool call."""

import os
import time
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Protocol

from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.base.loops import on_event_loop
from flight_recorder_client.calls import open_connections
from flight_recorder_client.calls.arguments import GivenArguments
from flight_recorder_client.calls.databases import OpenedDatabase
from flight_recorder_client.calls.fetches import Fetch
from flight_recorder_client.calls.file_changes import TOO_MANY_CHANGES, Changes
from flight_recorder_client.calls.profile import ToolProfile
from flight_recorder_client.calls.reuse import Reuse
from flight_recorder_client.calls.tree_watch import TreeWatch
from flight_recorder_client.context.remembering import MAX_SOURCES, ReadBy, remember_file
from flight_recorder_client.resources.accesses import (
    Read,
    entry_access,
    forget_locations,
    located_access,
    observed_read,
)
from flight_recorder_client.resources.git_hooks import warning_after_commit
from flight_recorder_client.runs.fact_stream import FactStream
from flight_recorder_client.runs.run import Run, SpanIds
from flight_recorder_client.runs.sender import sender
from flight_recorder_client.watching.report import WatchReport
from flight_recorder_client.watching.shown import ShownText
from flight_recorder_proto.record_pb2 import ORIGIN_OBSERVED, SENSITIVITY_SECRET, Access, Gap


class ObservedCall(Protocol):
    """What an observer needs of the call that it reports on."""

    name: str
    run: Run
    profile: ToolProfile
    arguments: GivenArguments
    observation: "Observation | None"
    anchor: FrameType | None
    subject: Access | None
    stream_id: str
    has_straggler: bool

    @property
    def has_intent(self) -> bool: ...

    @property
    def lacks_intent(self) -> bool: ...

    @property
    def is_accounted_for(self) -> bool: ...

    def require_intent(self, write: Access | None, subject: Access | None = None) -> None: ...

    def note_progress(self) -> FactStream: ...

    def span_ids(self) -> SpanIds: ...


WHEN_OPENING: list[Callable[["Observation"], object]] = []
"""Each is called as a call opens, in its thread. It must not raise."""


class Observation:
    # Defaults on the class keep a call that only reads cheap.
    has_read = False
    """It opened a file, or tried to, or fetched a URL."""
    has_retrieved = False
    has_started_process = False
    _has_unsent_reads = False
    _changes: Changes | None = None
    _fetches: list[Fetch] | None = None
    _temporary: set[str] | None = None
    _databases: dict[str, OpenedDatabase] | None = None

    def __init__(self, call: ObservedCall) -> None:
        self.call = call
        self.opened: set[str] = set()
        self.sources: dict[Read, None] = {}
        """The first of its reads, which stand behind its result."""
        self.report = WatchReport(call.run, call.profile.trust, self._note_watched)
        self.trees = TreeWatch(self.report, may_write=call.profile.effect != "read")
        self.reuse = Reuse(call.run)
        for prepare in WHEN_OPENING:
            prepare(self)

    @property
    def has_changes(self) -> bool:
        return self._changes is not None or self.trees.has_process or self.trees.has_traced_process

    def file_read(self, path: str) -> None:
        call, began = self.call, time.time_ns()
        ranges = call.arguments.ranges()
        if ranges and not any(
            _is_named_by(path, read.name) for read in call.arguments.plan(call.profile).reads
        ):
            ranges = []
        self.has_read = True
        if read := observed_read(path, call.profile.trust, ranges):
            self.opened.add(path)
            self.note(read, began)
            remember_file(path, read, ReadBy.recording(call.run))

    def database_opened(self, path: str) -> None:
        began, real = time.time_ns(), os.path.realpath(path)
        databases: dict[str, OpenedDatabase] = vars(self).setdefault("_databases", {})
        database = databases.get(real) or databases.setdefault(real, OpenedDatabase(real))
        self.has_read = True
        if read := observed_read(path, self.call.profile.trust):
            self.opened.add(path)
            self.note(database.as_read(read), began)

    def went_unseen(self) -> None:
        """The call used a connection, a worker or a cache whose sources cannot be seen."""
        if not self.call.is_accounted_for:
            self.reuse.saw(None)
            self.call.run.note_gap(Gap.REASON_UNOBSERVED, self.call.name)

    def note(self, read: Read, began: int) -> None:
        self._has_unsent_reads = True
        if read.external or read.sensitivity == SENSITIVITY_SECRET:
            read = self._marked_if_named(read)
        self.call.run.note_read(read, began, self.call.span_ids())
        self.reuse.saw(read)
        self.add_source(read)

    def _marked_if_named(self, read: Read) -> Read:
        """That tells a file that the model asked for from one that a tool opened for its own ends."""
        access = Access.FromString(read.encoded)
        if "://" in access.path and read.sensitivity != SENSITIVITY_SECRET:
            return read
        access.named = ShownText(self.call.arguments.given).mentions(access.path)
        return Read.of(access) if access.named else read

    def add_source(self, read: Read) -> None:
        if len(self.sources) < MAX_SOURCES:
            self.sources[read] = None

    def fetched(self, fetch: Fetch) -> None:
        """Its body may still be on its way, so it is held back until its hash is known or is needed."""
        self.has_read = self._has_unsent_reads = True
        if self._fetches is None:
            self._fetches = []
        self._fetches.append(fetch)
        self.reuse.saw(fetch)
        self.call.run.unsettled.add(self._settle_fetches)

    def about_to_change(self, path: str, change: Access.Change = Access.CHANGE_WRITE) -> Changes:
        """Raises IntentNotRecorded where the change may not happen."""
        call = self.call
        if call.lacks_intent:
            call.require_intent(_expected_change(path, change))
        elif call.has_intent and self._changes is None and self._has_unsent_reads:
            # What an editing tool read after its intent would be lost if the process died just after this.
            self._send_reads()
        # In one step, or of two threads that each made one, the first would lose its writes.
        changes: Changes = self._changes or vars(self).setdefault("_changes", Changes())
        return changes

    def process_starting(
        self, program: str, folder: str | None, words: Sequence[str] = (), *, traced: bool = False
    ) -> None:
        """
        folder: where it will run, if what is opened there is to be taken for its work.
        words: its argument vector, which is never recorded.
        traced: another watcher follows it, and reports its gaps.
        """
        if folder and not self.has_started_process and (warn := warning_after_commit(folder)):
            self.report.before_end.append(warn)
        self.has_started_process = True
        self.reuse.saw(None)
        if traced:
            self.trees.process_traced()
        elif folder is None:
            self.report.gap(program)
        else:
            try:
                with own_work:
                    self.trees.process_starting(program, words or [program], folder)
            except Exception:
                self.report.gap(program)
                raise

    def _note_watched(self, read: Read, began: int) -> None:
        self.has_read = self._has_unsent_reads = True
        self.call.run.note_read(read, began, self.call.span_ids())
        self.reuse.saw(read, is_late=self.has_started_process)
        if Access.FromString(read.encoded).shown:
            self.add_source(read)

    def made_temporary(self, path: str) -> None:
        self._temporary = self._temporary or set()
        self._temporary.add(os.path.abspath(path))

    def is_temporary(self, path: str) -> bool:
        """True for what `tempfile` made during this call, and anything inside it."""
        if not self._temporary:
            return False
        path = os.path.normpath(path)
        while path not in self._temporary:
            path, name = os.path.split(path)
            if not name:
                return False
        return True

    def close(self, result: object = None) -> list[Access]:
        """Notes the last reads, and returns the writes."""
        with own_work:
            is_accounted_for = self.call.is_accounted_for
            # A child reads for reasons of its own too, such as watching files.
            if (
                (self.has_read or self._changes)
                and self.call.profile.action != "shell"
                and not is_accounted_for
            ):
                self.trees.rule_out_servers()
            if self.trees.use_servers(self.call.arguments, is_accounted_for=is_accounted_for):
                self.has_started_process |= not is_accounted_for
            while self.report.before_end:
                self.report.before_end.pop()()
        watched = self.collect(result, is_last=True)
        writes = self._own_writes()
        seen = {(write.repo, write.path) for write in writes}
        return writes + [write for write in watched if (write.repo, write.path) not in seen]

    def collect(self, result: object = None, *, is_last: bool = False) -> list[Access]:
        """Notes what processes have read since the last time, and returns what they wrote."""
        with own_work:
            if self.has_started_process:
                forget_locations()
            self.trees.collect(self.call.arguments, is_last=is_last)
        return self.report.collect(result, skip=self._is_own_write)

    def _is_own_write(self, path: str) -> bool:
        is_changed = self._changes is not None and self._changes.includes(path)
        return is_changed or self.is_temporary(path)

    def _own_writes(self) -> list[Access]:
        if self._fetches is not None:
            self._settle_fetches()
        if open_connections.databases.has_any(self.call.name):
            opened = {database.inode() for database in (self._databases or {}).copy().values()}
            if not opened.issuperset(open_connections.databases.still_open(self.call.name)):
                self.went_unseen()
        if not self.has_changes and not self._temporary and not self._databases:
            return []
        with own_work:
            changes = self._changes or Changes()
            if self.call.has_intent:
                changes.kept_temporary(self._temporary or ())
            databases = self._written_databases(changes)
            writes = changes.accesses() + list(databases.values())
            if changes.is_truncated:
                self.call.run.note_gap(Gap.REASON_TRUNCATED, TOO_MANY_CHANGES)
        return writes

    def _written_databases(self, changes: Changes) -> dict[str, Access]:
        writes = {}
        for path, database in (self._databases or {}).copy().items():
            for descriptor in database.left_open():
                open_connections.databases.remember(self.call.name, descriptor)
            if not database.inode() or changes.includes(path) or not database.has_changed():
                continue
            if self.call.has_intent and not database.was_checkpointed():
                writes[path] = database.as_write()
            else:  # as likely another connection's change, which the call may have read
                self.went_unseen()
        return writes

    def _send_reads(self) -> None:
        stream = self.call.note_progress()
        if on_event_loop() or stream.settings.intent == "off":
            sender.wake()
        else:
            stream.secure()

    def _settle_fetches(self) -> None:
        self.call.run.unsettled.discard(self._settle_fetches)
        fetches, self._fetches = self._fetches or [], []
        for fetch in fetches:
            for read in fetch.reads():
                self.note(read, fetch.began)


@harmless
def _expected_change(path: str, change: Access.Change) -> Access:
    expected = (located_access if change == Access.CHANGE_WRITE else entry_access)(path, ORIGIN_OBSERVED)
    expected.change = change
    return expected


def _is_named_by(path: str, given: str) -> bool:
    """Whether an opened file is the one in the arguments, which may be relative to the tool's own root."""
    return bool(given) and os.path.normpath(path).endswith("/" + os.path.normpath(given).lstrip("/"))
