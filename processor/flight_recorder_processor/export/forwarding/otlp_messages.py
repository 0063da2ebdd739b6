"""Records as OTLP messages. A span or a log event goes as it came; the rest become spans of their run."""

from functools import lru_cache

from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from flight_recorder_processor.config.destinations import TraceDestination
from flight_recorder_processor.export.formats.ocsf import PRODUCT_VERSION
from flight_recorder_processor.export.formats.outgoing import Outgoing
from flight_recorder_processor.export.forwarding.fact_spans import FactSpans
from flight_recorder_processor.export.forwarding.interface import EncodedItem
from flight_recorder_processor.export.forwarding.run_starts import RunStarts
from flight_recorder_processor.export.forwarding.span_attributes import flatten
from flight_recorder_processor.records.json_form import format_hash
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

_SERVICE_NAME = "service.name"
_SCOPE = InstrumentationScope(name="flight_recorder", version=PRODUCT_VERSION).SerializeToString()


class OtlpEncoder:
    def __init__(self, settings: TraceDestination) -> None:
        self._settings = settings
        self._starts = RunStarts()

    def items(self, outgoing: Outgoing) -> list[EncodedItem]:
        """An item's data is a Span or a LogRecord; its envelope is an `Otlp` with the resource and scope."""
        stored = outgoing.stored
        kind = stored.record.kind
        if kind in (KIND_SPAN, KIND_LOG):
            return [self._original(outgoing)]
        # The recorder's housekeeping belongs to no trace, so it goes only where `kinds` names it.
        if (
            kind >= KIND_LOG_START
            and kind not in (KIND_MANIFEST, KIND_FINDING)
            and self._settings.kinds is None
        ):
            return []
        document, start = outgoing.document(), self._starts.of(outgoing) if stored.record.run else None
        sender = (start or stored.record).provenance
        service = sender.service or sender.principal or "flight-recorder"
        if document.get("service") == service:
            del document["service"]
        envelope = _envelope(_named(b"", service), _SCOPE, "", "")
        spans = FactSpans(stored.record, document, start, self._settings)
        return [EncodedItem(stored.seq, span, TRACES, envelope) for span in spans]

    def _original(self, outgoing: Outgoing) -> EncodedItem:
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
            limit = self._settings.max_attribute_bytes
            message.attributes.extend(flatten(f"{attributes.PREFIX}erasable.", outgoing.erasable, limit))
        resource = otlp.resource
        if _is_unnamed(resource) and (start := self._starts.of(outgoing)):
            sender = start.provenance
            resource = _named(resource, name) if (name := sender.service or sender.principal) else resource
        envelope = _envelope(resource, otlp.scope, otlp.resource_schema_url, otlp.scope_schema_url)
        return EncodedItem(stored.seq, message.SerializeToString(), TRACES if is_span else LOGS, envelope)


@lru_cache(maxsize=256)
def _envelope(resource: bytes, scope: bytes, resource_schema_url: str, scope_schema_url: str) -> bytes:
    return Otlp(
        resource=resource,
        scope=scope,
        resource_schema_url=resource_schema_url,
        scope_schema_url=scope_schema_url,
    ).SerializeToString()


@lru_cache(maxsize=256)
def _is_unnamed(resource: bytes) -> bool:
    """Whether it has the SDK's placeholder, where a run's facts have the name of its script."""
    pairs = Resource.FromString(resource).attributes
    return any(p.key == _SERVICE_NAME and p.value.string_value.startswith("unknown_service") for p in pairs)


@lru_cache(maxsize=256)
def _named(serialised: bytes, service: str) -> bytes:
    resource = Resource.FromString(serialised)
    name = next((pair for pair in resource.attributes if pair.key == _SERVICE_NAME), None)
    (name or resource.attributes.add(key=_SERVICE_NAME)).value.string_value = service
    return resource.SerializeToString()
