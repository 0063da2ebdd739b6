"""Fills a Record's reads, writes, retrieval, decision and gaps from whichever dialect knows the item."""

import re
from collections.abc import Mapping, Sequence

from flight_recorder_processor.ingest.dialects import LOG_DIALECTS, SPAN_DIALECTS
from flight_recorder_processor.ingest.dialects.failures import is_marked_failed
from flight_recorder_processor.ingest.dialects.model_spans import exchange_in_event, exchange_in_span
from flight_recorder_processor.ingest.dialects.steps import (
    Dialect,
    Event,
    Permission,
    ReportedCall,
    ReportedMemoryChange,
    ResourceRead,
    Search,
    Step,
    TelemetryItem,
)
from flight_recorder_processor.ingest.filters.attributes import is_word
from flight_recorder_processor.ingest.filters.declared import declared_accesses
from flight_recorder_processor.ingest.filters.message_calls import MessageBatch, MessageCalls
from flight_recorder_processor.ingest.filters.searches import record_search, store_uri
from flight_recorder_processor.ingest.filters.tool_calls import CallReader, taint_by_reads
from flight_recorder_processor.privacy.policy import Privacy, is_withheld
from flight_recorder_proto.privacy.sessions import session_run_id
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED, Access, Call, Gap, Record
from flight_recorder_proto.resources import WEB_SCHEMES, is_url
from flight_recorder_proto.tools.arguments import query_in, read_arguments
from flight_recorder_proto.tools.rules import ToolRule
from flight_recorder_proto.tools.search_results import read_hits
from flight_recorder_proto.tools.server_items import server_address
from flight_recorder_proto.tools.values import first, structured, text_of
from flight_recorder_proto.vocabulary import attributes, semconv
from flight_recorder_proto.vocabulary.gap_scopes import NO_MESSAGES

_EFFECTS = {
    "read": Call.EFFECT_READ,
    "consequential": Call.EFFECT_CONSEQUENTIAL,
    "write": Call.EFFECT_CONSEQUENTIAL,
}
_COMMIT_ID = re.compile("[0-9a-f]{7,64}")
_OWN_KEYS = frozenset({attributes.FACTS, attributes.READS, attributes.WRITES, attributes.EFFECT})
_DIALECT_KEYS = frozenset(dialect.key for dialect in SPAN_DIALECTS if dialect.key)
_KEYLESS_DIALECTS = tuple(dialect for dialect in SPAN_DIALECTS if not dialect.key)


