"""The run of a program that tells us nothing itself. It has no tool calls, so the program is its one call."""

import os
import time

from flight_recorder_client.base.text import identifier
from flight_recorder_client.resources.accesses import DEFAULT_TRUST
from flight_recorder_client.runs.intents import Intent, RecordedAction
from flight_recorder_client.runs.run import Run
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_client.runs.sender import sender
from flight_recorder_client.watching.report import WatchReport
from flight_recorder_proto.record_pb2 import KIND_READS, Access, Call, Gap, Record
from flight_recorder_proto.vocabulary.gap_scopes import GapScope

# How often what it did is recorded. A change that is undone sooner leaves no record.
RECORD_SECONDS = 1.0


class ProgramRun:
    def __init__(self, run_id: str, program: str) -> None:
        self.name = identifier(os.path.basename(program))
        context = RunContext.from_environment()
        provenance = context.provenance()
        provenance.service = identifier(os.environ.get("OTEL_SERVICE_NAME")) or self.name
        provenance.principal = provenance.principal or provenance.service
        self.run = Run(run_id, provenance, context.parsed_taint(), owned=not context.inherited)
        self.run.trace_id = context.trace_ids()[0] or self.run.trace_id
        self.report = WatchReport(self.run, DEFAULT_TRUST, lambda read, at: self.run.note_read(read, at))
        self._intents: dict[tuple[str, str], Intent] = {}
        """By the repository and path of the file that each announced."""
        self._unconcluded: dict[Intent, None] = {}
        self._since = time.time_ns()
        self._begin()

    def is_anothers(self, real_path: str) -> bool:
        """Whether a change to this file is recorded as the work of a call that the program announced."""
        return False

    def announce(self, expected: list[Access]) -> None:
        """Returns once these changes have a receipt. Raises IntentNotRecorded."""
        intent = Intent(self.run, self._call(), None, expected)
        try:
            intent.confirm()
        except BaseException as error:
            intent.conclude(Call.RESULT_REFUSED, type(error).__qualname__, [], wait=False)
            self._note_span(intent.call)
            raise
        self._unconcluded[intent] = None
        self._intents |= {(each.repo, each.path): intent for each in expected}

    def record(self) -> None:
        """Records what is new in its report. A write is an outcome of the intent for its file, if any."""
        by_intent: dict[Intent | None, list[Access]] = {}
        for write in self.report.collect(None, skip=self.is_anothers):
            by_intent.setdefault(self._intents.get((write.repo, write.path)), []).append(write)
        for intent, writes in by_intent.items():
            self._conclude(intent, writes)
        self._since = time.time_ns()

    def end(self, code: int | None) -> None:
        """`code` is its exit code, if known. Returns once every fact is with the recorder or in the spool."""
        for intent in list(self._unconcluded):
            self._conclude(intent, [])
        # No outcome, which would count as an action with no intent. It says what ran, and how it ended.
        last = self._call()
        last.kind, last.end_time_unix_nano = KIND_READS, time.time_ns()
        if code is not None:
            last.call.result = Call.RESULT_FAILED if code else Call.RESULT_OK
            last.call.error_type = "" if not code else f"exit_{code}" if code > 0 else f"signal_{-code}"
        self.run.add(last)
        self._note_span(last)
        self.run.is_over = True
        self.run.release(self)
        sender.finish()

    def _begin(self) -> None:
        self.run.hold(self)
        detail = f"what {self.name} was told, and what it sent to a model"
        self.run.note_gap(Gap.REASON_UNOBSERVED, detail, GapScope(Gap.SCOPE_NETWORK))

    def _conclude(self, intent: Intent | None, writes: list[Access]) -> None:
        if intent:
            self._unconcluded.pop(intent, None)
        action = intent or RecordedAction(self.run, self._call())
        action.conclude(Call.RESULT_OK, "", writes, wait=False)
        self._note_span(action.call)

    def _note_span(self, call: Record) -> None:
        self.run.note_spanless(call.span_id, self.name, call.start_time_unix_nano, call.call.error_type)

    def _call(self) -> Record:
        call = Call(tool=self.name, effect=Call.EFFECT_CONSEQUENTIAL, programs=self.report.programs)
        return Record(call=call, span_id=os.urandom(8), start_time_unix_nano=self._since)
