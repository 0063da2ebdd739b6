"""One session of a coding agent, as a run. Each turn is a stream, so a session at rest is not unfinished."""

import getpass
import os
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from flight_recorder_client.base.harmless import report_fault
from flight_recorder_client.base.text import content_bytes, person
from flight_recorder_client.context.accounting import account_for
from flight_recorder_client.hooks import events
from flight_recorder_client.hooks.events import CodingAgent, Event, Payload, ToolUse
from flight_recorder_client.hooks.hooked_call import HookedCall
from flight_recorder_client.hooks.link import missed_file
from flight_recorder_client.hooks.loading import LoadedFiles, Transcripts
from flight_recorder_client.runs import announced_calls
from flight_recorder_client.runs.run import Run
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_client.transport.errors import DeliveryError
from flight_recorder_proto.git.runner import Git, GitError
from flight_recorder_proto.model_apis.messages import Message
from flight_recorder_proto.privacy.digests import unkeyed_digest
from flight_recorder_proto.privacy.sessions import session_run_id
from flight_recorder_proto.record_pb2 import Gap

# All that a hook waits for facts that hold nothing up. The sender's thread sees to the rest.
BRIEF_WAIT_SECONDS = 0.25
REMEMBERED_CALLS = 64

EARLIER_WORK = "what the session held before its hooks were heard"
SELF_LOADED = "what the agent loaded by itself"


