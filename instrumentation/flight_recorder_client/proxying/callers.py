"""Whose run a request belongs to."""

import os
from collections.abc import Mapping
from typing import Any

from flight_recorder_client.base.text import identifier
from flight_recorder_client.runs.run import Run, new_id
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_proto.privacy.sessions import session_run_id
from flight_recorder_proto.record_pb2 import Gap
from flight_recorder_proto.tools.values import text_of
from flight_recorder_proto.vocabulary.gap_scopes import BESIDES_THE_SERVER


class Callers:
    def __init__(self) -> None:
        self.client = ""
        """Its own name for itself."""
        self._given, self._process = RunContext.from_environment(), RunContext.with_process_run()
        self._session = os.environ.get("CLAUDE_CODE_SESSION_ID", "")
        self._own = new_id("run")
        self._runs: dict[str, Run] = {}

    @property
    def has_runs(self) -> bool:
        return bool(self._runs)

    @property
    def is_known(self) -> bool:
        """The run is known before any request names it."""
        return bool(self._process.run or self._session)

    def run_of(self, meta: Mapping[str, Any]) -> Run:
        """`meta` is a request's `_meta`."""
        if (carried := RunContext.from_carrier(meta)).run:
            return self._run(carried, is_watched=True)
        if self._given.run:
            return self._run(self._given, is_watched=self._given.inherited)
        if session := text_of(meta.get("sessionId")) or self._session:
            return self._run(self._given._replace(run=session_run_id(session)))
        if self._process.run:
            return self._run(self._process, is_watched=True)
        return self._run(self._given._replace(run=self._own))

    def hooked(self, run_id: str) -> Run:
        """The run of a session whose hooks announced a call."""
        return self._run(self._given._replace(run=run_id), is_watched=True)

    def close(self) -> None:
        for run in self._runs.values():
            run.is_over = True
            run.close()

    def _run(self, context: RunContext, *, is_watched: bool = False) -> Run:
        """`is_watched`: something else records the rest of the run, and says who acts in it."""
        if context.run not in self._runs:
            provenance = context.provenance()
            if not is_watched:
                provenance.service = identifier(self.client)
            is_ours = not is_watched and context.run in (self._own, self._given.run)
            run = self._runs[context.run] = Run(
                context.run, provenance, context.parsed_taint(), owned=is_ours
            )
            run.trace_id = context.trace_ids()[0] or run.trace_id
            if not is_watched:
                run.note_gap(Gap.REASON_UNOBSERVED, BESIDES_THE_SERVER)
        return self._runs[context.run]
