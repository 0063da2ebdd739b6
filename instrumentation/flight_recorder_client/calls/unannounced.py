"""What a program does outside any tool call: its own writes, and the processes that it starts.

Each stretch of it is a call with no intent, so it is never refused, and its writes are flagged.
"""

import os
import time
import weakref
from contextlib import suppress

from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.calls.call import RecordedCall
from flight_recorder_client.resources.descriptors import agents_inodes
from flight_recorder_client.resources.file_hashes import status_of
from flight_recorder_client.runs.run import Run

NAME = "program"
# A file that stays open, as a log does, is recorded as it stands this often.
MAX_OPEN_SECONDS = 60.0
# The audit event comes before the file is open.
_OPENING_SECONDS = 0.1

_writing: "weakref.WeakKeyDictionary[Run, OwnWrites]" = weakref.WeakKeyDictionary()
_running: set["OwnProcess"] = set()


class UnannouncedWork(RecordedCall):
    """Nothing says when it is over, so the run looks now and then, and before each of its facts."""

    def __init__(self, run: Run, agent: str) -> None:
        super().__init__(NAME, effect="consequential")
        self.profile = self.profile._replace(effect="consequential", is_guessed=False, action=None)
        self.open(run, agent)
        self._callbacks = (
            (run.on_tick, self._tick),
            (run.unsettled, self._before_fact),
            (run.when_ending, self.stop),
        )
        for callbacks, callback in self._callbacks:
            callbacks.add(callback)

    @harmless
    def stop(self) -> None:
        for callbacks, callback in self._callbacks:
            callbacks.discard(callback)
        with own_work:
            self.end(wait=False)

    def _tick(self) -> None:
        raise NotImplementedError

    def _before_fact(self) -> None:
        self._tick()


class OwnWrites(UnannouncedWork):
    def __init__(self, run: Run, agent: str) -> None:
        self._paths: set[str] = set()
        self._started = self._touched = time.monotonic()
        super().__init__(run, agent)

    @classmethod
    def of(cls, run: Run, agent: str, path: str) -> "OwnWrites":
        """The call that takes a change to `path`, which is about to happen."""
        work = _writing.get(run)
        if work is None or work.observation is None:
            work = _writing[run] = cls(run, agent)
        work._paths.add(path)
        work._touched = time.monotonic()
        return work

    def _tick(self) -> None:
        now = time.monotonic()
        if now - self._touched < _OPENING_SECONDS:
            return
        still_open = self._still_open()
        if not still_open or now - self._started > MAX_OPEN_SECONDS:
            self._record_so_far(still_open)

    def _before_fact(self) -> None:
        # The fact may be the start of a process, or a tool's intent, and either could change the same file.
        if (still_open := self._still_open()) != self._paths:
            self._record_so_far(still_open)

    def _still_open(self) -> set[str]:
        statuses = {path: status for path in self._paths.copy() if (status := status_of(path))}
        in_use = agents_inodes()
        return {path for path, status in statuses.items() if (status.st_dev, status.st_ino) in in_use}

    def _record_so_far(self, still_open: set[str]) -> None:
        self.stop()
        with own_work:
            for path in still_open:
                if observation := self.of(self.run, self._agent, path).observation:
                    observation.about_to_change(path).writing(path, in_place=True)

    @harmless
    def _ended(self, failure: str) -> None:
        if _writing.get(self.run) is self:
            del _writing[self.run]


class OwnProcess(UnannouncedWork):
    pid: int | None = None
    """Without one, it lasts until a tool call begins or the run ends."""

    def __init__(self, run: Run, agent: str) -> None:
        super().__init__(run, agent)
        _running.add(self)

    def _tick(self) -> None:
        if self.pid is not None and _has_exited(self.pid):
            self.stop()

    def _ended(self, failure: str) -> None:
        _running.discard(self)


def process_was_reaped(pid: int) -> None:
    for work in _running.copy():
        if work.pid == pid:
            work.stop()


def give_way_to_call() -> None:
    """A server that the program started would otherwise be given the files that every tool opens."""
    for work in _running.copy():
        work.stop()


def _has_exited(pid: int) -> bool:
    with suppress(ChildProcessError):
        # It leaves the child for the program to reap. macOS has no waitid before Python 3.13.
        return hasattr(os, "waitid") and bool(os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))
    return True


def _after_fork() -> None:
    _writing.clear()
    _running.clear()


os.register_at_fork(after_in_child=_after_fork)
