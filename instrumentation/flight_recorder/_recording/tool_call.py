"""A tool call in this process: its span, its place among nested calls, and every way of running it."""

from collections.abc import Callable
from typing import Any

from opentelemetry import trace

from flight_recorder._context import spans
from flight_recorder._context.activity import Activity
from flight_recorder._context.observing import is_observing
from flight_recorder._context.run_scope import acting_unasked, error_type, scope_or_ambient
from flight_recorder._context.scope import Scope
from flight_recorder._recording import waiting_calls
from flight_recorder_client.base.harmless import harmless, own_work, report_fault
from flight_recorder_client.base.loops import off_loop
from flight_recorder_client.base.text import content_bytes, identifier
from flight_recorder_client.calls import open_connections
from flight_recorder_client.calls.call import RecordedCall
from flight_recorder_client.calls.observation import Observation
from flight_recorder_client.calls.profile import Effect
from flight_recorder_client.runs.intents import Intent
from flight_recorder_client.runs.run import Attributes
from flight_recorder_proto.record_pb2 import Gap
from flight_recorder_proto.vocabulary import attributes, semconv
from flight_recorder_proto.vocabulary.manifest_ids import format_manifest_id

MAX_REMEMBERED_ITEMS = 10_000
INTENT_LAYER = "fr.intent"
REQUEST_LAYER = "a model's reply"


class ToolCall(Activity, RecordedCall):
    """Wraps one call of a tool. See `Activity` for the ways to use it.

    A consequential call raises IntentNotRecorded as it begins unless its intent was recorded. An open
    span of the same call is reused. A call that is already wrapped further out is not recorded twice.
    """

    _outer: "ToolCall | None" = None
    _failure = ""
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
        """Takes what `RecordedCall` does, and:

        failed: given the result, says whether it reports a failure. A string is taken as the error's type.
        unwrap: given the result, returns the tool's own value from inside the framework's envelope.
        span: the framework's open span for this call, if it cannot be recognised as the current one.
        layer: who wraps. Two layers around a tool of one name are one call, whatever their arguments.
        """
        RecordedCall.__init__(
            self,
            name,
            arguments,
            call_id=call_id,
            effect=effect,
            annotations=annotations,
            external=external,
            source=source,
        )
        self._failed, self._unwrap, self._given_span, self._layer = failed, unwrap, span, layer

    def mark_failed(self, error_type: str = "tool_error") -> None:
        """For a failure that is returned rather than raised. `error_type` must not be the error's text."""
        self._failure = identifier(error_type) or "tool_error"

    def begin(self) -> None:
        try:
            if intent := self._start():
                intent.confirm()
        except BaseException as error:
            self.refuse(error)
            raise

    async def begin_async(self) -> None:
        try:
            if (intent := self._start()) and intent.needs_waiting:
                await off_loop(intent.confirm)
        except BaseException as error:
            self.refuse(error)
            raise

    def finish(self, error: BaseException | None = None) -> None:
        """Raises IntentNotRecorded if the tool swallowed a refusal."""
        if observation := self._claim_ending(error):
            self._finish(observation, error, wait=not own_work.depth)
            self._raise_swallowed(error)

    async def finish_async(self, error: BaseException | None = None) -> None:
        if observation := self._claim_ending(error):
            if error is not None and not isinstance(error, Exception):  # cancelled or closed: no awaiting
                self._finish(observation, error, wait=False)
            elif self._action or observation.has_changes:
                await off_loop(lambda: self._finish(observation, error, wait=True))
            else:
                self._finish(observation, error, wait=False)
            self._raise_swallowed(error)

    def yielded(self, item: object) -> None:
        if self.profile.action in ("search", "recall"):
            self.result = self.result or []
            self.result += [item][: MAX_REMEMBERED_ITEMS - len(self.result)]

    def _start(self) -> Intent | None:
        try:
            is_own = self._layer in (INTENT_LAYER, REQUEST_LAYER)
            if not is_own and (requested := waiting_calls.claim(self.name, self._call_id, self.arguments)):
                unconfirmed = requested.hand_over(self)
                if self._action:
                    return unconfirmed
            else:
                self._open()
        except Exception as error:
            report_fault("starting a tool call", error)
            if self.profile.effect != "read":
                raise self._as_refusal(error) from error
        return None if self._outer else self.announce()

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
        if not outer and self.profile.effect != "read" and self._layer != REQUEST_LAYER:
            acting_unasked(run)
        self.open(run, scope.agent)
        self._scope = Scope(run, self, scope.agent, scope.borrowed)
        self._stamp = run.span_attributes()
        self._open_span(scope.agent)
        self.trace_id, span_id = spans.span_ids(self._span)
        self.span_id = span_id or None
        if not is_observing():
            run.note_gap(Gap.REASON_UNOBSERVED, self.name)
        elif self.observation and open_connections.sockets.has_any(self.name):
            self.observation.went_unseen()

    def _is_same_call(self, outer: "ToolCall") -> bool:
        if outer.name != self.name or (self.profile.effect != "read" and not outer.has_intent):
            return False
        # Each has a subject and a receipt of its own.
        if {INTENT_LAYER, REQUEST_LAYER} & {self._layer, outer._layer}:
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
        values[semconv.OPERATION], values[semconv.TOOL_NAME] = semconv.EXECUTE_TOOL, self.name
        if self._call_id:
            values[semconv.TOOL_CALL_ID] = self._call_id
        if agent:
            values[semconv.AGENT_NAME] = agent
        name = f"execute_tool {self.name}"
        parent = None if current.get_span_context().is_valid else spans.under_run(self.run, name)
        self._span, self._owns_span = spans.start_span(name, values, parent, self._began), True
        if self._span is not trace.INVALID_SPAN:
            self._context = trace.set_span_in_context(self._span)

    def _raise_swallowed(self, error: BaseException | None) -> None:
        if self._refusal and error is None:
            raise self._refusal

    def _claim_ending(self, error: BaseException | None) -> Observation | None:
        if self._outer and (failure := self._failure_type(error)) and error is None:
            self._outer.mark_failed(failure)
        elif self._outer and error is None and self._outer.observation:
            # The innermost layer has the tool's own value, with no envelope around it.
            value = self._value(self.result)
            self._outer._unwrap = lambda _: value
        return self._take_observation()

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

    def _value(self, result: object) -> object:
        return harmless(self._unwrap)(result) if self._unwrap and result is not None else result

    def _finish(self, observation: Observation, error: BaseException | None, *, wait: bool) -> None:
        failure = self._failure_type(error)
        self._end(observation, self.result, failure, failed=bool(failure) or error is not None, wait=wait)

    @harmless
    def _ended(self, failure: str) -> None:
        self.anchor = self._scope = None
        try:
            if self.read_manifest:
                self._span.set_attribute(attributes.READ_MANIFEST, self.read_manifest)
            if self.run.span_attributes() is not self._stamp:
                self._span.set_attributes(self.run.span_attributes())
        finally:
            if self._owns_span:
                spans.end_span(self._span, failure)
