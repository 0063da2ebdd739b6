"""Zipkin's v2 JSON, which Jaeger took before it had OTLP. It has no place for log events."""

from collections.abc import Sequence

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from flight_recorder_processor.config.destinations import ZipkinDestination
from flight_recorder_processor.export.formats.jsonl_format import compact_json
from flight_recorder_processor.export.formats.outgoing import Outgoing
from flight_recorder_processor.export.forwarding.destinations.http import JSON, Http
from flight_recorder_processor.export.forwarding.interface import EncodedItem, PartialRefusal
from flight_recorder_processor.export.forwarding.otlp_messages import TRACES, OtlpEncoder
from flight_recorder_processor.records.json_form import Json, attributes_json, message_json, present
from flight_recorder_proto.record_pb2 import Otlp

_KINDS = {2: "SERVER", 3: "CLIENT", 4: "PRODUCER", 5: "CONSUMER"}


class Zipkin:
    def __init__(self, settings: ZipkinDestination) -> None:
        self._encoder = OtlpEncoder(settings)
        self._http = Http(settings)

    def encode(self, outgoing: Outgoing) -> list[EncodedItem]:
        spans = [item for item in self._encoder.items(outgoing) if item.lane == TRACES]
        return [EncodedItem(item.seq, compact_json(_zipkin_span(item)).encode()) for item in spans]

    def send(self, items: Sequence[EncodedItem]) -> list[PartialRefusal]:
        body = b"[" + b",".join(item.data for item in items) + b"]"
        self._http.check(self._http.request(self._http.url("/api/v2/spans"), body, JSON))
        return []

    def close(self) -> None:
        self._http.close()


def _zipkin_span(item: EncodedItem) -> Json:
    span = Span.FromString(item.data)
    envelope = message_json(Otlp.FromString(item.envelope))
    scope = envelope.get("scope", {})
    tags = envelope.get("resource", {}) | attributes_json(span.attributes)
    service = envelope.get("resource", {}).get("service.name", "unknown_service")
    tags |= {f"otel.scope.{key}": scope[key] for key in ("name", "version") if key in scope}
    if span.status.code == span.status.STATUS_CODE_ERROR:
        tags |= {"otel.status_code": "ERROR", "error": span.status.message or "true"}
    return present(
        traceId=span.trace_id.hex(),
        id=span.span_id.hex(),
        parentId=span.parent_span_id.hex() if any(span.parent_span_id) else None,
        name=span.name or "unnamed",
        kind=_KINDS.get(span.kind),
        timestamp=span.start_time_unix_nano // 1000,
        duration=max(1, (span.end_time_unix_nano - span.start_time_unix_nano) // 1000),
        localEndpoint={"serviceName": _text(service)},
        annotations=[
            {
                "timestamp": event.time_unix_nano // 1000,
                "value": compact_json({event.name: attributes_json(event.attributes)}),
            }
            for event in span.events
        ],
        tags={key: _text(value) for key, value in tags.items()},
    )


def _text(value: object) -> str:
    return value if isinstance(value, str) else compact_json(value)
