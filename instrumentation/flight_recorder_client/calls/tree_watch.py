"""What subprocesses and C code did for one call, as the work trees that they ran in show it."""

import os
import time
from collections.abc import Sequence

from flight_recorder_client.calls.arguments import GivenArguments
from flight_recorder_client.calls.tree_scan import TreeScan
from flight_recorder_client.config.current import configuration
from flight_recorder_client.resources.work_trees import repository_of
from flight_recorder_client.resources.written_lines import read_content
from flight_recorder_client.watching import orphans, servers
from flight_recorder_client.watching.checkouts import ANOTHER_CHECKOUT, named_checkouts, reachable_checkouts
from flight_recorder_client.watching.command_lines import CommandLine
from flight_recorder_client.watching.folders import is_within
from flight_recorder_client.watching.report import WatchReport
from flight_recorder_client.watching.servers import ServerState
from flight_recorder_client.watching.trees import tree_root
from flight_recorder_client.watching.window import TreeWindow
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.record_pb2 import Gap
from flight_recorder_proto.tools.arguments import BARE
from flight_recorder_proto.tools.shell_writes import shell_writes
from flight_recorder_proto.vocabulary.gap_scopes import ANYTHING, GapScope

COMMAND_KEYS = ("command", "cmd", "commands", "script", BARE)
LEFT_RUNNING = "a process that outlived its call"