class Session:
    def __init__(self, agent: CodingAgent, session_id: str, folder: str, state: Path) -> None:
        self._agent, self._lock = agent, threading.Lock()
        self.run = _session_run(agent.name, session_id, folder)
        self.is_over = False
        self.open_calls: list[HookedCall] = []
        self.past_calls: deque[tuple[HookedCall, float]] = deque(maxlen=REMEMBERED_CALLS)
        """The latest, each with the monotonic time at which it ended or was given up."""
        self._notes: dict[HookedCall, Path] = {}
        self._given_up: dict[str, HookedCall] = {}
        self._loaded, self._transcripts = LoadedFiles(self.run), Transcripts(state / "sessions" / self.run.id)
        self._missed, self._heard_at = missed_file(str(state), session_id), time.time_ns()
        self._began, self._is_new = self._heard_at, not self._transcripts.is_known
        self._is_first, self._is_resuming = True, False

    def handle(self, payload: Payload) -> None:
        """Raises IntentNotRecorded."""
        with self._lock:
            self.run.hold(self)
            with suppress(OSError):
                os.unlink(self._missed)
                self.run.note_gap(Gap.REASON_LOST_FACTS, "a hook that failed", began=self._heard_at)
            self._heard_at, is_resting = time.time_ns(), False
            try:
                for event in self._agent.read_payload(payload):
                    self._apply(event, time.time_ns())
                    is_resting |= isinstance(event, events.Began | events.Stopped)
            finally:
                self._is_new = self._is_first = self._is_resuming = False
            if is_resting and not payload.get("agent_id") and not self.open_calls:
                self._rest()
            elif payload.get("hook_event_name") != self._agent.gate_event:
                with suppress(DeliveryError):
                    self.run.seal().deliver(BRIEF_WAIT_SECONDS)

    def close(self) -> None:
        with self._lock:
            self._give_up(None)
            self.run.release(self)

    def _apply(self, event: Event, at: int) -> None:
        match event:
            case events.ToolStarting():
                self._start(event)
            case events.ToolEnded():
                self._finish(event)
            case events.Loaded():
                self._loaded.note(event, at)
            case events.Unseen(detail, scope):
                self.run.note_gap(Gap.REASON_UNOBSERVED, detail, scope, at)
            case events.Transcript():
                self._read_transcript(event)
            case events.Began(has_history=True) | events.Answered() if self._is_new:
                self.run.note_gap(Gap.REASON_UNOBSERVED, EARLIER_WORK)
            case events.Began(has_history=True):
                self._is_resuming = self._is_first
            case events.Answered() if self._is_resuming:  # it went on for a while without our hooks
                self.run.note_gap(Gap.REASON_UNOBSERVED, EARLIER_WORK)
            case events.Answered(call_id, was_denied=True):
                for call in self._take_open(call_id):
                    call.deny()
            case events.Prompted(text):
                self._give_up("")  # a turn that was interrupted has no end of its own
                account_for(self.run, [Message("user", (text,))])
            case events.Stopped(sub_agent, is_last):
                self._give_up(None if is_last else sub_agent)
                self.is_over = is_last

    def _start(self, event: events.ToolStarting) -> None:
        use = event.use
        if use.id and (earlier := self._open_call(use)):
            if earlier.use == use:  # the hooks are installed for both the user and the project
                return
            # Some models use an id again, and the earlier call's receipt is not this one's.
            self._set_aside(earlier)
            earlier.give_up(may_have_run=not self._agent.ends_every_command)
        for outer in self._take_open(event.replaces):
            outer.end_quietly()
        call = HookedCall(use, self._agent.name)
        if use.server:
            self._loaded.note(events.Loaded(f"mcp://{use.server}", describes_tools=True), self._heard_at)
        call.start(self.run)
        self.open_calls.append(call)
        if use.server:
            announcement = announced_calls.Announcement(self.run.id, call.has_intent)
            tool = use.name.rpartition("__")[2]
            self._notes[call] = announced_calls.leave(use.id, tool, use.arguments, announcement)
        if not self._agent.ends_every_command:  # its model may act on a command's early output
            call.note_guesses()

    def _finish(self, ended: events.ToolEnded) -> None:
        use = ended.use
        call = self._open_call(use) or self._given_up.pop(use.id, None)
        if call is None and use.id and any(past.use.id == use.id for past, _ in self.past_calls):
            return
        call = call or HookedCall(use, self._agent.name)
        try:
            call.finish(self.run, ended)
        finally:
            self._set_aside(call)
        if ended.result is not None:
            account_for(
                self.run,
                [
                    Message(
                        "tool",
                        ((content_bytes(ended.result) or b"").decode(errors="replace"),),
                        call_id=use.id,
                    )
                ],
            )

    def _open_call(self, use: ToolUse) -> HookedCall | None:
        """With no id, the latest with the same arguments; else the latest, as they may have been changed."""
        alike = [call for call in self.open_calls if (call.use.id, call.use.name) == (use.id, use.name)]
        same = [call for call in alike if call.use.arguments == use.arguments]
        return (same or alike)[-1] if alike else None

    def _take_open(self, call_id: str) -> list[HookedCall]:
        calls = [call for call in self.open_calls if call_id and call.use.id == call_id]
        for call in calls:
            self._set_aside(call)
        return calls

    def _set_aside(self, call: HookedCall) -> None:
        if note := self._notes.pop(call, None):
            announced_calls.remove(note)
        self.past_calls.append((call, time.monotonic()))
        self.open_calls = [each for each in self.open_calls if each is not call]

    def _give_up(self, sub_agent: str | None) -> None:
        """The open calls of one agent, or with None of all."""
        for call in [each for each in self.open_calls if sub_agent in (None, each.use.sub_agent)]:
            self._set_aside(call)
            call.give_up(may_have_run=not self._agent.ends_every_command)
            if call.use.id:
                self._given_up[call.use.id] = call

    def _read_transcript(self, transcript: events.Transcript) -> None:
        try:
            for row, at in self._transcripts.new_rows(transcript.path):
                self._apply_row(row, at)
        except OSError:
            if transcript.is_required:
                self.run.note_gap(Gap.REASON_UNOBSERVED, SELF_LOADED, began=self._began)

    def _apply_row(self, row: Payload, at: int) -> None:
        """A row that cannot be understood must not stop the call that the hook is about."""
        try:
            for event in self._agent.read_row(row):
                self._apply(event, at)
        except Exception as fault:
            report_fault("reading a transcript", fault)
            self.run.note_gap(Gap.REASON_UNOBSERVED, SELF_LOADED, began=at)

    def _rest(self) -> None:
        stream = self.run.seal()
        self.run.release(self)
        self.run.close()
        stream.secure()


def _session_run(agent: str, session_id: str, folder: str) -> Run:
    context = RunContext.from_environment()
    provenance, conversation = context.provenance(), unkeyed_digest("session", session_id)
    provenance.conversation.CopyFrom(conversation)
    provenance.agent = provenance.service = agent
    provenance.principal = context.principal or agent
    provenance.on_behalf_of = context.on_behalf_of or person(_user_at(folder))
    provenance.parent_run = context.run or context.parent_run
    # Nobody owns it, since a session that has ended can be resumed.
    run = Run(session_run_id(session_id), provenance, context.parsed_taint(), owned=False)
    run.trace_id = conversation.sha256[16:]
    return run


def _user_at(folder: str) -> str:
    with suppress(GitError):
        for key in ("user.email", "user.name"):
            if name := Git(folder, timeout=5).run("config", key, allowed=(0, 1)).strip():
                return name.decode(errors="replace")
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return str(os.getuid())
