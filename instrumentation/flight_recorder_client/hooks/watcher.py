"""Under `flight-recorder run`, the process that watches an agent also answers its hooks.

What it sees then goes to the session's run. A second process would see the first one's hashing as reads.
"""

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import chdir, suppress
from typing import Any

from flight_recorder_client.hooks.agents import AGENTS
from flight_recorder_client.hooks.host import Host
from flight_recorder_client.hooks.link import listen_at, watcher_socket
from flight_recorder_client.hooks.session import Session
from flight_recorder_client.hooks.sessions import Sessions, state_folder
from flight_recorder_client.programs.program_run import RECORD_SECONDS, ProgramRun
from flight_recorder_client.resources.accesses import DEFAULT_TRUST, Read
from flight_recorder_client.runs.intents import Intent
from flight_recorder_client.runs.run import Run, SpanIds
from flight_recorder_client.watching.report import WatchReport, Words
from flight_recorder_proto.record_pb2 import Access, Gap
from flight_recorder_proto.vocabulary.gap_scopes import ANYTHING, GapScope

# How long an agent's first reads are kept for its session, before the program gets a run of its own.
PATIENCE_SECONDS = 300


def begin_program_run(run_id: str, program: str, environment: Mapping[str, str]) -> ProgramRun:
    socket_name = watcher_socket(dict(environment))
    has_hooks = socket_name and any(state_folder().glob("*.json"))
    return HostingProgramRun(run_id, program, socket_name) if has_hooks else ProgramRun(run_id, program)


class HostingProgramRun(ProgramRun):
    def __init__(self, run_id: str, program: str, socket_name: str) -> None:
        self._following: list[Session] = []
        self._sessions = Sessions(when_heard=self._following.append)
        self._socket = state_folder() / socket_name
        self._made_at = self._recorded_at = time.monotonic()
        self._has_begun = False
        super().__init__(run_id, program)
        self._own_run = self.run
        self._waiting: _WaitingRun | None = _WaitingRun(self.run)
        self.run = self._waiting
        self.report = _AgentsReport(self.run, DEFAULT_TRUST, lambda read, at: self.run.note_read(read, at))
        self.report.is_around_calls = True
        if not any(agent.name.startswith(self.name) for agent in AGENTS.values()):
            self._move_to(self._own_run)
        with chdir(self._socket.parent):
            host = Host(listen_at(socket_name), self._sessions)
        threading.Thread(target=host.serve, args=(lambda: False,), daemon=True).start()

    def is_anothers(self, real_path: str) -> bool:
        # What a call changed may be seen here a little after the call has ended.
        since = self._recorded_at - 2 * RECORD_SECONDS
        for session in self._following:
            recent = [call for call, ended in session.past_calls.copy() if ended > since]
            if any(call.answers_for(real_path) for call in (*session.open_calls, *recent)):
                return True
        return False

    def _follow(self) -> None:
        """Of several sessions at once, nothing says whose a read is, so it is the program's own."""
        live = [each for each in self._following if not each.is_over] or self._following[-1:]
        if len(live) == 1:
            self._move_to(live[0].run)
        elif live or time.monotonic() - self._made_at > PATIENCE_SECONDS:
            self._move_to(self._own_run)

    def announce(self, expected: list[Access]) -> None:
        self._stop_waiting()
        super().announce(expected)

    def record(self) -> None:
        self._follow()
        super().record()
        self._recorded_at = time.monotonic()

    def end(self, code: int | None) -> None:
        with suppress(OSError):
            os.unlink(self._socket)
        self._stop_waiting()
        self._sessions.close()
        super().end(code)

    def _begin(self) -> None:
        """Put off, so that an agent with a session has no second run."""

    def _conclude(self, intent: Intent | None, writes: list[Access]) -> None:
        self._stop_waiting()
        super()._conclude(intent, writes)

    def _stop_waiting(self) -> None:
        if self._waiting:
            self._move_to(self._own_run)

    def _move_to(self, run: Run) -> None:
        self.run = self.report.run = run
        if run is self._own_run and not self._has_begun:
            self._has_begun = True
            super()._begin()
        waiting, self._waiting = self._waiting, None
        for note in waiting.notes if waiting else ():
            note(run)


class _AgentsReport(WatchReport):
    def changed(self, path: str, *, by: Words | None = None, **details: Any) -> None:
        if not (by and any(agent.is_housekeeping(path, by) for agent in AGENTS.values())):
            super().changed(path, by=by, **details)


class _WaitingRun(Run):
    """Keeps what is noted, until it is known whose it is."""

    def __init__(self, own: Run) -> None:
        super().__init__(own.id, own.provenance, own.taint(), owned=False)
        self.notes: list[Callable[[Run], None]] = []

    def note_read(self, read: Read, began: int, call: SpanIds | None = None) -> None:
        self.notes.append(lambda run: run.note_read(read, began, call))

    def note_gap(
        self, reason: Gap.Reason, detail: str = "", scope: GapScope = ANYTHING, began: int = 0
    ) -> None:
        began = began or time.time_ns()
        self.notes.append(lambda run: run.note_gap(reason, detail, scope, began))
