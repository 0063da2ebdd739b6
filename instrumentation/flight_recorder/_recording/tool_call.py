"""One tool call: its span, its intent before it acts, what it read, and its outcome."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from types import FrameType
from typing import Any

from opentelemetry import trace

from flight_recorder._context import spans
from flight_recorder._context.activity import Activity
from flight_recorder._context.observing import is_observing
from flight_recorder._context.run_scope import error_type, scope_or_ambient
from flight_recorder._context.scope import Scope
from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.base.harmless import harmless, own_work, report_fault
from flight_recorder_client.base.loops import off_loop
from flight_recorder_client.base.text import as_text, content_bytes, identifier
from flight_recorder_client.calls import open_connections
from flight_recorder_client.calls.arguments import Arguments
from flight_recorder_client.calls.inference import EndedCall, expected_write
from flight_recorder_client.calls.observation import Observation
from flight_recorder_client.calls.profile import Effect, annotated_effect, tool_profile
from flight_recorder_client.resources.accesses import Read
from flight_recorder_client.runs.fact_stream import FactStream
from flight_recorder_client.runs.intents import Action, Intent
from flight_recorder_client.runs.run import Attributes, Run, taint_of
from flight_recorder_proto.privacy.digests import unkeyed_digest
from flight_recorder_proto.record_pb2 import KIND_READS, Access, Call, Erasable, Gap, Record
from flight_recorder_proto.vocabulary import attributes
from flight_recorder_proto.vocabulary.manifest_ids import format_manifest_id

MAX_REMEMBERED_ITEMS = 10_000
INTENT_LAYER = "fr.intent"


class ToolCall(Activity):
    """Wraps one call of a tool. See `Activity` for the ways to use it.

    A consequential call raises IntentNotRecorded as it begins unless its intent was recorded. An open
    span of the same call is reused. A call that is already wrapped further out is not recorded twice.
    """

    observation: Observation | None = None
    """Set while the call is in progress."""
    subject: Access | None = None
    anchor: FrameType | None = None
    """The frame of a `with` block that stays on the stack. What called it is no part of the call."""
    stream_id = ""
    has_straggler = False
    """A thread or a task that it started went on to open a file after it had ended."""
    run: Run
    _outer: "ToolCall | None" = None
    _intent: Intent | None = None
    _refusal: IntentNotRecorded | None = None
    _is_unconfirmed = False
    _failure = ""
    _span_id = b""
    _owns_span = False
    _span: trace.Span = trace.INVALID_SPAN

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
        failed: Callable[[Any], object] | None = None,
        unwrap: Callable[[Any], object] | None = None,
        span: trace.Span | None = None,
        layer: str = "",
    ) -> None:
        """
        arguments: a mapping, JSON text, one bare value, or a function that gives one of those.
        call_id: the framework's own id, never an invented one.
        effect, annotations: what the tool declares, directly or as MCP annotations.
        external: it runs outside this process, as an MCP client's tools do. Its result is then an
            external read, and its paths are not taken for this machine's.
        source: the server or data source behind it, such as "mcp://wiki".
        failed: given the result, says whether it reports a failure. A string is taken as the error's type.
        unwrap: given the result, returns the tool's own value from inside the framework's envelope.
        span: the framework's open span for this call, if it cannot be recognised as the current one.
        layer: who wraps. Two layers around a tool of one name are one call, whatever their arguments.
        """
        declared = effect or (None if annotations is None else harmless(annotated_effect)(annotations))
        self.profile = tool_profile(as_text(name) or "unnamed", declared)
        self.name = self.profile.name
        self.arguments = Arguments(arguments, self.profile.rule.target)
        self._call_id = identifier(call_id) if call_id else ""
        self._is_external, self._source = external, as_text(source)
        self._failed, self._unwrap, self._given_span, self._layer = failed, unwrap, span, layer
        self._lock = threading.RLock()

    @property
    def has_intent(self) -> bool:
        return self._intent is not None and not self._is_unconfirmed and self._refusal is None

    @property
    def is_accounted_for(self) -> bool:
        """What it gets over a connection is recorded anyway: as its declared reads, or as its answer."""
        return self._is_external or self.profile.rule.reads is not None

    def mark_failed(self, error_type: str = "tool_error") -> None:
        """For a failure that is returned rather than raised. `error_type` must not be the error's text."""
        self._failure = identifier(error_type) or "tool_error"

    def begin(self) -> None:
        try:
            if intent := self._start():
                intent.confirm()
        except BaseException as error:
            self._refuse(error)
            raise

    async def begin_async(self) -> None:
        try:
            if (intent := self._start()) and intent.needs_waiting:
                await off_loop(intent.confirm)
        except BaseException as error:
            self._refuse(error)
            raise

    def finish(self, error: BaseException | None = None) -> None:
        """Raises IntentNotRecorded if the tool swallowed a refusal."""
        if observation := self._take_observation(error):
            self._finish(observation, error, wait=not own_work.depth)
            self._raise_swallowed(error)

    async def finish_async(self, error: BaseException | None = None) -> None:
        if observation := self._take_observation(error):
            if error is not None and not isinstance(error, Exception):  # cancelled or closed: no awaiting
                self._finish(observation, error, wait=False)
            elif self._intent or observation.has_changes:
                await off_loop(lambda: self._finish(observation, error, wait=True))
            else:
                self._finish(observation, error, wait=False)
            self._raise_swallowed(error)

    def yielded(self, item: object) -> None:
        if self.profile.action in ("search", "recall"):
            self.result = self.result or []
            self.result += [item][: MAX_REMEMBERED_ITEMS - len(self.result)]

    @property
    def lacks_intent(self) -> bool:
        """It was only guessed read-only, and may change nothing before `require_intent`."""
        return self.profile.is_guessed and not self.has_intent

    def require_intent(self, write: Access | None, subject: Access | None = None) -> None:
        """Raises IntentNotRecorded. The tool's other threads wait here for the same receipt."""
        with self._lock:
            if self._refusal:
                raise IntentNotRecorded(*self._refusal.args)
            if self._intent is None:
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
        return self.run.add(record)[0]

    def _start(self) -> Intent | None:
        try:
            self._open()
        except Exception as error:
            report_fault("starting a tool call", error)
            if self.profile.effect != "read":
                raise self._as_refusal(error) from error
        if self._outer or self.profile.effect == "read":
            return None
        expect = partial(harmless(expected_write), self.profile, is_local=not self._is_external)
        return self._announce([write for write in map(expect, self._items()) if write])

    def _items(self) -> Sequence[Arguments]:
        """The arguments that each name a write."""
        return (self.arguments,)

    def _open(self) -> None:
        scope = scope_or_ambient()
        run = self.run = scope.run
        outer = scope.call
        if (
            isinstance(outer, ToolCall)
            and outer.observation
            and outer.run is run
            and self._is_same_call(outer)
        ):
            self._outer = outer
            outer._is_external |= self._is_external
            outer._source = outer._source or self._source
            return
        self._began = time.time_ns()
        self.stream_id = run.hold(self)
        self.observation = Observation(self)
        self._scope = Scope(run, self, scope.agent, scope.borrowed)
        self._stamp = run.span_attributes()
        self._open_span(scope.agent)
        if not is_observing():
            run.note_gap(Gap.REASON_UNOBSERVED, self.name)
        elif open_connections.sockets.has_any(self.name):
            self.observation.went_unseen()

    def _is_same_call(self, outer: "ToolCall") -> bool:
        if outer.name != self.name or (self.profile.effect != "read" and not outer.has_intent):
            return False
        if INTENT_LAYER in (self._layer, outer._layer):  # each has a subject and a receipt of its own
            return False
        if self._call_id and outer._call_id:
            return self._call_id == outer._call_id
        if self._layer != outer._layer or self._is_external > outer._is_external:
            return True
        return not self._layer and content_bytes(self.arguments.named) == content_bytes(outer.arguments.named)

    def _open_span(self, agent: str) -> None:
        values: Attributes = {
            **self._stamp,
            attributes.FACTS: self.stream_id,
            attributes.EFFECT: self.profile.effect,
            attributes.READ_MANIFEST: format_manifest_id(self.run.id, self._began),
        }
        current = self._given_span or trace.get_current_span()
        if self._given_span or spans.is_span_of_tool(current, self.name):
            self._span = current
            current.set_attributes(values)
            return
        values[spans.OPERATION], values[spans.TOOL_NAME] = "execute_tool", self.name
        if self._call_id:
            values[spans.TOOL_CALL_ID] = self._call_id
        if agent:
            values[spans.AGENT_NAME] = agent
        self._span, self._owns_span = spans.start_span(f"execute_tool {self.name}", values), True
        if self._span is not trace.INVALID_SPAN:
            self._context = trace.set_span_in_context(self._span)

    def _announce(self, expected: list[Access]) -> Intent:
        try:
            self._intent = Intent(self.run, self._fact(), self.subject, expected)
        except Exception as error:
            raise self._as_refusal(error) from error
        return self._intent

    def _fact(self) -> Record:
        """What every fact about this call starts from."""
        record = Record(call=self.profile.as_call(), start_time_unix_nano=self._began)
        record.call.id = self._call_id
        record.trace_id, span_id = spans.span_ids(self._span)
        # With no tracer there is no span, but the facts of one call still need a common id.
        record.span_id = self._span_id = span_id or self._span_id or os.urandom(8)
        if self._scope and self._scope.agent:
            record.provenance.agent = self._scope.agent
        given = self.arguments.given
        if given is not None and (content := content_bytes(given)) is not None:
            record.call.arguments.CopyFrom(unkeyed_digest("content", content))
        return record

    def _as_refusal(self, error: BaseException) -> IntentNotRecorded:
        if isinstance(error, IntentNotRecorded):
            return error
        return IntentNotRecorded(f"{self.name} did not run, because it could not be recorded.")

    def _refuse(self, error: BaseException) -> None:
        self._refusal = self._as_refusal(error)
        if observation := self._take_observation(error):
            self._finish(observation, error, wait=False, ran=False)

    def _raise_swallowed(self, error: BaseException | None) -> None:
        if self._refusal and error is None:
            raise self._refusal

    def _take_observation(self, error: BaseException | None) -> Observation | None:
        if self._outer and (failure := self._failure_type(error)) and error is None:
            self._outer.mark_failed(failure)
        elif self._outer and error is None and self._outer.observation:
            # The innermost layer has the tool's own value, with no envelope around it.
            value = self._value()
            self._outer._unwrap = lambda _: value
        with self._lock:
            observation, self.observation = self.observation, None
        return observation

    def _failure_type(self, error: BaseException | None) -> str:
        failure = error_type(error or self._refusal) or self._failure
        if (
            not failure
            and self._failed
            and error is None
            and (verdict := harmless(self._failed)(self.result))
        ):
            return identifier(verdict) if isinstance(verdict, str) else "tool_error"
        return failure

    def _value(self) -> object:
        return (
            harmless(self._unwrap)(self.result) if self._unwrap and self.result is not None else self.result
        )

    def _finish(
        self, observation: Observation, error: BaseException | None, *, wait: bool, ran: bool = True
    ) -> None:
        failure, run = self._failure_type(error), self.run
        try:
            writes = observation.close()
            if ran:
                writes += self._infer(
                    observation, failed=bool(failure) or error is not None, has_writes=bool(writes)
                )
            if self._intent or writes:
                self._record_outcome(writes, failure, wait=wait)
            if run.span_attributes() is not self._stamp:
                self._span.set_attributes(run.span_attributes())
        except Exception as fault:
            report_fault("finishing a tool call", fault)
            run.note_gap(Gap.REASON_LOST_FACTS, self.name)
        finally:
            if self._owns_span:
                spans.end_span(self._span, failure)
            self.anchor = self._scope = None
            run.release(self)

    def _infer(self, observation: Observation, *, failed: bool, has_writes: bool) -> list[Access]:
        """Records what only the arguments and the result show, and returns such writes."""
        profile = self.profile
        if (
            profile.action == "read"
            and observation.has_read
            and not (self._is_external or profile.rule.reads)
        ):
            return []
        value = None if failed else self._value()
        ended = EndedCall(
            profile, self.arguments, observation, value, failed, self._is_external, self._source
        )
        if retrieval := ended.retrieval():
            self._record_retrieval(*retrieval, failed=failed)
        for access in ended.reads(has_retrieval=bool(retrieval)):
            self.run.note_read(Read.of(access), self._began)
        if ended.ran_unseen():
            self.run.note_gap(Gap.REASON_UNOBSERVED, self.name)
        items = self._items() if self._intent and not has_writes else ()
        return [write for item in items for write in ended._replace(arguments=item).writes()]

    def _record_retrieval(self, record: Record, erasable: Erasable, *, failed: bool) -> None:
        record.MergeFrom(self._fact())
        record.call.result = Call.RESULT_FAILED if failed else Call.RESULT_OK
        record.end_time_unix_nano = time.time_ns()
        record.taint.CopyFrom(taint_of(record.reads))
        self.run.add(record, erasable)

    def _record_outcome(self, writes: list[Access], failure: str, *, wait: bool) -> None:
        result = Call.RESULT_REFUSED if self._refusal else Call.RESULT_FAILED if failure else Call.RESULT_OK
        intent = self._intent or Action(self.run, self._fact())
        manifest = intent.conclude(result, failure, writes, wait=wait)
        self._span.set_attribute(attributes.READ_MANIFEST, manifest)