class TreeWatch:
    """Falls back on scanning a tree that cannot be watched. Its methods belong inside `own_work`."""

    has_process = False
    has_traced_process = False
    _marker = ""
    _servers: Sequence[ServerState] = ()
    _used_servers: list[ServerState] | None = None

    def __init__(self, report: WatchReport, *, may_write: bool) -> None:
        self._report, self._may_write = report, may_write
        self._began, self._pid = time.time_ns(), os.getpid()
        self._windows: dict[str, TreeWindow | None] = {}
        self._scans: dict[str, TreeScan] = {}
        self._commands = report.commands
        self._children: list[int] = []
        self.unwatched_contents: dict[str, bytes | None] = {}
        """What the files outside the trees held, that commands say they write."""

    def begin(self, folder: str) -> None:
        """For C code in this process, and for children that were started earlier."""
        self._window(folder)
        self._servers = servers.running()
        for server in self._servers:
            if window := self._window(server.folder):
                window.expect_process(may_write=self._may_write)

    def process_starting(self, program: str, words: Sequence[str], folder: str) -> None:
        command, real = CommandLine(words, folder), os.path.realpath(folder)
        self.has_process = True
        self._commands.append(command)
        for name in command.programs():
            self._report.ran(name)
        files = command.files()
        windows = [
            self._expect_process(each, files) for each in (real, *filter(repository_of, command.folders()))
        ]
        if windows[0] and (repository := windows[0].tree.repository):
            for other in named_checkouts(repository, command):
                if other.identity == repository.identity:
                    self._expect_process(other.root, files)
        self._note_process(program, windows[0], 0)
        for name in (write.name for write in shell_writes(words) if os.path.isabs(write.name)):
            if name not in self.unwatched_contents and not self.covers(os.path.realpath(name)):
                self.unwatched_contents[name] = read_content(os.path.realpath(name))

    def process_traced(self) -> None:
        self.has_traced_process = True
        for window in filter(None, self._windows.values()):
            window.has_traced_process = True

    def about_to_spawn(self, marker: str) -> None:
        """`marker` is a variable, as `NAME=value`, that only this call's processes inherit."""
        self._marker = marker
        # Or what the process does with git's objects could be taken for the work of our own git.
        for window in filter(None, self._windows.values()):
            window.tree.catch_up()

    def covers(self, real_path: str) -> bool:
        return any(window and is_within(real_path, root) for root, window in self._windows.items())

    def sees(self, real_path: str) -> bool:
        """Whether opening this file would have raised an event."""
        folder = os.path.dirname(real_path)
        return any(window and window.watches(folder) for window in self._windows.values())

    def process_started(self, pid: int) -> None:
        self._children.append(pid)

    def servers_at_work(self) -> list[ServerState]:
        if self._used_servers is not None:
            return self._used_servers
        return [server for server in self._servers if server.has_worked()]

    def rule_out_servers(self) -> None:
        """For a call that has done its own work. They stay if only they explain what else was opened."""
        windows = filter(None, self._windows.values())
        if not (self.servers_at_work() and any(window.has_lone_stranger() for window in windows)):
            self._servers = ()

    def use_servers(self, arguments: GivenArguments, *, is_accounted_for: bool) -> bool:
        """As the call ends: whether any of those children worked for it."""
        self._used_servers = self.servers_at_work()
        for server in self._used_servers:
            command = arguments.text(*COMMAND_KEYS)
            self._commands.append(CommandLine(command, server.folder))
            for name in (server.program, *self._commands[-1].programs()):
                self._report.ran(name)
            if not is_accounted_for:
                self._note_process(server.program, self._windows.get(tree_root(server.folder)), self._began)
        return bool(self._used_servers)

    def collect(self, arguments: GivenArguments, *, is_last: bool) -> None:
        """Reports what has happened since the last time."""
        if os.getpid() != self._pid:  # a forked child, whose parent goes on watching
            return
        commands = self._commands
        only_shown = bool(commands) and all(command.is_bookkeeping() for command in commands)
        for window in filter(None, self._windows.values()):
            window.collect(
                lambda: arguments.given, is_last=is_last, may_write=self._may_write, only_shown=only_shown
            )
            if commands and window.tree.repository and self._may_show_history(window):
                self._report.read_history(window.tree.root, self._began)
            if is_last and window.tree.repository:
                self._note_unwatched_checkouts(window.tree.repository)
        for root, scan in self._scans.copy().items():
            scan.report_changes(self._report)
            if not is_last:
                self._scans[root] = TreeScan(root)
        if is_last and self._is_anything_left_running():
            self._report.gap(LEFT_RUNNING)

    def _window(self, real_folder: str) -> TreeWindow | None:
        root = tree_root(real_folder)
        if root not in self._windows:
            window = TreeWindow(
                self._report, lambda: self.has_process or bool(self.servers_at_work()), real_folder
            )
            is_open = configuration().settings.watch != "off" and window.open(root)
            self._windows[root] = window if is_open else None
        return self._windows[root]

    def _expect_process(self, real_folder: str, files: list[str]) -> TreeWindow | None:
        window, root = self._window(real_folder), tree_root(real_folder)
        if (window is None or window.tree.folders.missed) and root not in self._scans:
            self._scans[root] = TreeScan(root)
        if window:
            window.expect_process(files)
        return window

    def _note_process(self, program: str, window: TreeWindow | None, began: int) -> None:
        self._report.gap(program, window.scope(Gap.SCOPE_OUTSIDE) if window else ANYTHING, began)

    def _may_show_history(self, window: TreeWindow) -> bool:
        may_have_read = window.has_read_objects or not window.tree.sees_objects
        return any(each.shows_history() or (may_have_read and each.may_run_more()) for each in self._commands)

    def _note_unwatched_checkouts(self, repository: Repository) -> None:
        for command in self._commands:
            for other in reachable_checkouts(repository, command):
                if not self.covers(other.root):
                    scope = GapScope(Gap.SCOPE_REPOSITORY, other.identity)
                    self._report.gap(ANOTHER_CHECKOUT, scope, self._began)

    def _is_anything_left_running(self) -> bool:
        """A child that takes its work on stdin is followed call by call instead."""
        running = list(filter(servers.is_running, self._children))
        unfollowed = [pid for pid in running if not servers.adopt(pid)]
        if not any(self._windows.values()):
            return False
        if unfollowed or any(command.leaves_running() for command in self._commands):
            return True
        may_have_orphans = self._children and not running and any(c.may_run_more() for c in self._commands)
        return bool(may_have_orphans and self._marker) and orphans.is_any_left(
            self._marker, self._children[0]
        )
