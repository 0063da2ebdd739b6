"""The sessions that one process is told of: a host, a watcher, or an application with an agent's SDK."""

import threading
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_state_path

from flight_recorder_client.hooks import answerers
from flight_recorder_client.hooks.agents import AGENTS
from flight_recorder_client.hooks.events import Payload, ToolStarting, text_at
from flight_recorder_client.hooks.hooked_call import HookedCall
from flight_recorder_client.hooks.link import HookFault
from flight_recorder_client.hooks.session import Session
from flight_recorder_proto.privacy.sessions import session_run_id


def state_folder() -> Path:
    """Outside any project, where a sandboxed command cannot write."""
    return user_state_path("flight-recorder") / "hooks"


class Sessions:
    def __init__(
        self, state: Path | None = None, when_heard: Callable[[Session], object] | None = None
    ) -> None:
        self._state, self._when_heard = state or state_folder(), when_heard
        self._sessions: dict[str, Session] = {}
        self._lock = threading.Lock()

    def handle(self, agent: str, payload: Payload) -> None:
        """Returns once the agent may go on. Raises IntentNotRecorded for a call that may not."""
        session_id = text_at(payload, "session_id")
        if not session_id or not text_at(payload, "hook_event_name"):
            raise HookFault("its input names no session or no event")
        if payload["hook_event_name"] == AGENTS[agent].gate_event and not text_at(payload, "tool_name"):
            raise HookFault("its input names no tool")
        self._session(agent, session_id, text_at(payload, "cwd")).handle(payload)

    def is_left_to_an_application(self, payload: Payload) -> bool:
        run_id = session_run_id(text_at(payload, "session_id"))
        return bool(text_at(payload, "tool_name")) and answerers.is_taken(self._state, run_id)

    def live(self) -> list[Session]:
        return [session for session in self._sessions.copy().values() if not session.is_over]

    def has_open_call(self) -> bool:
        return any(session.open_calls for session in self.live())

    def close(self) -> None:
        for session in self.live():
            session.close()

    def _session(self, agent: str, session_id: str, folder: str) -> Session:
        with self._lock:
            self._sessions = {key: each for key, each in self._sessions.items() if not each.is_over}
            if session_id not in self._sessions:
                self._sessions[session_id] = Session(AGENTS[agent], session_id, folder, self._state)
                if self._when_heard:
                    self._when_heard(self._sessions[session_id])
            return self._sessions[session_id]


def only_reads(agent: str, payload: Payload) -> bool:
    """Whether the call that a payload announces needs no receipt."""
    starting = [event for event in AGENTS[agent].read_payload(payload) if isinstance(event, ToolStarting)]
    are_reads = (HookedCall(event.use, agent).profile.effect == "read" for event in starting)
    return bool(text_at(payload, "tool_name")) and all(are_reads)
