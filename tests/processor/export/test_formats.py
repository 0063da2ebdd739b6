import csv
import io
import json
import re

import jsonschema
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.export.exporting import MEDIA_TYPES
from flight_recorder_processor.export.formats.cef import cef_line
from flight_recorder_processor.export.formats.csv import csv_row
from flight_recorder_processor.export.formats.ocsf import OCSF_VERSION, ocsf_json
from flight_recorder_processor.export.formats.size_limit import fit
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.sealing.sealer import Sealer
from flight_recorder_processor.status_events.recording import record_event
from flight_recorder_proto.record_pb2 import Record
from flight_recorder_proto.vocabulary.kinds import KINDS_BY_NAME
from tests.support import otlp
from tests.support.cli import cli
from tests.support.destinations import QUERY, RUN, SEAL_AT_ONCE, HttpStub, forward, record_run, recorded_run
from tests.support.environment import shared_data

STAMP = {
    "seq": 1,
    "time": "2026-12-01T16:02:45.000000000Z",
    "kind": "outcome",
    "log": "log",
    "hash": "sha256:00",
}
awkward = st.lists(
    st.sampled_from([*'\\=|\n\r n";,+-@\t\0\x1b\u2028é', " suser=", "CEF:0|"]), min_size=1
).map("".join)


@pytest.fixture(scope="module")
def validate():
    schema = OcsfJsonSchemaEmbedded(get_ocsf_schema(version=OCSF_VERSION))
    return jsonschema.Draft202012Validator(schema.get_class_schema("api_activity", profiles=[])).validate


def events_of(data):
    return [
        json.loads(line) for line in cli("export", "--format", "ocsf", "--data", data).stdout.splitlines()
    ]


def test_a_run_in_ocsf_passes_the_schema(run, data, validate):
    events = {event["metadata"]["event_code"]: event for event in events_of(data)}
    for event in events.values():
        validate(event)
    assert [events[kind]["activity_name"] for kind in ("reads", "intent", "outcome")] == [
        "Read",
        "intent",
        "Update",
    ]
    assert events["outcome"]["actor"] == {"app_name": "agt_release", "user": {"uid": "usr_42"}}
    assert (events["policy_denial"]["status_id"], events["policy_denial"]["severity"]) == (2, "Medium")
    assert events["manifest"]["resources"][1]["uid"] == "sha256:" + "11" * 32
    assert QUERY not in json.dumps(events)
    with pytest.raises(jsonschema.ValidationError):
        validate(events["outcome"] | {"not_ocsf": 1})


def test_every_kind_passes_the_schema_with_no_optional_field(validate):
    for kind in KINDS_BY_NAME:
        validate(json.loads(ocsf_json(STAMP | {"kind": kind})))


def test_real_spans_pass_the_schema(recorder, data, validate):
    otlp.ingest(
        recorder, ExportTraceServiceRequest.FromString(shared_data("corpus/pydantic-ai.pb").read_bytes())
    )
    events = events_of(data)
    assert any("resources" in event for event in events)
    for event in events:
        validate(event)