class Interpreter:
    """`read_span` and `read_log` return a serialised Erasable."""

    def __init__(self, privacy: Privacy, tools: Mapping[str, ToolRule]) -> None:
        self._privacy = privacy
        self._calls = CallReader(privacy, tools)
        self.message_calls = MessageCalls(self._calls)

    def read_span(self, item: TelemetryItem, record: Record, batch: MessageBatch) -> bytes:
        step = _find_step(
            item, _KEYLESS_DIALECTS if _DIALECT_KEYS.isdisjoint(item.values) else SPAN_DIALECTS, record
        )
        has_facts = attributes.FACTS in item.values
        if item.dropped and not has_facts:
            record.gaps.add(reason=Gap.REASON_DROPPED_ATTRIBUTES)
        # Our own instrumentation stamps the taint on every span of its runs, and records their calls.
        if (
            step is None
            and attributes.TAINT_EXTERNAL not in item.values
            and (exchange := exchange_in_span(item))
        ):
            if exchange.request is None:
                record.gaps.add(reason=Gap.REASON_UNOBSERVED, detail=NO_MESSAGES)
                record.dialect.name, record.dialect.version = "model", 2
            if exchange.request or exchange.reply:
                batch.add(record, exchange)
        elif type(step) is ReportedCall:
            batch.tool_spans.append(record)
        if step is None and _OWN_KEYS.isdisjoint(item.values):
            return b""
        return self._apply(step, item, record, has_facts=has_facts)

    def read_log(self, item: TelemetryItem, record: Record, batch: MessageBatch) -> bytes:
        step = _find_step(item, LOG_DIALECTS, record)
        if step is not None:
            # A coding agent's events have no trace: their session is the run, as it is for its hooks.
            record.after_the_fact = True
            record.provenance.agent = record.provenance.agent or record.dialect.name
            if not record.run and (session := record.provenance.conversation.hmac):
                given = text_of(first(item.values, "conversation.id", "session.id"))
                is_plain = given and not is_withheld(given)
                record.run = session_run_id(given) if is_plain else f"run_{session.hex()}"
            if item.dropped:
                record.gaps.add(reason=Gap.REASON_DROPPED_ATTRIBUTES)
        elif item.name.startswith("gen_ai."):
            _note_messages(item, record, batch)
        erasable = self._apply(step, item, record, has_facts=False)
        if isinstance(step, ReportedCall):
            self._add_particulars(step, record)
        return erasable

    def _add_particulars(self, call: ReportedCall, record: Record) -> None:
        if call.permission:
            self._add_permission(call.permission, record)
        if 0 < (duration := call.milliseconds * 1_000_000) < record.start_time_unix_nano:
            record.end_time_unix_nano = record.start_time_unix_nano
            record.start_time_unix_nano -= duration
        if _COMMIT_ID.fullmatch(call.commit):
            record.commit.id = call.commit
        if call.server and not call.failed and not any(map(_is_located, (*record.reads, *record.writes))):
            # No result is reported, so nothing tells the server's items apart.
            only_reads = record.call.effect == Call.EFFECT_READ
            whole = record.reads.add(external=record.taint.external) if only_reads else record.subject
            whole.origin, whole.server = ORIGIN_INFERRED, self._privacy.name(call.server)
            self._privacy.name_resource(whole, server_address(call.server))

    def _apply(self, step: Step | None, item: TelemetryItem, record: Record, *, has_facts: bool) -> bytes:
        values, erasable = item.values, b""
        if is_marked_failed(item):
            item.failed = True
        declares = attributes.READS in values or attributes.WRITES in values
        if isinstance(step, ReportedCall):
            step.failed = item.failed = step.failed or item.failed
            step.remote = step.remote or step.tool.startswith("mcp__")
            if has_facts or declares:
                self._calls.identify(record, step)
            else:
                erasable = self._calls.infer(record, step)
            if item.failed or attributes.EFFECT in values:
                self._describe_call(item, record.call)
        elif not has_facts:
            erasable = self._apply_other(step, item, record)
        if has_facts and step is not None:
            record.call.has_facts = True
        if declares:
            self._add_declared(item, record)
        if declares or not isinstance(step, ReportedCall):
            taint_by_reads(record)
        return erasable

    def _apply_other(self, step: Step | None, item: TelemetryItem, record: Record) -> bytes:
        match step:
            case Search():
                sent = None if isinstance(step.query, str) and is_withheld(step.query) else step.query
                # A plain query may look like JSON, so it is unwrapped only if it holds a query.
                step.query = sent and (query_in(read_arguments(sent).named) or text_of(sent).strip())
                return record_search(record, step, self._privacy, ToolRule(), failed=item.failed)
            case ResourceRead(uri="") if not item.failed:
                record.taint.external = True
                record.gaps.add(reason=Gap.REASON_NO_ARGUMENTS, detail="resources/read")
            case ResourceRead() if not item.failed:
                read = record.reads.add(origin=ORIGIN_INFERRED)
                self._privacy.name_resource(read, step.uri)
                read.external = not self._privacy.is_trusted(read.path)
            case ReportedMemoryChange() if not item.failed:
                change = Access.CHANGE_REMOVE if step.removed else Access.CHANGE_WRITE
                for memory_id in [hit.id for hit in read_hits(step.records) or ()] or [""]:
                    write = record.writes.add(origin=ORIGIN_INFERRED, change=change)
                    store, item_id = self._privacy.identifier(step.store), self._privacy.item_id(memory_id)
                    self._privacy.name_resource(write, store_uri("memory", store, item_id))
            case Permission():
                self._add_permission(step, record)
        return b""

    def _add_permission(self, permission: Permission, record: Record) -> None:
        decision, name = record.decision, self._privacy.name
        decision.effect = "allow" if permission.allowed else "deny"
        decision.gate, decision.action = name(permission.id), name(permission.tool)
        decision.by = name(permission.source) if is_word(permission.source) else ""
        if not permission.allowed:
            record.call.MergeFrom(Call(tool=decision.action, id=decision.gate, result=Call.RESULT_REFUSED))

    def _describe_call(self, item: TelemetryItem, call: Call) -> None:
        if effect := _EFFECTS.get(text_of(item.values.get(attributes.EFFECT))):
            call.effect, call.effect_guessed = effect, False
        if item.failed:
            types = [
                item.values.get(semconv.ERROR_TYPE),
                *(event.values.get("exception.type") for event in item.events),
            ]
            error_type = next(filter(None, map(text_of, types)), "")
            call.error_type = self._privacy.name(error_type) if is_word(error_type) else ""

    def _add_declared(self, item: TelemetryItem, record: Record) -> None:
        for key, accesses in ((attributes.READS, record.reads), (attributes.WRITES, record.writes)):
            if key in item.values and not (item.failed and key == attributes.WRITES):
                declared, whole = declared_accesses(item.values[key], self._privacy)
                accesses.extend(declared)
                if not whole:
                    record.gaps.add(reason=Gap.REASON_TRUNCATED, detail=key)
        for write in record.writes:
            write.external = False
        if not record.dialect.name:
            record.dialect.name, record.dialect.version = "declared", 1


def _note_messages(log: TelemetryItem, record: Record, batch: MessageBatch) -> None:
    values = log.values | body if isinstance(body := structured(log.body), dict) else log.values
    if (exchange := exchange_in_event(Event(log.name, values))) and any(exchange):
        batch.add(record, exchange)
        if exchange.request is not None:
            record.dialect.name, record.dialect.version = "model", 2


def _is_located(access: Access) -> bool:
    return not is_url(access.path) or access.path.startswith(WEB_SCHEMES)


def _find_step(item: TelemetryItem, dialects: Sequence[Dialect], record: Record) -> Step | None:
    """A span may follow two conventions at once, and only one of them may hold the arguments."""
    found = None
    for dialect in dialects:
        if (dialect.key and dialect.key not in item.values) or (step := dialect.read(item)) is None:
            continue
        conclusive = not isinstance(step, ReportedCall) or step.arguments is not None
        if conclusive or found is None:
            found, named = step, record.dialect
            named.name, named.version = dialect.name, dialect.version
        if conclusive:
            break
    return found
