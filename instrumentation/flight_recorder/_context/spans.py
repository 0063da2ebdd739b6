"""Our own spans, and the processor that stamps everyone's spans with the run."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry import baggage, trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

from flight_recorder._context.scope import scope_at_work
from flight_recorder._patches import Patches
from flight_recorder_client.base.harmless import harmless, report_fault
from flight_recorder_client.base.text import identifier, person
from flight_recorder_client.runs.run import Attributes, Run
from flight_recorder_proto.vocabulary import attributes, semconv
from flight_recorder_proto.vocabulary.pauses import is_pause

_USER_KEYS = ("user.id", "enduser.id")
_TOOL_MARKS = (
    (semconv.OPERATION, semconv.EXECUTE_TOOL),
    ("openinference.span.kind", "TOOL"),
    ("traceloop.span.kind", "tool"),
    (semconv.MCP_METHOD, "tools/call"),
)

_TRACER_NAME = "flight_recorder"
_tracer = trace.get_tracer(_TRACER_NAME)
# Of spans outside any run: a request's user is often on an ancestor of the current span.
_parents: "weakref.WeakKeyDictionary[trace.Span, trace.Span]" = weakref.WeakKeyDictionary()


def start_span(
    name: str, values: Attributes, parent: Context | None = None, began: int | None = None
) -> trace.Span:
    try:
        return _tracer.start_span(name, parent, attributes=values, start_time=began, record_exception=False)
    except Exception as error:
        report_fault("starting a span", error)
        return trace.INVALID_SPAN


@harmless
def under_run(run: Run, name: str) -> Context | None:
    """A parent for a span that would otherwise start a trace of its own, away from its run's."""
    sampler = getattr(trace.get_tracer_provider(), "sampler", None)
    if sampler is None or not run.trace_id:
        return None
    trace_id = int.from_bytes(run.trace_id)
    is_sampled = sampler.should_sample(None, trace_id, name).decision.is_sampled()
    parent = trace.SpanContext(
        trace_id, int.from_bytes(run.parent_span_id), False, trace.TraceFlags(is_sampled)
    )
    return trace.set_span_in_context(trace.NonRecordingSpan(parent))


@harmless
def end_span(span: trace.Span, error_type: str) -> None:
    if error_type and not is_pause(error_type):
        # No description and no event: an error's text is content.
        span.set_attribute(semconv.ERROR_TYPE, error_type)
        span.set_status(trace.StatusCode.ERROR)
    span.end()


def span_ids(span: trace.Span) -> tuple[bytes, bytes]:
    """The trace id and the span id, or empty bytes where there is no tracer."""
    context = span.get_span_context()
    if not context.is_valid:
        return b"", b""
    return context.trace_id.to_bytes(16), context.span_id.to_bytes(8)


def traceparent() -> str:
    context = trace.get_current_span().get_span_context()
    if not context.is_valid:
        return ""
    return f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"


def is_span_of_tool(span: trace.Span, tool: str) -> bool:
    """True for someone's open span of a call to this tool, which no call of ours has claimed."""
    name = getattr(span, "name", "")
    if tool not in name or not span.is_recording():
        return False
    values = _attributes_of(span)
    if attributes.FACTS in values or values.get(semconv.TOOL_NAME, tool) != tool:
        return False
    return name.startswith((semconv.EXECUTE_TOOL, "tools/call")) or any(
        values.get(k) == v for k, v in _TOOL_MARKS
    )


@harmless
def request_user() -> str:
    """The `user.id` or `enduser.id` of the current span, its ancestors in this process, or the baggage."""
    span: trace.Span | None = trace.get_current_span()
    while span is not None and span.is_recording():
        values = _attributes_of(span)
        if user := next((values[key] for key in _USER_KEYS if values.get(key)), None):
            return person(user)
        span = _parents.get(span) if isinstance(span, Span) else None
    return person(next(filter(None, map(baggage.get_baggage, _USER_KEYS)), ""))


def service_name() -> str:
    resource = getattr(trace.get_tracer_provider(), "resource", None)
    name = identifier(resource.attributes.get("service.name")) if resource else ""
    return "" if name.startswith("unknown_service") else name


def _attributes_of(span: trace.Span) -> Mapping[str, Any]:
    return getattr(span, "attributes", None) or {}


class _Stamper(SpanProcessor):
    is_on = False

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        # Our own spans start with their stamp.
        if self.is_on and getattr(span.instrumentation_scope, "name", "") != _TRACER_NAME:
            self._stamp(span, parent_context)

    def on_end(self, span: ReadableSpan) -> None:
        pass

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        # The base class answers None, which a provider takes for a failure and flushes no further.
        return True

    @harmless
    def _stamp(self, span: Span, parent_context: Context | None) -> None:
        scope = scope_at_work()
        if scope is None:
            if isinstance(parent := trace.get_current_span(parent_context), Span):
                _parents[span] = parent
            return
        if attributes.RUN not in _attributes_of(span):
            span.set_attributes(scope.run.span_attributes())
        if scope.call and scope.call.observation and is_span_of_tool(span, scope.call.name):
            span.set_attribute(attributes.FACTS, scope.call.stream_id)


_stamper = _Stamper()
_stamped: "weakref.WeakSet[TracerProvider]" = weakref.WeakSet()


def install(patches: Patches) -> None:
    """Stamps the spans of the current SDK provider and of any made later. No provider is ever replaced."""

    def after_init(wrapped: Callable[..., None], provider: Any, args: Any, kwargs: Any) -> None:
        wrapped(*args, **kwargs)
        _add_stamper(provider)

    _add_stamper(trace.get_tracer_provider())
    patches.wrap(TracerProvider, "__init__", after_init)
    # A provider has no way to drop a processor.
    _stamper.is_on = True
    patches.on_undo(lambda: setattr(_stamper, "is_on", False))


@harmless
def _add_stamper(provider: object) -> None:
    if isinstance(provider, TracerProvider) and provider not in _stamped:
        _stamped.add(provider)
        provider.add_span_processor(_stamper)
