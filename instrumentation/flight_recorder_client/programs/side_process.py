"""Watches the work tree from beside a program, which takes this process's place and never notices."""

import os
import select
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.calls.arguments import GivenArguments
from flight_recorder_client.calls.tree_watch import LEFT_RUNNING, TreeWatch
from flight_recorder_client.programs.descriptors import let_go_of_inherited
from flight_recorder_client.programs.program_run import RECORD_SECONDS, ProgramRun
from flight_recorder_client.watching.orphans import is_any_left
from flight_recorder_client.watching.seccomp import kernel

# Where the tree has to be scanned, that gets at most a tenth of the time.
_REST_FACTOR = 10


def watch_beside(begin: Callable[[], ProgramRun], command: Sequence[str], marker: str) -> bool:
    """Returns once the watcher is ready, or has failed. It ends the run when this process ends.

    `marker` is in the environment of all that the program starts. No thread may have been started yet.
    """
    program, (waiting, ready) = os.getpid(), os.pipe()
    # Twice, so that the program has no child that it did not start, and its terminal's signals pass us by.
    if (child := os.fork()) == 0:
        try:
            os.setsid()
            if os.fork() == 0:
                with own_work:
                    harmless(_watch)(program, ready, begin, command, marker)
        finally:
            os._exit(0)
    os.close(ready)
    with suppress(ChildProcessError):  # SIGCHLD is ignored
        os.waitpid(child, 0)
    with open(waiting, "rb") as answer:
        return bool(answer.read(1))


def _watch(
    pid: int, ready: int, begin: Callable[[], ProgramRun], command: Sequence[str], marker: str
) -> None:
    # What stops a whole service must leave us the moment that it takes to record the program's end.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    let_go_of_inherited()
    ending = _Ending(pid)
    program, arguments = begin(), GivenArguments(None)
    trees = TreeWatch(program.report, may_write=True)
    trees.process_starting(program.name, command, os.getcwd())
    os.write(ready, b"!")
    os.close(ready)
    pause, is_last = RECORD_SECONDS, False
    while not is_last:
        is_last, began = ending.wait(pause), time.monotonic()
        trees.collect(arguments, is_last=is_last)
        program.record()
        pause = max(RECORD_SECONDS, _REST_FACTOR * (time.monotonic() - began))
    if is_any_left(marker, pid):
        program.report.gap(LEFT_RUNNING)
    program.end(code=None)


class _Ending:
    """The end of a process that is not our child."""

    def __init__(self, pid: int) -> None:
        self._pid, self._descriptor = pid, None
        try:
            self._descriptor = kernel.open_process(pid)
        except OSError:
            # It then seems alive until it is reaped, by a parent that may first wait for stderr to close.
            os.dup2(1, 2)

    def wait(self, seconds: float) -> bool:
        if self._descriptor is not None:
            return bool(select.select([self._descriptor], [], [], seconds)[0])
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                os.kill(self._pid, 0)
            except ProcessLookupError:
                return True
            except PermissionError:  # it has become another user's
                pass
            time.sleep(RECORD_SECONDS / 10)
        return False
