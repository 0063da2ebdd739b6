"""One tool call as facts: its intent before it acts, what it read, and its outcome.

    call = RecordedCall("write_file", {"path": "notes.md"})
    call.begin_in(run)  # raises IntentNotRecorded
    ...
    call.end(result)

Between two short-lived processes, `save` and `resume` carry a call from its beginning to its end.
"""

import os
import threading
import time
from collections.abc import Sequence
from types import FrameType
from typing import Self

from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.base.harmless import harmless, report_fault
from flight_recorder_client.base.text import as_text, content_bytes, identifier
from flight_recorder_client.calls.arguments import GivenArguments
from flight_recorder_client.calls.inference import EndedCall, expected_writes
from flight_recorder_client.calls.observation import Observation
from flight_recorder_client.calls.plain_data import plain_or_none
from flight_recorder_client.calls.profile import Effect, annotated_effect, tool_profile
from flight_recorder_client.calls.server_calls import EndedServerCall, expected_on_server, whole_server
from flight_recorder_client.context.accounting import chain_announced
from flight_recorder_client.context.remembering import remember_result
from flight_recorder_client.resources.accesses import Read
from flight_recorder_client.runs.fact_stream import FactStream
from flight_recorder_client.runs.intents import Intent, RecordedAction
from flight_recorder_client.runs.run import Run, SpanIds, taint_of
from flight_recorder_proto.privacy.digests import unkeyed_digest
from flight_recorder_proto.record_pb2 import KIND_READS, Access, Call, Commit, Erasable, Gap, Record
from flight_recorder_proto.resources import SERVER_SCHEME
from flight_recorder_proto.vocabulary.pauses import is_pause


