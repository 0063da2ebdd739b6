"""Records what the application or a framework declares: reads, retrievals, gates and denials."""

import hashlib
import os
import time
from collections.abc import Iterable, Sequence

from opentelemetry import trace

from flight_recorder._context import spans
from flight_recorder._context.run_scope import scope_or_ambient
from flight_recorder._context.scope import current_observation
from flight_recorder_client.base.harmless import harmless, report_fault
from flight_recorder_client.base.text import as_text, content_bytes, identifier, person, prose
from flight_recorder_client.calls.retrievals import (
    Operation,
    ReportedHit,
    as_hit,
    remember_hits,
    retrieval_fact,
)
from flight_recorder_client.config.current import configuration
from flight_recorder_client.context.remembering import ReadBy, remember
from flight_recorder_client.resources.accesses import (
    DEFAULT_TRUST,
    Read,
    Trust,
    file_access,
    local_path,
    located_access,
    named_access,
)
from flight_recorder_client.resources.mcp_servers import set_server
from flight_recorder_client.runs.run import new_id, taint_of
from flight_recorder_client.runs.sender import sender
from flight_recorder_proto.record_pb2 import (
    KIND_GATE_DECISION,
    KIND_GATE_REQUEST,
    KIND_POLICY_DENIAL,
    ORIGIN_DECLARED,
    Access,
    Call,
    Decision,
    Erasable,
    Range,
    Record,
)


def record_fact(record: Record, erasable: Erasable | None = None) -> None:
    """Adds a fact to the current run, in the current span. It is sent in the background."""
    scope = scope_or_ambient()
    record.trace_id, record.span_id = spans.span_ids(trace.get_current_span())
    if not record.span_id and (observation := current_observation()):
        record.trace_id, record.span_id = observation.call.span_ids()
    if scope.agent:
        record.provenance.agent = scope.agent
    if record.reads:
        record.taint.CopyFrom(taint_of(record.reads))
    scope.run.hold(held := object())
    try:
        scope.run.add(record, erasable)
    finally:
        scope.run.release(held)
    sender.wake()


@harmless
def record_read(
    resource: object,
    *,
    content: object = None,
    sha256: bytes = b"",
    ranges: Sequence[Range] = (),
    trust: Trust = DEFAULT_TRUST,
    external: bool = False,
    server: str = "",
) -> None:
    """Declares a read. `content` is hashed and dropped.

    With `external=True` it came from another program, such as an MCP server: it is external unless
    configuration trusts it, and a path or a `file://` URI is not looked for on this machine.
    `server` is then that server's address.
    """
    began, name = time.time_ns(), as_text(resource)
    path = None if external else local_path(name)
    if path:
        access = file_access(path, ORIGIN_DECLARED, trust)
    else:
        access = named_access(name, ORIGIN_DECLARED, trust, external=external)
    data = None if content is None else content_bytes(content)
    if data is not None and ranges:
        access.result_sha256 = hashlib.sha256(data).digest()
    elif data is not None and not sha256:
        sha256 = hashlib.sha256(data).digest()
    if sha256 and sha256 != access.sha256:
        # What the caller read is not what is on disk, so nothing else about that file applies.
        access = located_access(path, ORIGIN_DECLARED, trust) if path else access
        access.sha256 = sha256
    access.ranges.extend(ranges)
    read = Read.of(set_server(access, server) if server else access)
    if observation := current_observation():
        observation.has_read = True
        observation.add_source(read)
    run = scope_or_ambient().run
    run.hold(held := object())
    run.note_read(read, began, observation.call.span_ids() if observation else None)
    run.release(held)
    if data:
        remember(data, [read], ReadBy.recording(run))


@harmless
def record_retrieval(
    operation: Operation,
    *,
    source: object = "",
    query: object = None,
    hits: Iterable[object] | None,
    scope: object = "",
    class_name: object = "",
    tool: object = "",
    began: int = 0,
    trust: Trust = DEFAULT_TRUST,
) -> None:
    """One search, recall or open. Inside a search tool, it stands in for that tool's own retrieval fact.

    hits: ids, `ReportedHit`s, dictionaries or document objects, best first; None if the call failed.
    began: `time.time_ns()` from before the call.
    """
    observation = current_observation()
    name = as_text(tool) or (observation.call.name if observation else "") or as_text(source) or operation
    rule = configuration().rules.tool(name)
    found: list[ReportedHit] | None = None if hits is None else [as_hit(hit) for hit in hits]
    record, erasable = retrieval_fact(
        operation,
        source=as_text(source) or rule.source or as_text(scope) or name,
        query=query,
        hits=found,
        origin=ORIGIN_DECLARED,
        trust=Trust(
            rule.external if trust.external is None else trust.external, trust.sensitivity or rule.sensitivity
        ),
        scope=scope,
        class_name=class_name,
    )
    result = Call.RESULT_FAILED if hits is None else Call.RESULT_OK
    record.call.CopyFrom(Call(tool=identifier(name), effect=Call.EFFECT_READ, result=result))
    record.end_time_unix_nano = time.time_ns()
    record.start_time_unix_nano = began or record.end_time_unix_nano
    if observation:
        observation.has_retrieved = True
        for access in record.reads:
            observation.add_source(Read.of(access))
    record_fact(record, erasable)
    remember_hits(record, found or (), scope_or_ambient().run)


def record_gate_request(
    action: object, *, gate: object = None, subject: object = None, call_id: object = None
) -> str:
    """Approval was asked for. Returns the gate's id: `gate` if given, such as the tool call's id."""
    gate_id = identifier(gate) or new_id("gate")
    _record_decision(Record(kind=KIND_GATE_REQUEST), gate_id, action, subject=subject, call_id=call_id)
    return gate_id


def record_gate_decision(
    gate: object,
    *,
    effect: str,
    by: object = None,
    rule: object = None,
    action: object = None,
    call_id: object = None,
) -> None:
    """`effect` is "allow" or "deny". `rule` is a name, never free text from the user or the model."""
    _record_decision(Record(kind=KIND_GATE_DECISION), gate, action, effect, by, rule, call_id=call_id)


def record_denial(
    action: object, *, rule: object = None, by: object = None, subject: object = None, call_id: object = None
) -> None:
    """A guardrail or a policy stopped an action."""
    _record_decision(Record(kind=KIND_POLICY_DENIAL), None, action, "deny", by, rule, subject, call_id)


def subject_access(subject: object) -> Access | None:
    """A subject is a file only if one is there: it may as well be "prod"."""
    name = as_text(subject)
    path = local_path(name)
    if path and (name.startswith(("/", "file:")) or os.path.isfile(path)):
        return located_access(path, ORIGIN_DECLARED)
    return named_access(name, ORIGIN_DECLARED) if name else None


def _record_decision(
    record: Record,
    gate: object,
    action: object,
    effect: str = "",
    by: object = None,
    rule: object = None,
    subject: object = None,
    call_id: object = None,
) -> None:
    try:
        decision = Decision(
            gate=identifier(gate), effect=effect, rule=prose(rule), by=person(by), action=prose(action)
        )
        record.MergeFrom(Record(decision=decision, subject=subject_access(subject)))
        if call_id:
            record.call.CopyFrom(Call(tool=decision.action, id=identifier(call_id)))
        record_fact(record)
    except Exception as error:
        report_fault("recording a decision", error)
