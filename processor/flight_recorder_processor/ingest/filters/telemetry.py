"""Turns one span or log record into a Record: interpreted from what was sent, stored as filtered."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import Status

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.config.ingest import LimitSettings
from flight_recorder_processor.ingest.dialects.steps import Event, TelemetryItem
from flight_recorder_processor.ingest.filters.attributes import AttributeFilter, is_word
from flight_recorder_processor.ingest.filters.claims import join_claims
from flight_recorder_processor.ingest.filters.interpreter import Interpreter
from flight_recorder_processor.ingest.filters.message_calls import MessageBatch
from flight_recorder_processor.ingest.otlp.wire import (
    MESSAGES,
    Group,
    InvalidItem,
    decode_string,
    is_valid_id,
    within_size,
)
from flight_recorder_processor.privacy.cache import Cache
from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_processor.records.entries import NewRecord, ids_of
from flight_recorder_proto.record_pb2 import KIND_LOG, KIND_SPAN, Erasable, Otlp, Record
from flight_recorder_proto.tools.rules import ToolRule
from flight_recorder_proto.tools.values import as_text, text_of
from flight_recorder_proto.vocabulary import attributes

_TRACE_ID_BYTES, _SPAN_ID_BYTES = 16, 8
# Every record holds a copy of its resource, so a large one would multiply a request's size.
_MAX_EMITTER_BYTES = 32 << 10
_MAX_EVENT_NAME_WORDS = 4
_MAX_COUNT = 2**32 - 1
_ERROR = Status.STATUS_CODE_ERROR
# Of a trace state only OpenTelemetry's own sampling entry is kept: the rest is any vendor's text.
_SAMPLING_STATE = re.compile(rb"(?:^|,)\s?(ot=(?:(?:th|rv|p|r):[0-9a-f]{1,14};?){1,4})(?:,|$)")
# The body of a coding agent's log record is the name of its event.
_EVENT_BODY = re.compile(r"(?:claude_code|codex)\.[a-z_]{1,40}")

_Span, _LogRecord = MESSAGES["Span"], MESSAGES["LogRecord"]


class Emitter(NamedTuple):
    """A resource and a scope, filtered once for all their items."""

    record: bytes
    erasable: bytes


class TelemetryFilter:
    """Its methods raise InvalidItem or DecodeError. The same input always gives the same bytes."""

    def __init__(
        self, privacy: Privacy, limits: LimitSettings, tools: Mapping[str, ToolRule], origin: str
    ) -> None:
        self._origin = origin
        self._privacy = privacy
        self._attributes = AttributeFilter(privacy, limits)
        self._interpreter = Interpreter(privacy, tools)
        self._emitters: Cache[tuple[bytes, ...], Emitter] = Cache(4 << 20)
        self._names: Cache[bytes, tuple[str, bytes]] = Cache(2 << 20)

    def emitter_of(self, group: Group) -> Emitter:
        key = group[:4]
        return self._emitters.get(key) or self._emitters.put(
            key, self._emitter(group), 2 * sum(map(len, key))
        )

    def filter_span(
        self, raw: bytes, emitter: Emitter, caller: Caller, batch: MessageBatch
    ) -> tuple[NewRecord, Record]:
        span = _Span.FromString(raw)
        trace_id, span_id, parent_id = _ids_of(span)
        name, span.name = self._names.get(span.name) or self._span_name(span.name)
        values, claims, erasable = self._attributes.filter(span)
        item = TelemetryItem(name, values, dropped=span.dropped_attributes_count or span.dropped_events_count)
        if attributes.LOG in values:
            self._take_forwarded(item)
        if span.HasField("status"):
            erasable += self._filter_status(span, item)
        if span.events:
            erasable += self._filter_events(span, item)
        if span.links:
            erasable += self._filter_links(span)
        if span.trace_state:
            span.trace_state = _sampling_state(span.trace_state)
        span.DiscardUnknownFields()

        record = Record.FromString(emitter.record + join_claims(claims))
        record.kind, record.trace_id, record.span_id = KIND_SPAN, trace_id, span_id
        if parent_id:
            record.parent_span_id = parent_id
        else:
            record.ends_run = True
        record.start_time_unix_nano = start = span.start_time_unix_nano
        record.end_time_unix_nano = max(start, span.end_time_unix_nano)
        record.otlp.span = span.SerializeToString()
        erasable += self._interpreter.read_span(item, record, batch)
        return _entry(record, emitter.erasable + erasable, caller), record

    def filter_log(
        self, raw: bytes, emitter: Emitter, caller: Caller, batch: MessageBatch
    ) -> tuple[NewRecord, Record]:
        log = _LogRecord.FromString(raw)
        # OTLP says to treat a log record with invalid ids as having none.
        if not is_valid_id(log.trace_id, _TRACE_ID_BYTES):
            log.trace_id = log.span_id = b""
        if not is_valid_id(log.span_id, _SPAN_ID_BYTES):
            log.span_id = b""
        values, claims, erasable = self._attributes.filter(log)
        self._refuse_own(values)
        name = decode_string(log.event_name) or text_of(values.get("event.name"))
        log.event_name, captured = self._event_name(decode_string(log.event_name))
        severity = decode_string(log.severity_text)
        log.severity_text = self._privacy.prose(severity).encode() if is_word(severity) else b""
        erasable += captured
        body = self._attributes.value_of(log.body)
        if body is None:
            log.ClearField("body")
        elif isinstance(body, str) and _EVENT_BODY.fullmatch(body):
            name = body
        else:
            log.body.string_value, captured = self._attributes.withhold("body", as_text(body))
            erasable += captured
        log.DiscardUnknownFields()

        record = Record.FromString(emitter.record + join_claims(claims))
        record.kind, record.trace_id, record.span_id = KIND_LOG, log.trace_id, log.span_id
        record.start_time_unix_nano = log.time_unix_nano or log.observed_time_unix_nano
        record.otlp.log = log.SerializeToString()
        erasable += self._interpreter.read_log(
            TelemetryItem(name, values, dropped=log.dropped_attributes_count, body=body), record, batch
        )
        return _entry(record, emitter.erasable + erasable, caller), record

    def calls_in_messages(self, batch: MessageBatch, caller: Caller) -> Iterator[NewRecord]:
        for record, erasable in self._interpreter.message_calls.records_of(batch):
            yield _entry(record, erasable, caller)

    def remember(self, batch: MessageBatch) -> None:
        """Once the records of `calls_in_messages` are durable, so that they are not made again."""
        self._interpreter.message_calls.remember(batch)

    def _refuse_own(self, values: Mapping[str, Any]) -> None:
        if values.get(attributes.LOG) == self._origin:
            raise InvalidItem("this recorder forwarded it, so one of its destinations leads back to it")

    def _take_forwarded(self, item: TelemetryItem) -> None:
        """For a span that a recorder sent, which must not go round a loop of destinations for ever."""
        self._refuse_own(item.values)
        if item.name == "read_manifest":
            # It repeats reads that were forwarded already. As new ones, they would seal another manifest.
            item.values.pop(attributes.READS, None)
        elif f"{attributes.PREFIX}gaps" in item.values:
            # The filter withholds a fact's gaps, and without them its run would pass for complete.
            item.dropped += 1

    def _emitter(self, group: Group) -> Emitter:
        resource, scope = (
            MESSAGES["Resource"].FromString(group.resource),
            MESSAGES["Scope"].FromString(group.scope),
        )
        of_resource, of_scope = self._attributes.filter(resource), self._attributes.filter(scope)
        scope.name = self._privacy.name(decode_string(scope.name)).encode()
        scope.version = self._privacy.name(decode_string(scope.version)).encode()
        resource.DiscardUnknownFields()
        scope.DiscardUnknownFields()
        otlp = Otlp(
            resource=resource.SerializeToString(),
            scope=scope.SerializeToString(),
            resource_schema_url=self._privacy.location(decode_string(group.resource_schema_url)),
            scope_schema_url=self._privacy.location(decode_string(group.scope_schema_url)),
        )
        if otlp.ByteSize() > _MAX_EMITTER_BYTES:
            raise InvalidItem(f"its resource and scope are over {_MAX_EMITTER_BYTES:,} bytes once filtered")
        names = Erasable(names=Erasable.FromString(of_resource.erasable + of_scope.erasable).names)
        claims = join_claims(of_resource.claims) + join_claims(of_scope.claims)
        return Emitter(Record(otlp=otlp).SerializeToString() + claims, names.SerializeToString())

    def _span_name(self, raw: bytes) -> tuple[str, bytes]:
        # Dialects get the masked name too, because they take names apart.
        name = self._privacy.label(decode_string(raw))
        return self._names.put(raw, (name, name.encode()), 3 * len(raw))

    def _event_name(self, name: str) -> tuple[bytes, bytes]:
        # Logging bridges put a whole message here.
        if len(name.split(maxsplit=_MAX_EVENT_NAME_WORDS)) > _MAX_EVENT_NAME_WORDS:
            return self._attributes.withhold("event.name", name)
        raw = name.encode()
        return (self._names.get(raw) or self._span_name(raw))[1], b""

    def _filter_status(self, span: Any, item: TelemetryItem) -> bytes:
        status, erasable = span.status, b""
        item.failed = status.code == _ERROR
        if status.message:
            status.message, erasable = self._attributes.withhold(
                "status.message", decode_string(status.message)
            )
        elif not status.code:
            # One encoder writes an empty status where another writes none.
            span.ClearField("status")
        return erasable

    def _filter_events(self, span: Any, item: TelemetryItem) -> bytes:
        self._attributes.check_count(span.events)
        kept, events, erasable = [], [], []
        for event in map(MESSAGES["Event"].FromString, span.events):
            name, filtered = decode_string(event.name), self._attributes.filter(event)
            event.name, captured = self._event_name(name)
            event.DiscardUnknownFields()
            kept.append(event.SerializeToString())
            events.append(Event(name, filtered.values))
            erasable += [captured, filtered.erasable]
            item.dropped += event.dropped_attributes_count
        span.events[:], item.events = kept, events
        return b"".join(erasable)

    def _filter_links(self, span: Any) -> bytes:
        self._attributes.check_count(span.links)
        kept, erasable = [], []
        for link in map(MESSAGES["Link"].FromString, span.links):
            # A collector refuses a whole request for one id of the wrong length.
            if not (
                is_valid_id(link.trace_id, _TRACE_ID_BYTES) and is_valid_id(link.span_id, _SPAN_ID_BYTES)
            ):
                span.dropped_links_count = min(span.dropped_links_count + 1, _MAX_COUNT)
                continue
            erasable.append(self._attributes.filter(link).erasable)
            link.trace_state = _sampling_state(link.trace_state)
            link.DiscardUnknownFields()
            kept.append(link.SerializeToString())
        span.links[:] = kept
        return b"".join(erasable)


def _ids_of(span: Any) -> tuple[bytes, bytes, bytes]:
    trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
    if not is_valid_id(trace_id, _TRACE_ID_BYTES):
        raise InvalidItem("a trace id must be 16 bytes (32 hex digits), and not all zeros")
    if not is_valid_id(span_id, _SPAN_ID_BYTES):
        raise InvalidItem("a span id must be 8 bytes (16 hex digits), and not all zeros")
    if parent_id and not any(parent_id):
        span.parent_span_id = parent_id = b""
    if len(parent_id) not in (0, _SPAN_ID_BYTES):
        raise InvalidItem("a parent span id must be 8 bytes (16 hex digits), or absent")
    return trace_id, span_id, parent_id


def _sampling_state(trace_state: bytes) -> bytes:
    match = _SAMPLING_STATE.search(trace_state)
    return match[1] if match else b""


def _entry(record: Record, erasable: bytes, caller: Caller) -> NewRecord:
    owner = caller.owner_for(record.provenance.on_behalf_of) if caller.delegates else caller.owner
    body, kept = within_size(record.SerializeToString()), Erasable.FromString(erasable) if erasable else None
    return NewRecord(body, owner, kept, ids=ids_of(record))
