"""What people download from a backend or capture from a program gives the records that OTLP gives."""

import base64
import io
import json

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import ConsoleLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support import otlp, plain_http
from tests.support.cli import cli
from tests.support.collector import jaeger
from tests.support.environment import shared_data, wait_for
from tests.support.otlp import as_json, records_in, request, span, tool_span

TRACE = bytes(8) + b"\x0a" * 8
ROOT, TOOL, OTHER = b"\x00\x01" * 4, b"\x02" * 8, b"\x03" * 16
MICROSECOND = 1000
TIMES = {"start_time_unix_nano": otlp.START + MICROSECOND, "end_time_unix_nano": otlp.START + 8 * MICROSECOND}
NUMBERS = {"gen_ai.usage.input_tokens": 2**60 + 1, "gen_ai.request.temperature": 1.0, "cached": True}
SENT = request(
    span(
        "agent", NUMBERS, trace_id=TRACE, span_id=ROOT, kind=2, status={"code": 2, "message": "no"}, **TIMES
    ),
    tool_span(
        "read_file",
        {"path": "plän.md"},
        trace_id=TRACE,
        span_id=TOOL,
        parent_span_id=ROOT,
        kind=1,
        events=[{"name": "retry", "time_unix_nano": otlp.START, "attributes": otlp.key_values({"n": 2})}],
        links=[{"trace_id": OTHER, "span_id": TOOL}],
        **TIMES,
    ),
)
SENT.resource_spans[0].scope_spans[0].scope.name = "their.library"
READ = json.dumps({"path": "plän.md"})


def tags(**values):
    types = {str: "string", bool: "bool", int: "int64", float: "float64"}
    return [{"key": key, "type": types[type(value)], "value": value} for key, value in values.items()]


def from_jaeger():
    """Ids lack their leading zeros, and a large integer is a string."""
    shared = {
        "traceID": "a0a0a0a0a0a0a0a",
        "startTime": otlp.START // 1000 + 1,
        "duration": 7,
        "processID": "p1",
    }
    scope = {"otel.library.name": "their.library", "internal.span.format": "otlp"}
    root = tags(**NUMBERS, **scope, **{"span.kind": "server", "error": True, "otel.status_description": "no"})
    root[0]["value"] = str(root[0]["value"])
    tool = otlp.plain(SENT.resource_spans[0].scope_spans[0].spans[1].attributes)
    spans = [
        {"spanID": "1000100010001", "operationName": "agent", "references": None, "tags": root, "logs": None},
        {
            "spanID": TOOL.hex(),
            "operationName": "execute_tool read_file",
            "references": [
                {"refType": "FOLLOWS_FROM", "traceID": OTHER.hex(), "spanID": TOOL.hex()},
                {"refType": "CHILD_OF", "traceID": TRACE.hex(), "spanID": ROOT.hex()},
            ],
            "tags": tags(**tool, **scope, **{"span.kind": "internal"}),
            "logs": [{"timestamp": otlp.START // 1000, "fields": tags(event="retry", n=2)}],
        },
    ]
    processes = {"p1": {"serviceName": "tests", "tags": []}}
    return {"traceID": shared["traceID"], "spans": [shared | each for each in spans], "processes": processes}


def with_earlier_keys(document):
    text = json.dumps(document).replace('"scope"', '"instrumentationLibrary"')
    return json.loads(text.replace('"scope', '"instrumentationLibrary').replace('"logRecords"', '"logs"'))


DOWNLOADS = {
    "jaeger": {"data": [from_jaeger()], "total": 0, "limit": 0, "offset": 0, "errors": None},
    "one jaeger trace": from_jaeger(),
    "jaeger's api v3": {"result": as_json(SENT)},
    "grafana": {"batches": with_earlier_keys(as_json(SENT))["resourceSpans"]},
    "tempo's api": {"batches": MessageToDict(SENT)["resourceSpans"]},
    "tempo's api v2": {"trace": MessageToDict(SENT), "metrics": {"inspectedBytes": "1"}},
    "earlier otlp": with_earlier_keys(as_json(SENT)),
}


def imported(data, content, *flags):
    (file := data.parent / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
    return cli("import", file, "--data", data, "--json", *flags)


def counts(result):
    return result.code, *(result.json[key] for key in ("accepted", "duplicates", "rejected"))


def spans_of(data):
    """What is kept of each span, with its attributes in any order."""
    found = {}
    for record in records_in(data):
        kept = Span.FromString(record.otlp.span)
        attributes = otlp.plain(kept.attributes)
        kept.ClearField("attributes")
        kept.ClearField("flags")
        for link in kept.links:
            link.ClearField("flags")
        found[record.span_id] = kept, attributes, record.otlp.resource, [read.path for read in record.reads]
    return found


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_download_gives_the_same_bytes_as_otlp_however_it_is_saved(data, name):
    compact, pretty = (json.dumps(DOWNLOADS[name], indent=indent) for indent in (None, 2))
    assert counts(imported(data, compact)) == (0, 2, 0, 0)
    assert [read.path for record in records_in(data) for read in record.reads] == ["plän.md"]
    assert counts(imported(data, SENT.SerializeToString())) == (0, 0, 2, 0)
    joined = (compact + compact + pretty + pretty + compact).replace("\n", "\r\n").encode("utf-16")
    assert counts(imported(data, joined)) == (0, 0, 10, 0)


def test_earlier_keys_of_logs_and_over_http(server):
    for path, sent in (("traces", SENT), ("logs", request(otlp.log("words")))):
        body = json.dumps(with_earlier_keys(as_json(sent)))
        assert "scope" not in body and "logRecords" not in body
        plain_http.post(f"{server.url}/v1/{path}", content=body, headers=otlp.JSON).raise_for_status()
    assert len(records_in(server.data)) == 3


def test_a_map_where_grafana_should_have_put_a_string(data):
    call = as_json(request(tool_span("read_file", "ARGUMENTS")))["resourceSpans"]
    text = json.dumps({"batches": call}).replace('"ARGUMENTS"', READ)
    assert counts(imported(data, text)) == (0, 1, 0, 0)
    assert [read.path for read in records_in(data)[0].reads] == ["plän.md"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"startTime": "noon"}, "startTime"),
        ({"startTime": 1e30}, "startTime"),
        ({"spanID": "xyz"}, "hexadecimal"),
        ({"processID": "p2"}, "processID"),
        ({"tags": [{"key": "n", "type": "int64", "value": "noon"}]}, "intValue"),
    ],
)
def test_a_bad_span_of_jaegers_fails_alone(data, change, reason):
    download = from_jaeger()
    download["spans"][0] |= change
    result = imported(data, json.dumps({"data": [download]}))
    assert counts(result) == (2, 1, 0, 1) and reason in result.stderr and "noon" not in result.stderr


