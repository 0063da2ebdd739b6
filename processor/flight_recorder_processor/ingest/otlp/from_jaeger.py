"""Jaeger's own JSON, which its UI downloads, as the OTLP that it was made from."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import msgspec

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.ingest.otlp.to_json import OtlpJson, any_value, request_of, span_request
from flight_recorder_processor.ingest.otlp.wire import InvalidItem

_KINDS = {"internal": 1, "server": 2, "client": 3, "producer": 4, "consumer": 5}
_OK, _ERROR = 1, 2
# Their values may be strings: a large integer is one, and bytes are base64.
_TYPED = {"int64": "intValue", "float64": "doubleValue", "binary": "bytesValue"}

# Grafana writes fractions. The bound is OTLP's, and keeps out NaN.
_Microseconds = Annotated[float, msgspec.Meta(ge=0, lt=2**64 / 1000)]


class _Tag(msgspec.Struct):
    key: str
    value: Any = None
    type: str | None = None


class _Process(msgspec.Struct, rename="camel"):
    service_name: str
    tags: list[_Tag] | None = None


class _Reference(msgspec.Struct):
    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")
    type: str = msgspec.field(name="refType", default="CHILD_OF")


class _JaegerLog(msgspec.Struct):
    timestamp: _Microseconds
    fields: list[_Tag] | None = None


class _JaegerSpan(msgspec.Struct):
    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")
    start: _Microseconds = msgspec.field(name="startTime")
    duration: _Microseconds = 0
    name: str | None = msgspec.field(name="operationName", default=None)
    parent_id: str | None = msgspec.field(name="parentSpanID", default=None)
    process_id: str | None = msgspec.field(name="processID", default=None)
    process: _Process | None = None
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_JaegerLog] | None = None


class _Trace(msgspec.Struct):
    spans: list[Any]
    processes: dict[str, _Process] | None = None


def is_jaeger_trace(document: object) -> bool:
    return isinstance(document, dict) and "traceID" in document and "spans" in document


def jaeger_requests(document: object) -> Iterator[OtlpJson]:
    """Of one trace. Raises BadInput."""
    try:
        trace = msgspec.convert(document, _Trace)
    except msgspec.ValidationError as error:
        raise BadInput(f"This is not a trace of Jaeger's: {error}.") from None
    for span in trace.spans:
        yield request_of(span, _JaegerSpan, partial(_request, trace.processes or {}))


def _request(processes: dict[str, _Process], span: _JaegerSpan) -> OtlpJson:
    process = span.process or processes.get(span.process_id or "")
    if process is None:
        return span_request(InvalidItem("its `processID` is not among its trace's `processes`"), {}, {})
    of_process = _by_key([_Tag("service.name", process.service_name), *(process.tags or ())])
    tags = _by_key(span.tags)
    # Jaeger keeps as tags what OTLP has fields for.
    scope = {key: _take(tags, f"otel.scope.{key}", f"otel.library.{key}") for key in ("name", "version")}
    parent, links = _parent_and_links(span)
    _take(tags, "internal.span.format")
    start = _nanoseconds(span.start)
    fields = {
        **_ids(span),
        "parentSpanId": parent.zfill(16) if parent else None,
        "name": span.name,
        "kind": _KINDS.get(str(_take(tags, "span.kind"))),
        "traceState": _take(tags, "w3c.tracestate"),
        "status": _status(tags),
        "startTimeUnixNano": start,
        "endTimeUnixNano": start + _nanoseconds(span.duration),
        "events": [_event(log) for log in span.logs or ()],
        "links": [_ids(link) for link in links],
    }
    resource = {"resource": {"attributes": _attributes(of_process)}}
    return span_request(fields | {"attributes": _attributes(tags)}, resource, scope)


def _ids(of: _JaegerSpan | _Reference) -> OtlpJson:
    """Jaeger leaves out leading zeros."""
    return {"traceId": of.trace_id.zfill(32), "spanId": of.span_id.zfill(16)}


def _parent_and_links(span: _JaegerSpan) -> tuple[str | None, list[_Reference]]:
    references = span.references or []
    own = [other for other in references if other.trace_id.zfill(32) == span.trace_id.zfill(32)]
    # As in Jaeger, a span that only follows from another hangs under it.
    parent = min(own, key=lambda reference: reference.type != "CHILD_OF", default=None)
    return parent.span_id if parent else span.parent_id, [
        other for other in references if other is not parent
    ]


def _status(tags: dict[str, _Tag]) -> OtlpJson:
    code = {"OK": _OK, "ERROR": _ERROR}.get(str(_take(tags, "otel.status_code")))
    if "error" in tags and str(tags["error"].value).lower() == "true":
        code = _ERROR
        del tags["error"]
    return {"code": code, "message": _take(tags, "otel.status_description")}


def _event(log: _JaegerLog) -> OtlpJson:
    fields = _by_key(log.fields)
    name = _take(fields, "event")
    return {
        "timeUnixNano": _nanoseconds(log.timestamp),
        "name": None if name is None else str(name),
        "attributes": _attributes(fields),
    }


def _nanoseconds(microseconds: float) -> int:
    return round(microseconds) * 1000


def _by_key(tags: list[_Tag] | None) -> dict[str, _Tag]:
    return {tag.key: tag for tag in tags or ()}


def _take(tags: dict[str, _Tag], *keys: str) -> Any:
    values = [tags.pop(key).value for key in keys if key in tags]
    return values[0] if values else None


def _attributes(tags: dict[str, _Tag]) -> list[OtlpJson]:
    return [
        {"key": key, "value": {_TYPED[tag.type]: tag.value} if tag.type in _TYPED else any_value(tag.value)}
        for key, tag in tags.items()
    ]
