"""Records as OTLP messages. A span or a log event goes as it came; the rest become spans of their run."""

from collections.abc import Iterator
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from flight_recorder_processor.config.destinations import NetworkDestination
from flight_recorder_processor.export.formats.jsonl_format import compact_json
from flight_recorder_processor.export.formats.ocsf import PRODUCT_VERSION, event_id, operation_of, outcome_of
from flight_recorder_processor.export.formats.outgoing import Outgoing
from flight_recorder_processor.export.formats.size_limit import fit
from flight_recorder_processor.export.forwarding.interface import EncodedItem
from flight_recorder_processor.records.json_form import Json, format_hash
from flight_recorder_proto.record_pb2 import (
    KIND_FINDING,
    KIND_LOG,
    KIND_LOG_START,
    KIND_MANIFEST,
    KIND_SPAN,
    Otlp,
)
from flight_recorder_proto.vocabulary import attributes

TRACES, LOGS = "traces", "logs"

_IN_THE_SPAN_ITSELF = {
    "trace_id",
    "span_id",
    "parent_span_id",
    "start_time",
    "end_time",
    "service",
    "fact_id",
}
_SCOPE = InstrumentationScope(name="flight_recorder", version=PRODUCT_VERSION).SerializeToString()


def otlp_items(outgoing: Outgoing, settings: NetworkDestination) -> list[EncodedItem]:
    """Each item's data is a Span or a LogRecord, and its envelope an `Otlp` with the resource and scope."""
    stored = outgoing.stored
    kind = stored.record.kind
    if kind in (KIND_SPAN, KIND_LOG):
        return _original(outgoing)
    # The recorder's housekeeping belongs to no trace, so it goes only where `kinds` names it.
    if kind >= KIND_LOG_START and kind not in (KIND_MANIFEST, KIND_FINDING) and settings.kinds is None:
        return []
    document = outgoing.document()
    envelope = _own_envelope(document.get("service") or document.get("principal") or "flight-recorder")
    parts = fit(document, partial(_fact_span, outgoing), settings.max_record_bytes)
    return [EncodedItem(stored.seq, part, TRACES, envelope) for part in parts]


def _original(outgoing: Outgoing) -> list[EncodedItem]:
    stored = outgoing.stored
    otlp = stored.record.otlp
    is_span = stored.record.kind == KIND_SPAN
    message = Span.FromString(otlp.span) if is_span else LogRecord.FromString(otlp.log)
    add = message.attributes.add
    add(key=attributes.SEQ).value.int_value = stored.seq
    add(key=attributes.HASH).value.string_value = format_hash(stored.hash)
    add(key=attributes.PREV_HASH).value.string_value = format_hash(stored.record.prev_hash)
    add(key=attributes.LOG).value.string_value = stored.log.origin
    if outgoing.erasable:
        message.attributes.extend(_flatten(f"{attributes.PREFIX}erasable.", outgoing.erasable))
    envelope = _envelope(otlp.resource, otlp.scope, otlp.resource_schema_url, otlp.scope_schema_url)
    return [EncodedItem(stored.seq, message.SerializeToString(), TRACES if is_span else LOGS, envelope)]


def _fact_span(outgoing: Outgoing, document: Json) -> bytes:
    record = outgoing.stored.record
    kind = document["kind"]
    start = record.start_time_unix_nano or record.time_unix_nano
    fields = {key: value for key, value in document.items() if key not in _IN_THE_SPAN_ITSELF}
    if kind == "intent" and "writes" in fields:
        fields["expected_writes"] = fields.pop("writes")
    if "entries" in fields:
        fields["reads"] = fields.pop("entries")
    # A run without a trace gets one of its own, the same for all its records.
    made_up_trace = sha256(f"{record.owner}\0{record.run or document['hash']}".encode()).digest()[:16]
    trace_id = _valid_id(bytes.fromhex(document.get("trace_id", "")), 16)
    return Span(
        trace_id=trace_id or made_up_trace,
        span_id=sha256(event_id(document).encode()).digest()[:8],
        parent_span_id=_valid_id(bytes.fromhex(document.get("span_id", "")), 8) if trace_id else b"",
        name="read_manifest" if kind == "manifest" else f"{kind} {operation_of(document)}".strip(),
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=start,
        end_time_unix_nano=max(start, record.end_time_unix_nano),
        attributes=_flatten(attributes.PREFIX, fields),
        status=Status(code=Status.STATUS_CODE_ERROR) if outcome_of(document) == "failure" else None,
    ).SerializeToString()


def _valid_id(value: bytes, length: int) -> bytes:
    # A collector refuses a whole request for one bad id.
    return value if len(value) == length and any(value) else b""


def _flatten(prefix: str, fields: Json) -> Iterator[KeyValue]:
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten(f"{prefix}{key}.", value)
        else:
            yield KeyValue(key=prefix + key, value=_any_value(value))


def _any_value(value: Any) -> AnyValue:
    match value:
        case bool():
            return AnyValue(bool_value=value)
        case int():
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
        case str():
            return AnyValue(string_value=value)
    return AnyValue(string_value=compact_json(value))


@lru_cache(maxsize=256)
def _envelope(resource: bytes, scope: bytes, resource_schema_url: str, scope_schema_url: str) -> bytes:
    return Otlp(
        resource=resource,
        scope=scope,
        resource_schema_url=resource_schema_url,
        scope_schema_url=scope_schema_url,
    ).SerializeToString()


def _own_envelope(service: str) -> bytes:
    resource = Resource(attributes=_flatten("service.", {"name": service}))
    return _envelope(resource.SerializeToString(), _SCOPE, "", "")