def test_a_span_without_a_name_keeps_its_reads(data, console):
    download, printed = from_jaeger(), json.loads(console[0][0])
    del download["spans"][1]["operationName"], printed["name"]
    assert counts(imported(data, json.dumps([download, printed]))) == (0, 3, 0, 0)
    assert [read.path for record in records_in(data) for read in record.reads] == ["plän.md"] * 2


def test_a_pretty_search_result_is_read_a_trace_at_a_time(data, tmp_path):
    (config := tmp_path / "config.toml").write_text("[limits]\nrequest_bytes = 6000")
    text = json.dumps({"data": [from_jaeger()] * 5, "errors": None}, indent=2)
    assert len(text) > 6000 and counts(imported(data, text, "--config", config)) == (0, 2, 8, 0)


@pytest.fixture(scope="module")
def console():
    """What the real exporters printed for each span and for a log record, and the same spans as OTLP."""
    printed, kept = [], InMemorySpanExporter()
    out = type("Out", (io.StringIO,), {"write": lambda self, text: printed.append(text)})()
    resource = Resource({"service.name": "tests"})
    provider, logs = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    for exporter in (ConsoleSpanExporter(out=out), kept):
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    logs.add_log_record_processor(SimpleLogRecordProcessor(ConsoleLogRecordExporter(out=out)))
    tracer = provider.get_tracer("their.library")
    root = tracer.start_span("agent", kind=trace.SpanKind.SERVER, attributes=NUMBERS, start_time=otlp.START)
    attributes = otlp.plain(tool_span("read_file", READ, attributes={"tags": ["a", "b"]}).attributes)
    inside, link = trace.set_span_in_context(root), trace.Link(root.get_span_context(), {"n": 1})
    tool = tracer.start_span(
        "execute_tool", inside, attributes=attributes, links=[link], start_time=otlp.START
    )
    tool.add_event("retry", {"n": 2}, otlp.START + MICROSECOND)
    root.set_status(trace.StatusCode.ERROR, "no")
    for each in (tool, root):
        each.end(otlp.START + 8 * MICROSECOND)
    logs.get_logger("their.library").emit(
        body="words", event_name="step", timestamp=otlp.START, context=inside
    )
    return printed, encode_spans(kept.get_finished_spans()).SerializeToString()


def test_the_console_exporters_output_gives_the_spans_that_otlp_gives(data, console):
    printed, as_otlp = console
    assert counts(imported(data, "".join(printed[:2]))) == (0, 2, 0, 0)
    from_console = spans_of(data)
    assert counts(imported(data, as_otlp))[0] == 0
    assert spans_of(data) == from_console and ["plän.md"] in [each[-1] for each in from_console.values()]

    assert counts(imported(data, printed[2])) == (0, 1, 0, 0)
    root, *_, log = (record for record in records_in(data) if not record.parent_span_id)
    assert (log.trace_id, log.span_id, log.start_time_unix_nano) == (root.trace_id, root.span_id, otlp.START)
    assert LogRecord.FromString(log.otlp.log).event_name == "step"