class RecordedCall:
    """Needs no OpenTelemetry and patches nothing. Whoever watches the call reports to its `observation`."""

    observation: Observation | None = None
    """Set while the call is in progress."""
    subject: Access | None = None
    anchor: FrameType | None = None
    """The frame of a `with` block that stays on the stack. What called it is no part of the call."""
    stream_id = ""
    has_straggler = False
    """A thread or a task that it started went on to open a file after it had ended."""
    trace_id = b""
    span_id: bytes | None = None
    """With no span, the facts of one call get a random id in common. Empty for none at all."""
    read_manifest = ""
    """The manifest as of its intent, then as of its outcome."""
    run: Run
    _agent = ""
    _programs: Sequence[str] = ()
    _action: RecordedAction | None = None
    _saved: Record | None = None
    _refusal: IntentNotRecorded | None = None
    _is_unconfirmed = False
    _is_spanless = False

    def __init__(
        self,
        name: object,
        arguments: object = None,
        *,
        call_id: object = None,
        effect: Effect | None = None,
        annotations: object = None,
        external: bool = False,
        source: object = "",
    ) -> None:
        """
        arguments: a mapping, JSON text, one bare value, or a function that gives one of those.
        call_id: the caller's own id, never an invented one.
        effect, annotations: what the tool declares, directly or as MCP annotations.
        external: it runs outside this process, as an MCP client's tools do. Its result is then an
            external read, and its paths are not taken for this machine's.
        source: the server or data source behind it, such as "mcp://wiki".
        """
        declared = effect or (None if annotations is None else harmless(annotated_effect)(annotations))
        self.profile = tool_profile(as_text(name) or "unnamed", declared)
        self.name = self.profile.name
        self.arguments = GivenArguments(arguments)
        self._call_id = identifier(call_id) if call_id else ""
        self._is_external, self._source = external, self.profile.rule.source or as_text(source)
        self._is_on_server = external and self._source.startswith(SERVER_SCHEME)
        self._lock = threading.RLock()

    @classmethod
    def resume(
        cls, run: Run, saved: bytes, arguments: object = None, *, external: bool = False, source: object = ""
    ) -> Self:
        """Goes on from `save`, which keeps no content: so give the arguments again. Raises DecodeError."""
        state = Record.FromString(saved)
        effect: Effect = "read" if state.call.effect == Call.EFFECT_READ else "consequential"
        call = cls(
            state.call.tool,
            arguments,
            effect=None if state.call.effect_guessed else effect,
            external=external,
            source=source,
        )
        call.open(run, state.provenance.agent)
        call._began, call.read_manifest = state.start_time_unix_nano, state.read_manifest
        intent = state.intent if state.HasField("intent") else None
        call._saved, call.trace_id, call.span_id = Record.FromString(saved), state.trace_id, state.span_id
        for field in ("intent", "read_manifest"):
            call._saved.ClearField(field)
        if intent is not None:
            call._action = RecordedAction(run, call._fact(), intent)
        return call

    def save(self) -> bytes:
        """For `resume` in another process, once it has begun."""
        state = self._fact()
        state.read_manifest = self.read_manifest
        if self._action and self._action.intent:
            state.MergeFrom(self._action.call)
            state.intent.CopyFrom(self._action.intent)
        return state.SerializeToString()

    @property
    def has_intent(self) -> bool:
        return self._action is not None and not self._is_unconfirmed and self._refusal is None

    @property
    def lacks_intent(self) -> bool:
        """It was only guessed read-only, and may change nothing before `require_intent`."""
        return self.profile.is_guessed and not self.has_intent

    @property
    def is_accounted_for(self) -> bool:
        """What it gets over a connection is recorded anyway: as its declared reads, or as its answer."""
        return self._is_external or self.profile.rule.reads is not None

    def span_ids(self) -> SpanIds:
        if self.span_id is None:
            self.span_id, self._is_spanless = os.urandom(8), True
        return self.trace_id, self.span_id

    def begin_in(self, run: Run, agent: str = "") -> None:
        """Returns once the call may go ahead. Raises IntentNotRecorded, having ended it as refused."""
        self.open(run, agent)
        try:
            if intent := self.announce():
                intent.confirm()
        except BaseException as error:
            self.refuse(error)
            raise

    def open(self, run: Run, agent: str = "") -> None:
        """Starts the call with no intent, as for one that is heard of only after it ran."""
        self.run, self._agent, self._began = run, agent, time.time_ns()
        self.stream_id = run.hold(self)
        chain_announced(run)
        self.observation = Observation(self)

    def announce(self) -> Intent | None:
        """Adds a consequential call's intent, for the caller to `confirm`."""
        if self.profile.effect == "read":
            return None
        expected = self._expected_writes() or []
        if self._is_on_server and not (expected or self.subject):
            self.subject = harmless(whole_server)(self._source)
        return self._announce(expected)

    def require_intent(self, write: Access | None, subject: Access | None = None) -> None:
        """Raises IntentNotRecorded. The tool's other threads wait here for the same receipt."""
        with self._lock:
            if self._refusal:
                raise IntentNotRecorded(*self._refusal.args)
            if self._action is None:
                self._is_unconfirmed, self.subject = True, subject
                try:
                    self._announce([write] if write else []).confirm()
                except BaseException as error:
                    self._refusal = self._as_refusal(error)
                    if isinstance(error, IntentNotRecorded) or not isinstance(error, Exception):
                        raise
                    # The observer passes on no other exception, and the change would go ahead.
                    raise self._refusal from error
                self._is_unconfirmed = False

    def note_progress(self) -> FactStream:
        """Says that the call got this far, in case the process dies before its outcome."""
        record = self._fact()
        record.kind, record.end_time_unix_nano = KIND_READS, time.time_ns()
        record.call.programs[:] = self._programs
        return self.run.add(record)[0]

    def refuse(self, error: BaseException) -> None:
        """Ends a call that never ran."""
        self._refusal = self._as_refusal(error)
        if observation := self._take_observation():
            self._end(observation, None, type(error).__qualname__, wait=False, ran=False)

    def end(self, result: object = None, *, failure: str = "", wait: bool = True) -> None:
        """`failure` is an error's type, never its text. A second call does nothing."""
        if observation := self._take_observation():
            self._end(observation, result, identifier(failure), failed=bool(failure), wait=wait)

    def end_with_commit(self, commit: Commit, files: list[Access]) -> None:
        if self._take_observation():
            (self._action or RecordedAction(self.run, self._fact())).conclude_commit(
                commit, files, self.read_manifest
            )
            self._release()

    @harmless
    def _note_span(self, failure: str) -> None:
        if self._is_spanless and self.span_id:
            self._is_spanless = False
            self.run.note_spanless(self.span_id, self.name, self._began, "" if is_pause(failure) else failure)

    def _release(self, failure: str = "") -> None:
        """The last step of every way to end."""
        self._note_span(failure)
        self.run.release(self)

    def _items(self) -> Sequence[GivenArguments]:
        """The arguments that each name a write."""
        return (self.arguments,)

    @harmless
    def _expected_writes(self) -> list[Access]:
        if self._is_on_server:
            return expected_on_server(self._source, self.arguments.plan(self.profile), self.arguments)
        plans = (item.plan(self.profile) for item in self._items())
        return [write for plan in plans for write in expected_writes(plan, is_local=not self._is_external)]

    def _announce(self, expected: list[Access]) -> Intent:
        try:
            intent = self._action = Intent(self.run, self._fact(), self.subject, expected)
        except Exception as error:
            raise self._as_refusal(error) from error
        self.read_manifest = intent.read_manifest
        return intent

    def _fact(self) -> Record:
        """What every fact about this call starts from."""
        record = Record()
        if self._saved is not None:
            record.CopyFrom(self._saved)
            return record
        record.start_time_unix_nano = self._began
        record.trace_id, record.span_id = self.span_ids()
        record.call.CopyFrom(self.profile.as_call())
        record.call.id = self._call_id
        if self._agent:
            record.provenance.agent = self._agent
        given = self.arguments.given
        if given is not None and (content := content_bytes(given)) is not None:
            record.call.arguments.CopyFrom(unkeyed_digest("content", content))
        return record

    def _as_refusal(self, error: BaseException) -> IntentNotRecorded:
        if isinstance(error, IntentNotRecorded):
            return error
        return IntentNotRecorded(f"{self.name} did not run, because it could not be recorded.")

    def _take_observation(self) -> Observation | None:
        """Only the first of those who would end the call gets it."""
        with self._lock:
            observation, self.observation = self.observation, None
        return observation

    def _end(
        self,
        observation: Observation,
        result: object,
        failure: str,
        *,
        wait: bool,
        failed: bool = True,
        ran: bool = True,
    ) -> None:
        try:
            writes = observation.close(self._value(result))
            if ran:
                self._note_reuse(observation, None if failed or writes else result)
            # A search that paused has looked nothing up yet.
            if ran and not (is_pause(failure) and self.profile.action in ("search", "recall", "open")):
                writes += self._infer(observation, result, writes, failed=failed)
                self._remember(None if failed else result, observation)
            self._programs = observation.report.programs
            if self._action or writes:
                self._record_outcome(writes, failure, wait=wait)
            elif self._programs:
                self.note_progress()
        except Exception as fault:
            report_fault("finishing a tool call", fault)
            self.run.note_gap(Gap.REASON_LOST_FACTS, self.name)
        finally:
            self._ended(failure)
            self._release(failure)

    def _note_reuse(self, observation: Observation, result: object) -> None:
        has_read = observation.has_read or observation.has_retrieved
        value = None if self._is_external else self._value(result)
        if not observation.reuse.settle(
            self.name, self.arguments.given, value, self._began, has_read=has_read
        ):
            observation.went_unseen()

    def _ended(self, failure: str) -> None:
        """Called once its facts are made, while the run is still held. It must not raise."""

    def _infer(
        self, observation: Observation, result: object, observed: list[Access], *, failed: bool
    ) -> list[Access]:
        """Records what only the arguments and the result show, and returns such writes."""
        profile = self.profile
        if (
            profile.action == "read"
            and observation.has_read
            and not (self._is_external or profile.rule.reads)
            and not self.arguments.may_name_other_than(observation.opened.copy())
        ):
            return []
        value = None if failed else self._value(result)
        ended = (EndedServerCall if self._is_on_server else EndedCall)(
            profile,
            self.arguments,
            observation,
            value,
            failed=failed,
            is_external=self._is_external,
            source=self._source,
        )
        if retrieval := ended.retrieval():
            self._record_retrieval(*retrieval, failed=ended.failed)
            for hit in retrieval[0].reads:
                observation.add_source(Read.of(hit))
        for access in ended.reads(retrieval[0] if retrieval else None):
            observation.note(Read.of(access), self._began)
        for reason in ended.gaps(has_writes=bool(observed)):
            self.run.note_gap(reason, self.name)
        plans = [item.plan(profile) for item in self._items()] if self._action else []
        return [write for plan in plans for write in ended.writes(plan, observed, self._began)]

    @harmless
    def _remember(self, result: object, observation: Observation) -> None:
        """So that the result is traced to the call's reads when a model is sent it, in a later run too."""
        value = self._value(result) if observation.sources and result is not None else ""
        if not isinstance(value, str):
            value = (content_bytes(plain_or_none(value)) or b"").decode(errors="replace")
        remember_result(self.run, self._call_id, value, observation.sources)

    def _value(self, result: object) -> object:
        """The tool's own value, for a caller whose results come in an envelope."""
        return result

    def _record_retrieval(self, record: Record, erasable: Erasable, *, failed: bool) -> None:
        record.MergeFrom(self._fact())
        record.call.result = Call.RESULT_FAILED if failed else Call.RESULT_OK
        record.end_time_unix_nano = time.time_ns()
        record.taint.CopyFrom(taint_of(record.reads))
        self.run.add(record, erasable)

    def _record_outcome(self, writes: list[Access], failure: str, *, wait: bool) -> None:
        result = Call.RESULT_REFUSED if self._refusal else Call.RESULT_FAILED if failure else Call.RESULT_OK
        action = self._action or RecordedAction(self.run, self._fact())
        action.call.call.programs[:] = self._programs
        self.read_manifest = action.conclude(result, failure, writes, wait=wait)
