"""Hooks that an application answers itself, for an agent that it drives through an SDK."""

from contextlib import ExitStack

from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.base.harmless import harmless, own_work, report_fault
from flight_recorder_client.hooks import answerers
from flight_recorder_client.hooks.agents import AGENTS
from flight_recorder_client.hooks.events import Payload, text_at
from flight_recorder_client.hooks.session import Session
from flight_recorder_client.hooks.sessions import Sessions, only_reads, state_folder
from flight_recorder_client.runs.run import Run
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_proto.record_pb2 import Gap


class EmbeddedHooks:
    def __init__(self, agent: str, starter: RunContext | None) -> None:
        """`starter` is the run that starts the agent, if any. Its sessions are that run's children."""
        self._agent, self._starter = agent, starter
        self._sessions = Sessions(when_heard=self._adopt)
        self._run: Run | None = None
        self._taken = ExitStack()

    def refusal_of(self, payload: Payload) -> str:
        """Why the call that a payload announces may not go on, or "". It blocks, and never raises."""
        with own_work:
            try:
                self._sessions.handle(self._agent, payload)
            except IntentNotRecorded as refusal:
                return str(refusal)
            except Exception as fault:
                report_fault("answering a hook", fault)
                if self._run:
                    self._run.note_gap(Gap.REASON_LOST_FACTS, "a hook that failed")
                is_gate = text_at(payload, "hook_event_name") == AGENTS[self._agent].gate_event
                if is_gate and not harmless(only_reads)(self._agent, payload):
                    return "The tool did not run, because Flight Recorder could not record it."
        return ""

    def carrier(self) -> dict[str, str]:
        return self._run.context("").to_carrier() if self._run else {}

    def close(self) -> None:
        with own_work:
            for session in self._sessions.live():
                session.run.is_over = True
            self._sessions.close()
            self._taken.close()

    def _adopt(self, session: Session) -> None:
        run = self._run = session.run
        if (starter := self._starter) and not starter.is_process_run:
            run.update(starter._replace(parent_run=starter.run).provenance())
            run.add_taint(starter.parsed_taint())
        answerers.take(state_folder(), run.id, until=self._taken)