def test_a_programs_own_output_between_spans_is_skipped(data, console):
    own = [
        "\n\x1b[32mStarting\x1b[0m" + "." * 600 + "\n",
        "[INFO] plan: {\n{'a': [\n",
        '{"level": "info"}\n42\n',
    ]
    result = imported(data, "".join(line + item for line, item in zip(own, console[0], strict=True)))
    assert counts(result) == (0, 3, 0, 0) and result.json["lines_skipped"] == 5


@pytest.mark.parametrize("damage", ["cut short", "cut short on one line", "after other output"])
def test_a_damaged_console_span_is_never_skipped_in_silence(data, console, damage):
    first, *others = console[0]
    damaged = {
        "cut short": "".join(first.splitlines(keepends=True)[:12]),
        "cut short on one line": json.dumps(json.loads(first))[:20] + "\n",
        "after other output": "Thinking..." + first,
    }[damage]
    result = imported(data, damaged + "".join(others))
    assert (result.code, result.json["accepted"]) == (2, 2) and "input, line " in result.stderr


@pytest.fixture(scope="module")
def through_jaeger():
    """Sends a request to the real Jaeger, and returns each of its traces as `route` gives it."""

    def download(sent, route):
        ids = [
            each.trace_id.hex()
            for resource in sent.resource_spans
            for scope in resource.scope_spans
            for each in scope.spans
        ]
        if not stored.issuperset(ids):
            body = sent.SerializeToString()
            plain_http.post(f"{server.urls['http']}/v1/traces", content=body, headers=otlp.PROTOBUF)
            stored.update(ids)
        wait_for(lambda: plain_http.get(f"{query}/api/traces/{ids[-1]}").is_success, "the trace")
        return b"".join(plain_http.get(query + route.format(each)).content for each in dict.fromkeys(ids))

    stored = set()
    with jaeger() as (server, query):
        yield download


@pytest.mark.parametrize("route", ["/api/traces/{}?prettyPrint=true", "/api/traces/{}", "/api/v3/traces/{}"])
def test_a_real_jaegers_download_gives_the_spans_that_otlp_gives(data, through_jaeger, route):
    assert counts(imported(data, through_jaeger(SENT, route))) == (0, 2, 0, 0)
    downloaded = spans_of(data)
    imported(data, SENT.SerializeToString())
    assert spans_of(data) == downloaded


@pytest.mark.parametrize("route", ["/api/traces/{}", "/api/v3/traces/{}"])
def test_content_that_jaeger_reshaped_is_not_kept(data, through_jaeger, route):
    """Jaeger turns lists and maps into text, and events and the status into tags."""
    values = {
        "gen_ai.input.messages": [{"role": "user", "parts": [{"content": "wombat"}]}],
        "gen_ai.prompt": ["wombat"],
        "input": {"value": "wombat"},
        "history": ["the wombat sleeps", "and wakes"],
        "options": {"password": "wombat", "prompt": "wombat"},
        "http.request.header.authorization": ["Bearer wombat"],
        "body": b"wombat",
        "embedding": [0.7654321, 0.1],
    }
    events = [
        {
            "name": "ask",
            "attributes": otlp.key_values(values | {"event": "the wombat asked for all of the plans today"}),
        }
    ]
    item = otlp.span(attributes=values, events=events, status={"code": 2, "message": "no wombat"})
    resource = {"service.name": "tests", "process.command_args": ["agent", "--password", "wombat"]}
    download = through_jaeger(otlp.request(item, resource=resource), route)
    assert b"wombat" in download and counts(imported(data, download)) == (0, 1, 0, 0)
    lines = cli("export", "--data", data, "--kind", "span").stdout.splitlines()
    [kept] = [base64.b64decode(line["raw"]) for line in map(json.loads, lines) if "raw" in line]
    assert [text for text in (b"wombat", base64.b64encode(b"wombat"), b"7654321") if text in kept] == [], kept


def test_real_emitters_runs_read_the_same_after_a_stay_in_jaeger(tmp_path, through_jaeger):
    def answers(data):
        runs = {f"run_{record.trace_id.hex()}" for record in records_in(data)}
        manifests = {run: cli("manifest", run, "--data", data, "--json").json for run in runs}
        return {
            run: (found["complete"], sorted(entry["path"] for entry in found["entries"]))
            for run, found in manifests.items()
        }

    files = [file for file in shared_data("corpus").glob("*.pb") if ".logs." not in file.name]
    sent = ExportTraceServiceRequest.FromString(b"".join(file.read_bytes() for file in files))
    downloaded = imported(tmp_path / "downloaded", through_jaeger(sent, "/api/traces/{}"))
    assert counts(downloaded) == counts(imported(tmp_path / "direct", sent.SerializeToString()))
    assert answers(tmp_path / "downloaded") == answers(tmp_path / "direct")
