"""Which calls get the events of which process trees.

A tree belongs to the call that started it. One that outlives that call, or was started outside any, is a
long-lived shell or a server: each later call gets what it did meanwhile.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from flight_recorder_client.resources.work_trees import repository_of
from flight_recorder_client.runs.run import Run
from flight_recorder_client.watching import servers
from flight_recorder_client.watching.report import WatchReport
from flight_recorder_client.watching.seccomp.reporting import TreeReporter
from flight_recorder_client.watching.seccomp.spawning import FilteredSpawn
from flight_recorder_proto.record_pb2 import Gap
from flight_recorder_proto.vocabulary.gap_scopes import ANYTHING, GapScope

STILL_RUNNING = "a process that was still running"
SHARED = "a process that other calls were using"
MAX_ENDED_TREES = 100
_SEVERAL_USERS = "\0"


class _Tracked:
    def __init__(self, spawn: FilteredSpawn[Any], reporter: TreeReporter, run: Run | None) -> None:
        self.spawn, self.reporter, self.tree, self.link = spawn, reporter, reporter.tree, reporter.link
        self.run = run
        self.user = run.provenance.on_behalf_of if run else None
        """Whom it last worked for."""
        self.was_started_by_call = self.takes_input = False


class _OpenCall(NamedTuple):
    began: int
    bytes_read: dict[_Tracked, int | None]
    """It grows when a process takes input, even input that makes it open no file."""
    when_used: Callable[[], object]
    is_accounted_for: Callable[[], bool]


_lasting: dict[_Tracked, None] = {}
_open: dict[WatchReport, _OpenCall] = {}


def follow(
    spawn: FilteredSpawn[Any],
    reporter: TreeReporter,
    run: Run | None,
    report: WatchReport | None,
    *,
    takes_input: bool,
) -> None:
    """`report` is that of the call that started it, if one did."""
    tracked = _Tracked(spawn, reporter, run)
    tracked.takes_input = takes_input
    if report:
        tracked.was_started_by_call = True
        tracked.tree.when_many = partial(
            reporter.report_events, [report], is_open=lambda: tracked.tree.when_many
        )
        report.before_end.append(partial(_end_own, tracked, report))
    else:
        _keep(tracked)


def call_opened(
    report: WatchReport, when_used: Callable[[], object], is_accounted_for: Callable[[], bool]
) -> None:
    """`when_used` is called as the call ends, if a long-lived tree worked for it."""
    counts = {
        each: servers.bytes_read_by(each.tree.pid) for each in _lasting.copy() if not each.tree.has_ended
    }
    _open[report] = _OpenCall(time.time_ns(), counts, when_used, is_accounted_for)
    report.before_end.append(partial(_end_lasting, report))


def _end_own(tracked: _Tracked, report: WatchReport) -> None:
    tracked.tree.when_many = None
    is_running = tracked.spawn.is_running()
    tracked.link.drain([tracked.tree])
    tracked.reporter.report_events([report])
    tracked.reporter.report_changes([report], is_running=is_running)
    if is_running:
        _note_running(tracked, report)
        _keep(tracked)


def _keep(tracked: _Tracked) -> None:
    ended = [each for each in _lasting.copy() if each.tree.has_ended]
    for each in ended[:-MAX_ENDED_TREES]:
        _lasting.pop(each, None)
    _lasting[tracked] = None


def _end_lasting(report: WatchReport) -> None:
    try:
        if trees := list(_lasting):
            trees[0].link.drain([each.tree for each in trees])
        for tracked in trees:
            _share(tracked, report)
    finally:
        _open.pop(report, None)


def _share(tracked: _Tracked, report: WatchReport) -> None:
    calls, run = _open.copy(), tracked.run
    if (call := calls.get(report)) is None:  # it was opened before a fork
        return
    is_running, before = not tracked.tree.has_ended, call.bytes_read.get(tracked)
    was_used = tracked.tree.last_active >= call.began or bool(
        is_running and before and before != servers.bytes_read_by(tracked.tree.pid)
    )
    is_of_run = run is not None and run.id == report.run.id
    if not (was_used or (is_of_run and tracked.was_started_by_call and tracked.tree.events)):
        if not is_running and (run is None or run.is_over or not tracked.tree.events):
            _forget_unless_overlapped(tracked, calls)
        return
    if was_used:
        call.when_used()
    receivers = _possible_users(tracked, list(calls))
    users = {each.run.provenance.on_behalf_of for each in receivers}
    if report not in receivers:
        report.gap(SHARED, began=call.began)
        return
    if len(users) > 1:  # one user's paths must not end up in another's run
        for each in receivers:
            each.gap(SHARED, began=calls[each].began)
        receivers = []
    since = 0 if tracked.user is None or users == {tracked.user} else min(calls[r].began for r in calls)
    # A call that is still open may be another user's, and what it does next must not go to a later one.
    tracked.user = report.run.provenance.on_behalf_of if len(users) == 1 else _SEVERAL_USERS
    for each in receivers:
        each.has_overlap |= len(receivers) > 1
    tracked.reporter.report_events(receivers, since)
    tracked.reporter.report_changes(receivers, is_running=is_running)
    if is_running:
        tracked.reporter.report_earlier_connections(report, call.began)
        _note_running(tracked, report)


def _possible_users(tracked: _Tracked, calls: list[WatchReport]) -> list[WatchReport]:
    """While the run that started it is at work, other runs that have their own are left out."""
    if tracked.run is None or all(each.run.id != tracked.run.id for each in calls):
        return calls
    provided = {each.run.id for each in _lasting.copy() if each.run and not each.tree.has_ended}
    return [each for each in calls if each.run.id not in provided - {tracked.run.id}]


def _note_running(tracked: _Tracked, report: WatchReport) -> None:
    """A process that waits for its next input hides less than one that goes on by itself."""
    call, pid, scope = _open.get(report), tracked.tree.pid, ANYTHING
    if tracked.takes_input and servers.is_running(pid):
        if call and call.is_accounted_for():  # an MCP server, whose answer is an entry
            return
        repository = repository_of(tracked.tree.watch.work_tree.rstrip("/\0") or "/")
        if repository and not servers.children_of(f"/proc/{pid}/task/{pid}"):
            scope = GapScope(Gap.SCOPE_OUTSIDE, repository.identity)
    report.gap(STILL_RUNNING, scope, call.began if call else 0)


def _forget_unless_overlapped(tracked: _Tracked, calls: dict[WatchReport, _OpenCall]) -> None:
    if all(tracked.tree.last_active < call.began for call in calls.values()):
        _lasting.pop(tracked, None)


def _after_fork() -> None:
    _lasting.clear()
    _open.clear()


os.register_at_fork(after_in_child=_after_fork)
