"""Record first, then act: the intent before a consequential action, and the outcome after it."""

import time

from flight_recorder_client.runs.fact_stream import FactStream
from flight_recorder_client.runs.run import MAX_ACCESSES_PER_FACT, Run
from flight_recorder_client.runs.sender import sender
from flight_recorder_proto.record_pb2 import (
    KIND_COMMIT,
    KIND_INTENT,
    KIND_OUTCOME,
    Access,
    Call,
    Commit,
    FactId,
    Record,
)
from flight_recorder_proto.vocabulary.manifest_ids import format_manifest_id
from flight_recorder_proto.vocabulary.pauses import is_pause

# An outcome must stay one fact, and the recorder takes facts of up to 16 MiB.
MAX_WRITES_PER_OUTCOME = 20 * MAX_ACCESSES_PER_FACT


class RecordedAction:
    """A call that changed something. Without an intent, its writes are flagged."""

    def __init__(self, run: Run, call: Record, intent: FactId | None = None) -> None:
        """`call` has what the intent and the outcome share."""
        self._run, self.call, self.intent = run, call, intent

    def conclude(self, result: Call.Result, error_type: str, writes: list[Access], *, wait: bool) -> str:
        """Records the outcome, and returns the id of the manifest as of it."""
        ended = time.time_ns()
        if result == Call.RESULT_FAILED and is_pause(error_type):
            result, error_type = Call.RESULT_AWAITING_APPROVAL, ""
        for start in range(0, len(writes) or 1, MAX_WRITES_PER_OUTCOME):
            outcome = self._fact(Record(kind=KIND_OUTCOME, end_time_unix_nano=ended), ended)
            outcome.call.result, outcome.call.error_type = result, error_type
            outcome.writes.extend(writes[start : start + MAX_WRITES_PER_OUTCOME])
            self._tie(outcome)
            stream, _ = self._run.add(outcome)
        if result == Call.RESULT_REFUSED:
            # The recorder may yet take the intent, which alone would look like an action of unknown result.
            stream.try_spill(durable=False)
        elif wait and stream.settings.intent != "off":
            stream.secure()
        else:
            sender.wake()
        return outcome.read_manifest

    def conclude_commit(self, commit: Commit, files: list[Access], read_manifest: str) -> None:
        """The commit's trailer names the manifest as of its intent, so its record keeps that one."""
        ended = time.time_ns()
        outcome = self._fact(Record(kind=KIND_COMMIT, commit=commit, writes=files), ended)
        # The person may have spent long in the editor, while the run went on.
        outcome.start_time_unix_nano = ended
        outcome.call.result, outcome.read_manifest = Call.RESULT_OK, read_manifest or outcome.read_manifest
        self._tie(outcome)
        self._run.add(outcome)

    def _tie(self, outcome: Record) -> None:
        if self.intent is None:
            outcome.no_intent = True
        else:
            outcome.intent.CopyFrom(self.intent)

    def _fact(self, record: Record, cutoff: int) -> Record:
        record.MergeFrom(self.call)
        record.read_manifest = format_manifest_id(self._run.id, cutoff)
        record.taint.CopyFrom(self._run.taint())
        return record


class Intent(RecordedAction):
    """An action's announcement, placed after every read so far. `confirm` waits for its receipt."""

    def __init__(self, run: Run, call: Record, subject: Access | None, expected: list[Access]) -> None:
        super().__init__(run, call)
        if subject := subject or next(iter(expected), None):
            call.subject.CopyFrom(subject)
        run.seal()
        now = time.time_ns()
        intent = self._fact(Record(kind=KIND_INTENT, writes=expected), now)
        intent.start_time_unix_nano = now
        self._stream: FactStream
        self._stream, self._id = run.add(intent)
        self.intent, self.read_manifest = self._id, intent.read_manifest

    @property
    def needs_waiting(self) -> bool:
        settings = self._stream.settings
        return settings.intent != "off" or bool(settings.problems)

    def confirm(self) -> None:
        """Raises IntentNotRecorded."""
        if not self.needs_waiting:
            sender.wake()
        self._stream.confirm_intent(self._id, self.call.call.tool)
