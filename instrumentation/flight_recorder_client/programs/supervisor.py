"""Runs a program under a seccomp filter, as its parent: where Yama is on, only an ancestor may read it."""

import os
import resource
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.base.harmless import harmless, warn_once
from flight_recorder_client.base.loops import in_thread
from flight_recorder_client.programs.descriptors import let_go_of_inherited
from flight_recorder_client.programs.group_signals import GroupSignals
from flight_recorder_client.programs.program_run import RECORD_SECONDS, ProgramRun
from flight_recorder_client.watching.seccomp import kernel
from flight_recorder_client.watching.seccomp.attribution import STILL_RUNNING
from flight_recorder_client.watching.seccomp.messages import FileChanging
from flight_recorder_client.watching.seccomp.reporting import TreeReporter, expected_write
from flight_recorder_client.watching.seccomp.spawning import FilteredSpawn, can_watch

_DIE_WITH_PARENT, _ADOPT_ORPHANS = 1, 36
_OF_THIS_THREAD = 0x20000000
_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGKILL, signal.SIGSTOP}
_PASSED_ON = signal.valid_signals() - _FAULTS
# How long a change is given to happen, after its call was let go.
_SETTLE_NANOSECONDS = 200_000_000


class Supervisor:
    """Stands in for the program: it passes signals on, stops when the program does, and ends as it did."""

    def __init__(
        self, begin: Callable[[], ProgramRun], command: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        """Make it before any thread is started, so that all of them leave signals to this one."""
        self._command, self._environment = command, environment
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
        self._begin, self._main_thread = begin, threading.get_ident()
        self._status: int | None = None
        self._has_ended = threading.Event()
        self._recording = threading.Lock()

    def run(self) -> None:
        """Returns only if no filter can be used, having said why. Raises OSError for a bad program."""
        if not can_watch(self._command):
            signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
            return
        kernel.set_process_option(_ADOPT_ORPHANS, 1)
        self._program = self._begin()
        group = GroupSignals()
        spawn = FilteredSpawn(self._start, lambda child: child.pid, ".", self._may_change, self._reap)
        child = spawn.run()
        child.returncode = 0  # or `Popen` would try to reap it too
        if spawn.reporter is None:
            os.kill(child.pid, signal.SIGKILL)
            raise OSError("it could not be given a filter")
        let_go_of_inherited()
        recorder = in_thread(partial(self._keep_recording, spawn.reporter))
        while self._status is None:
            received = signal.sigwaitinfo(_PASSED_ON)
            with suppress(ProcessLookupError):
                has_it = group.went_to_group(received.si_signo) and os.getpgid(child.pid) == os.getpgrp()
                if self._status is None and not has_it and _is_for_program(received, child.pid):
                    os.kill(child.pid, received.si_signo)
        recorder.exception()
        code = os.waitstatus_to_exitcode(self._status)
        harmless(self._finish)(spawn.reporter, spawn.is_running(), code)
        _end_as(code)

    def _start(self) -> "subprocess.Popen[bytes]":
        def prepare() -> None:
            # SIGKILL cannot be passed on, and is meant for the program.
            kernel.set_process_option(_DIE_WITH_PARENT, signal.SIGKILL)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

        return subprocess.Popen(self._command, env=self._environment, close_fds=False, preexec_fn=prepare)

    def _reap(self, pid: int) -> None:
        """Orphans come to this thread. The other threads' children, such as git, are theirs to wait for."""
        while self._status is None:
            ended, status = os.waitpid(-1, os.WUNTRACED | _OF_THIS_THREAD)
            if ended == pid and os.WIFSTOPPED(status):
                os.kill(os.getpid(), signal.SIGSTOP)
            elif ended == pid:
                self._status = status
        self._has_ended.set()
        signal.pthread_kill(self._main_thread, signal.SIGCHLD)

    def _may_change(self, reporter: TreeReporter, changes: list[FileChanging]) -> bool:
        with self._recording:
            reporter.report_events([self._program.report])
            self._program.record()
            expected = [expected_write(each) for each in changes if not self._program.is_anothers(each.path)]
            try:
                if expected:
                    self._program.announce(expected)
            except IntentNotRecorded as refusal:
                warn_once(f"{self._program.name} may not change files: {refusal}")
                return False
        return True

    def _keep_recording(self, reporter: TreeReporter) -> None:
        while not self._has_ended.wait(RECORD_SECONDS):
            if reporter.has_changes:  # what it has made, someone else may now change before it is read
                reporter.link.drain([reporter.tree])
            harmless(self._record)(reporter, is_running=True, before=time.time_ns() - _SETTLE_NANOSECONDS)

    def _record(self, reporter: TreeReporter, *, is_running: bool, before: int = 0) -> None:
        with self._recording:
            reporter.report_events([self._program.report])
            reporter.report_changes([self._program.report], is_running=is_running, before=before)
            self._program.record()

    def _finish(self, reporter: TreeReporter, is_running: bool, code: int) -> None:
        reporter.link.drain([reporter.tree])
        self._record(reporter, is_running=False)
        if is_running:
            self._program.report.gap(STILL_RUNNING)
        self._program.end(code)


def _is_for_program(received: "signal.struct_siginfo", pid: int) -> bool:
    """A terminal signals the whole group itself, except that it hangs up only on the session's leader."""
    if received.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid():
        return True
    return received.si_signo != signal.SIGCHLD and received.si_pid not in (0, pid, os.getpid())


def _end_as(code: int) -> NoReturn:
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 128 - code)
