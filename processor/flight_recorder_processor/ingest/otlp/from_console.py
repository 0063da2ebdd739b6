"""What the console exporters of the Python SDK print, as OTLP: one object for each span or log record."""

from datetime import datetime, timedelta
from typing import Annotated, Any

import msgspec

from flight_recorder_processor.base.times import EPOCH
from flight_recorder_processor.ingest.otlp.to_json import (
    OtlpJson,
    any_value,
    key_values,
    request_of,
    span_request,
)

_Time = Annotated[datetime, msgspec.Meta(tz=True)]
_Attributes = dict[str, Any] | None


class _Context(msgspec.Struct):
    trace_id: str
    span_id: str


class _Status(msgspec.Struct):
    status_code: str = "UNSET"
    description: str | None = None


class _Event(msgspec.Struct):
    name: str
    timestamp: _Time
    attributes: _Attributes = None


class _Link(msgspec.Struct):
    context: _Context
    attributes: _Attributes = None


class _PrintedSpan(msgspec.Struct):
    context: _Context
    start_time: _Time
    name: str | None = None
    end_time: _Time | None = None
    parent_id: str | None = None
    kind: str = "SpanKind.INTERNAL"
    status: _Status = msgspec.field(default_factory=_Status)
    attributes: _Attributes = None
    events: list[_Event] | None = None
    links: list[_Link] | None = None
    resource: _Attributes = None


class _PrintedLog(msgspec.Struct):
    body: Any
    severity_number: int | str | None = None
    severity_text: str | None = None
    attributes: _Attributes = None
    dropped_attributes: int = 0
    timestamp: _Time | None = None
    observed_timestamp: _Time | None = None
    trace_id: str | None = None
    span_id: str | None = None
    trace_flags: int | None = None
    resource: dict[str, Any] | str | None = None
    instrumentation_scope: _Attributes = None
    event_name: str | None = None


def console_request(document: dict[str, Any]) -> OtlpJson | None:
    """None for an object that no console exporter printed."""
    if document.keys() >= {"context", "start_time"}:
        return request_of(document, _PrintedSpan, _span_request)
    if document.keys() >= {"body", "severity_number", "trace_id"}:
        return request_of(document, _PrintedLog, _log_request)
    return None


def _span_request(span: _PrintedSpan) -> OtlpJson:
    fields = {
        **_ids(span.context),
        "parentSpanId": _hex(span.parent_id),
        "name": span.name,
        "kind": span.kind.replace("SpanKind.", "SPAN_KIND_"),
        "startTimeUnixNano": _nanoseconds(span.start_time),
        "endTimeUnixNano": _nanoseconds(span.end_time),
        "attributes": key_values(span.attributes),
        "status": {"code": f"STATUS_CODE_{span.status.status_code}", "message": span.status.description},
        "events": [
            {
                "name": e.name,
                "timeUnixNano": _nanoseconds(e.timestamp),
                "attributes": key_values(e.attributes),
            }
            for e in span.events or ()
        ],
        "links": [
            _ids(link.context) | {"attributes": key_values(link.attributes)} for link in span.links or ()
        ],
    }
    return span_request(fields, _resource(span.resource), {})


def _log_request(log: _PrintedLog) -> OtlpJson:
    severity = log.severity_number
    if isinstance(severity, str):
        # Earlier versions print "<SeverityNumber.INFO: 9>", or "None".
        severity = "".join(filter(str.isdecimal, severity.rpartition(" ")[2])) or None
    fields = {
        **_ids(log),
        "timeUnixNano": _nanoseconds(log.timestamp),
        "observedTimeUnixNano": _nanoseconds(log.observed_timestamp),
        "severityNumber": severity,
        "severityText": log.severity_text,
        "body": None if log.body is None else any_value(log.body),
        "attributes": key_values(log.attributes),
        "droppedAttributesCount": log.dropped_attributes,
        "flags": log.trace_flags,
        "eventName": log.event_name,
    }
    scope = {key: (log.instrumentation_scope or {}).get(key) for key in ("name", "version")}
    return {
        "resourceLogs": [_resource(log.resource) | {"scopeLogs": [{"scope": scope, "logRecords": [fields]}]}]
    }


def _resource(printed: object) -> OtlpJson:
    """Earlier versions print the attributes alone, or for a log record a `repr` of them."""
    if not isinstance(printed, dict):
        return {}
    if not isinstance(printed.get("attributes"), dict):
        return {"resource": {"attributes": key_values(printed)}}
    return {
        "resource": {"attributes": key_values(printed["attributes"])},
        "schemaUrl": printed.get("schema_url"),
    }


def _ids(of: _Context | _PrintedLog) -> OtlpJson:
    return {"traceId": _hex(of.trace_id), "spanId": _hex(of.span_id)}


def _hex(printed: str | None) -> str | None:
    return printed and printed.removeprefix("0x")


def _nanoseconds(time: datetime | None) -> int | None:
    return None if time is None else (time - EPOCH) // timedelta(microseconds=1) * 1000
