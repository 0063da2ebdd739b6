import gzip
import json
import tracemalloc

import pytest
import zstandard
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from flight_recorder_processor.ingest.otlp.files import read_documents
from flight_recorder_proto.record_pb2 import KIND_LOG, KIND_SPAN
from tests.support import otlp
from tests.support.cli import cli
from tests.support.otlp import as_json, records_in, request, span

METRIC = {"name": "requests", "sum": {"data_points": [{"as_int": 1}]}}
REQUESTS = [
    request(span('é { }{"resourceSpans" }{')),
    request(otlp.log("words")),
    ExportMetricsServiceRequest(resource_metrics=[{"scope_metrics": [{"metrics": [METRIC]}]}]),
    request(span(), span()),
]
BINARY = [message.SerializeToString() for message in REQUESTS]
LINES = [json.dumps(as_json(message), ensure_ascii=False) for message in REQUESTS]
JSON_LINES = "\n".join(LINES)
PRETTY = "\n".join(json.dumps(as_json(message), indent=2) for message in REQUESTS)


def framed(messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


FORMS = {
    "protobuf": b"".join(BINARY),
    "json lines": JSON_LINES.encode(),
    "pretty": PRETTY.encode(),
    "array": json.dumps([as_json(message) for message in REQUESTS], indent=0).encode(),
    "bom, crlf, blank lines": ("\n" + JSON_LINES.replace("\n", "\r\n \r\n")).encode("utf-8-sig"),
    "leading blank line": f"\n{JSON_LINES}\n\n".encode(),
    "joined files": b"".join(f"{line}\n".encode("utf-8-sig") for line in LINES),
    "joined with no line break": "".join(LINES).encode(),
    "joined with no line break, with marks": b"".join(line.encode("utf-8-sig") for line in LINES),
    "pretty, joined with no line break": PRETTY.replace("}\n{", "}{").encode(),
    "utf-16": PRETTY.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": JSON_LINES.encode("utf-16-be"),
    "gzip": gzip.compress(JSON_LINES.encode("utf-16")),
    "gzip members": b"".join(map(gzip.compress, BINARY)),
    "zstd": zstandard.compress(JSON_LINES.encode()),
    "file exporter, protobuf": framed(BINARY),
    "file exporter, protobuf, zstd": framed(map(zstandard.compress, BINARY)),
    "file exporter, json, zstd": framed(zstandard.compress(line.encode()) for line in LINES),
    "file exporter, zstd stream": zstandard.compress(framed(BINARY)),
}


def imported(data, content, *flags):
    (file := data.parent / "input").write_bytes(content)
    return cli("import", file, "--data", data, *flags)


def counts(result):
    return tuple(result.json[key] for key in ("accepted", "duplicates", "rejected"))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records(data, form):
    result = imported(data, FORMS[form], "--json")
    assert (result.code, counts(result), result.json["metric_points_dropped"]) == (0, (4, 0, 0), 1)
    assert sorted(record.kind for record in records_in(data)) == [KIND_SPAN] * 3 + [KIND_LOG]
    assert counts(imported(data, FORMS["protobuf"], "--json")) == (0, 4, 0)


@pytest.mark.parametrize(
    ("content", "accepted", "message"),
    [
        (f"{LINES[0]}\n\n{LINES[1][:40]}\n{LINES[3]}".encode(), 3, "input, line 3: This is not valid JSON"),
        (f"oops\n{LINES[0]}".encode(), 1, "input, line 1: This is not valid JSON"),
        (
            PRETTY.replace('"resource": {', '"resource" {', 1).encode(),
            3,
            "input, line 4: This is not valid JSON",
        ),
        (f'{LINES[0]}\n{{"data": []}}'.encode(), 1, "line 2: This JSON is not OTLP"),
        (
            json.dumps(as_json(request(span(), span(span_id=b"x")))).encode(),
            1,
            "line 1: 1 rejected: a span id",
        ),
        (FORMS["protobuf"][:-5], 2, "message 4: The protobuf is damaged or cut short"),
        (framed(BINARY)[:-5], 2, "message 4: The file ends in the middle"),
        (gzip.compress(f"{JSON_LINES}\n".encode())[:-4], 4, "The gzip data is damaged or cut short"),
        (FORMS["zstd"][:-4], 0, "The zstd data is damaged or cut short"),
        (f"[\n{LINES[0]},\n{LINES[3]},\n".encode(), 3, "line 1: The array that opens here never closes"),
        (b"name,value\na,1\n", 0, "This is not OTLP"),
        (b"\x89PNG\r\n\x1a\n\0\0", 0, "This is not OTLP"),
        (b"{}", 0, "No span, log record or metric was found"),
        (b"[]", 0, "No span, log record or metric was found"),
        (b'{"resourceSpans": [{"librarySpans": [{"spans": [{}]}]}]}', 0, "No span, log record or metric"),
        (b'{"batches": []}', 0, "No span, log record or metric was found"),
        (b'{"data": [], "errors": null}', 0, "No span, log record or metric was found"),
        (b'{"data": null, "errors": [{"code": 404}]}', 0, "Jaeger's answer lists `errors`"),
        (f'{{"trace": {LINES[0]}, "status": "PARTIAL"}}'.encode(), 1, "only part of the trace"),
        (f"[{LINES[0]}, 7, {LINES[3]}]".encode(), 3, "This JSON is not OTLP"),
        (b"", 0, "The file is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_part_is_named_and_the_rest_is_recorded(data, content, accepted, message):
    result = imported(data, content, "--json")
    assert (result.code, counts(result)) == (2, (accepted, 0, 1)) and message in result.stderr


@pytest.mark.parametrize("before", ["", LINES[3]], ids=["alone", "joined to another"])
def test_a_request_over_the_limit_is_skipped(data, tmp_path, before):
    (config := tmp_path / "config.toml").write_text("[limits]\nrequest_bytes = 2000")
    large = json.dumps(as_json(request(span(attributes={"text": "x" * 9000}))))
    result = imported(data, f"{before}{large}\n{LINES[0]}".encode(), "--config", config)
    assert "line 1: One request is over 2,000 bytes" in result.stderr
    assert result.stdout == "1 accepted, 0 duplicates, 1 rejected.\n"


@pytest.mark.parametrize("as_array", [False, True])
def test_a_pretty_printed_file_may_be_larger_than_a_request(data, tmp_path, as_array):
    (config := tmp_path / "config.toml").write_text("[limits]\nrequest_bytes = 2000")
    requests = [as_json(request(span(attributes={"text": "x" * size}))) for size in (1, 9000, 1, 1, 1)]
    logs = as_json(request(otlp.log("words")))
    joined = {"resourceSpans": [sent["resourceSpans"][0] for sent in requests]}
    joined["resourceLogs"] = logs["resourceLogs"] + as_json(request(otlp.log("more")))["resourceLogs"]
    text = json.dumps([requests[0], joined] if as_array else joined, indent=2)
    result = imported(data, text.encode(), "--config", config, "--json")
    assert counts(result) == (6, int(as_array), 1) and "One request is over 2,000 bytes" in result.stderr


def test_a_missing_file_is_refused_before_anything_is_made(data, tmp_path):
    result = cli("import", tmp_path / "absent", "--data", data)
    assert result.code == 2 and "does not exist" in result.stderr and not data.exists()


def test_a_terminal_gets_a_progress_bar(data, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    result = imported(data, FORMS["pretty"], "--json")
    assert "━" in result.stderr and counts(result) == (4, 0, 0)


def test_standard_input(data):
    assert counts(cli("import", "-", "--data", data, "--json", stdin=JSON_LINES)) == (4, 0, 0)


def test_import_goes_through_a_running_server(server):
    assert counts(imported(server.data, FORMS["gzip"], "--json")) == (4, 0, 0)
    assert len(records_in(server.data)) == 4


def test_memory_does_not_grow_with_the_file(tmp_path):
    line = json.dumps(as_json(request(span(attributes={"text": "x" * 20_000})))) + "\n"
    (file := tmp_path / "large.gz").write_bytes(gzip.compress(line.encode() * 1000, 1))
    tracemalloc.start()
    try:
        with file.open("rb") as opened:
            assert sum(1 for _ in read_documents(opened, 64 << 20)) == 1000
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()
