"""Builds OTLP requests with the official protobuf classes, and reads back what was stored."""

import base64
import itertools
import json
import time

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from flight_recorder_processor.base.callers import LOCAL_SENDER
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.ingest.fact_queue import FactRequest
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import KIND_LOG_START

PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json"}
START = 1_790_000_000_000_000_000

_numbers = itertools.count(1)


def any_value(value):
    match value:
        case list():
            return AnyValue(array_value={"values": [any_value(element) for element in value]})
        case dict():
            return AnyValue(kvlist_value={"values": key_values(value)})
        case None:
            return AnyValue()
    kind = {str: "string", bool: "bool", int: "int", float: "double", bytes: "bytes"}[type(value)]
    return AnyValue(**{f"{kind}_value": value})


def key_values(attributes):
    return [KeyValue(key=key, value=any_value(value)) for key, value in (attributes or {}).items()]


def plain(value):
    """An AnyValue, or a list of KeyValues, as Python."""
    if not isinstance(value, AnyValue):
        return {pair.key: plain(pair.value) for pair in value}
    match value.WhichOneof("value"):
        case "array_value":
            return [plain(element) for element in value.array_value.values]
        case "kvlist_value":
            return plain(value.kvlist_value.values)
        case kind:
            return kind and getattr(value, kind)


def span(name="work", attributes=None, **fields):
    """Each is later than the last, and in a trace of its own unless one is given."""
    number = next(_numbers)
    defaults = {
        "trace_id": b"\xab" + number.to_bytes(15),
        "span_id": b"\xcd" + number.to_bytes(7),
        "start_time_unix_nano": START + number * 1000,
        "end_time_unix_nano": START + number * 1000 + 500,
    }
    return Span(name=name, attributes=key_values(attributes), **defaults | fields)


def tool_span(tool, arguments=None, result=None, attributes=None, **fields):
    given = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
    if arguments is not None:
        given["gen_ai.tool.call.arguments"] = (
            arguments if isinstance(arguments, str) else json.dumps(arguments)
        )
    if result is not None:
        given["gen_ai.tool.call.result"] = result if isinstance(result, str) else json.dumps(result)
    return span(f"execute_tool {tool}", given | (attributes or {}), **fields)


def log(body=None, attributes=None, **fields):
    defaults = {"time_unix_nano": START + next(_numbers) * 1000}
    return LogRecord(body=any_value(body), attributes=key_values(attributes), **defaults | fields)


def request(*items, resource=None):
    """Of spans or of log records."""
    shared = {"resource": {"attributes": key_values(resource or {"service.name": "tests"})}}
    if items and isinstance(items[0], LogRecord):
        return ExportLogsServiceRequest(resource_logs=[shared | {"scope_logs": [{"log_records": items}]}])
    return ExportTraceServiceRequest(resource_spans=[shared | {"scope_spans": [{"spans": items}]}])


def as_json(message):
    """OTLP/JSON, as a document."""

    def with_hex_ids(node):
        if isinstance(node, list):
            return [with_hex_ids(element) for element in node]
        if not isinstance(node, dict):
            return node
        return {
            key: base64.b64decode(value).hex() if key.endswith(("raceId", "panId")) else with_hex_ids(value)
            for key, value in node.items()
        }

    return with_hex_ids(MessageToDict(message, use_integers_for_enums=True))


def stored_in(store):
    """What senders put there."""
    snapshot = Snapshot(store)
    everything = (stored for log in snapshot.logs for stored in snapshot.scan(log))
    return [stored for stored in everything if stored.record.kind < KIND_LOG_START]


def records_in(data):
    with open_store(load_config(data=data)) as store:
        return [stored.record for stored in stored_in(store)]


def accept_facts(recorder, caller, body):
    [answer] = Intake(recorder).accept_together([FactRequest(caller, body, time.perf_counter())])
    if isinstance(answer, Exception):
        raise answer
    return answer


def ingest(recorder, *items, caller=LOCAL_SENDER, resource=None):
    """Sends items, or one whole request, with no server between. Returns the new stored records."""
    message = items[0] if "Request" in type(items[0]).__name__ else request(*items, resource=resource)
    signal = "logs" if isinstance(message, ExportLogsServiceRequest) else "traces"
    before = recorder.writer.size
    outcome = Intake(recorder).accept_otlp(signal, caller, message.SerializeToString())
    assert not outcome.rejected, outcome.explanation()
    return list(Snapshot(recorder.store).scan(recorder.writer.log, before))


def erasable_of(recorder, stored):
    return next(iter(Snapshot(recorder.store).erasable([stored]).values()), None)