def test_no_erasable_text_or_content_leaves_by_default_in_any_format(data):
    data.mkdir(mode=0o700)
    (data / "config.toml").write_text(f"{SEAL_AT_ONCE}[privacy]\ncapture_content = true")
    with open_recorder(load_config(data=data)) as recorder:
        record_run(recorder)
        claims = {"user.id": "canary@example.com", "gen_ai.input.messages": "canary prompt"}
        search = otlp.tool_span("search_docs", {"query": "canary query"}, attributes=claims)
        otlp.ingest(recorder, search)
        event = {"source": "ci", "event_type": "built", "summary": "canary", "metadata": {"a": "canary"}}
        record_event(recorder, OPERATOR, json.dumps(event | {"actor": "canary2@example.com"}).encode())
        Sealer(recorder).step()

        def sent(table):
            with HttpStub(take) as stub:
                forward(recorder, f'{table}\nurl = "{stub.url}"')
            return b"".join(request.body for request in stub.taken).decode("latin-1")

        def take(request):
            items = [{"create": {"status": 201}}] * (request.body.count(b"\n") // 2)
            return 200, json.dumps({"code": 0, "items": items}).encode(), otlp.JSON

        types = ['"otlp"', '"zipkin"', '"opensearch"', '"webhook"\nsecret = { env = "HOME" }']
        types.append('"splunk"\ntoken = { env = "HOME" }')
        outputs = [sent(f"type = {type}") for type in types]
        asked = sent('type = "otlp"\nname = "asks"\nerasable = true')
    outputs += [cli("export", "--format", format, "--data", data).stdout for format in MEDIA_TYPES]
    assert all(text in asked for text in (QUERY, "canary query", "canary prompt", "canary2@example.com"))
    for output in outputs:
        assert "search_docs" in output and "canary" not in output and QUERY not in output


def parse_cef(line):
    """As the CEF standard reads a line: a key is the word before an equals sign that is not escaped."""
    *header, extension = line.split("|", 7)
    pieces = [""]
    for token in re.findall(r"\\.|.", extension, re.S):
        if token == "=":
            pieces.append("")
        else:
            pieces[-1] += {"\\n": "\n", "\\r": "\r"}.get(token, token[-1])
    keys = [piece.rpartition(" ")[2] for piece in pieces[:-1]]
    values = [piece.rpartition(" ")[0] for piece in pieces[1:-1]] + pieces[-1:]
    return header, list(zip(keys, values, strict=True))


@given(awkward)
@example("x\\")
def test_recorded_text_forges_no_cef_field(text):
    def line_with(value):
        fields = {"purpose": value, "call": {"tool": value}, "writes": [{"path": value}]}
        return cef_line(STAMP | fields).decode()

    (header, fields), (honest_header, honest_fields) = parse_cef(line_with(text)), parse_cef(line_with("x"))
    assert line_with(text).isprintable()
    assert (header, [key for key, _ in fields]) == (honest_header, [key for key, _ in honest_fields])
    assert json.loads(dict(fields)["frRecord"])["writes"] == [{"path": text}]
    if text.replace("\n", "").replace("\r", "").isprintable():
        assert dict(fields)["cs3"] == text


@given(st.lists(awkward, min_size=1, max_size=3), st.sampled_from(",;\t"))
@example(["=1+1", " @x", "a;=1"], ";")
def test_no_csv_cell_can_become_a_formula(cells, delimiter):
    text = csv_row(["1", *cells]).decode()
    assert len(text.splitlines()) == 1 and len(next(csv.reader([text]))) == len(cells) + 1
    for cell in next(csv.reader([text], delimiter=delimiter)):
        assert not cell.lstrip().startswith(("=", "+", "-", "@"))


def test_csv_has_a_row_for_each_resource(data):
    with recorded_run(data, paths=["=cmd()", "b.md"]):
        text = cli("export", "--format", "csv", "--run", RUN, "--kind", "reads", "--data", data).stdout
    rows = [(row["path"], row["external"], row["principal"]) for row in csv.DictReader(io.StringIO(text))]
    assert rows == [
        ("https://example.com/page", "true", "agt_release"),
        ("'=cmd()", "false", "agt_release"),
        ("b.md", "false", "agt_release"),
    ]


@given(
    st.lists(st.sampled_from([1, 40, 700, 9000]), max_size=30),
    st.sampled_from([0, 100, 20_000]),
    st.sampled_from([2048, 8000]),
)
def test_every_part_fits_and_no_entry_is_lost(lengths, purpose, limit):
    reads = [{"path": f"{number}:" + "é" * length} for number, length in enumerate(lengths)]
    parts = fit(STAMP | {"reads": reads, "purpose": "p" * purpose}, ocsf_json, limit)
    events = [json.loads(part) for part in parts]
    assert all(len(part) <= limit for part in parts)
    assert len({event["metadata"]["uid"] for event in events}) == len(events)
    found = [(resource["name"], event) for event in events for resource in event.get("resources", ())]
    for read, (name, event) in zip(reads, found, strict=True):
        assert name == read["path"] or (event["unmapped"]["truncated"] and read["path"].startswith(name[:-1]))


@pytest.mark.parametrize(
    "table",
    [
        'type = "otlp"',
        'type = "zipkin"',
        'type = "webhook"\nsecret = { env = "PATH" }',
    ],
)
def test_no_value_that_a_sender_may_choose_stops_forwarding(recorder, table):
    largest, text = 2**64 - 1, "\U0001f600\0" * 3000
    access = {"path": text, "ranges": [{"start": largest}] * 500, "count": largest, "time_unix_nano": largest}
    records = [
        Record(
            kind=kind,
            run=text,
            trace_id=b"short",
            span_id=bytes(8),
            start_time_unix_nano=largest,
            end_time_unix_nano=1,
            provenance={"purpose": text, "service": text[:200]},
            call={"tool": text, "result": 99},
            reads=[access, {}],
            writes=[access],
            retrieval={"hits": [{"score": float("inf")}] * 500},
        )
        for kind in ("KIND_READS", "KIND_INTENT", "KIND_COMMIT", "KIND_STATUS")
    ]
    recorder.writer.append([NewRecord(record.SerializeToString()) for record in records])
    with HttpStub() as stub:
        cursor = forward(recorder, f'{table}\nurl = "{stub.url}"\nerasable = true\nmax_record_bytes = 2048')
    assert (cursor.position(), cursor.set_aside()) == (recorder.writer.size, [])
    parents = {b"", *(span.span_id for span in stub.spans)}
    assert all(len(span.trace_id) == 16 and span.parent_span_id in parents for span in stub.spans)
    for format in ("jsonl", "ocsf", "cef", "csv"):
        assert cli("export", "--format", format, "--data", recorder.config.data).code == 0
