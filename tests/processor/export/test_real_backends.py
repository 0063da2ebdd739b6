import json
import subprocess
from hashlib import sha256

import pytest

from flight_recorder_processor.export.forwarding.interface import Hold
from tests.support import backends, otlp, plain_http
from tests.support.cli import cli
from tests.support.collector import collector, exporting_to
from tests.support.destinations import (
    ROOT_SPAN,
    SEAL_AT_ONCE,
    TRACE,
    HttpStub,
    forward,
    forwarder_for,
    keep_trying,
    recorded_run,
    seqs_of,
    spans_in,
)
from tests.support.environment import BIN, wait_for
from tests.support.server import Server

FORGERY = 'a\n99 <13>1 - host forged - - - x\r\nCEF:0|x|y|1|z|z|10| suser=root \\ act\\=x \\n\u2028\x00"'
MANY_PATHS = [f"src/module_{number}/file.py" for number in range(400)]
AGENT = """
import pathlib
import flight_recorder as fr

@fr.tool
def read_file(path):
    return pathlib.Path(path).read_text()

@fr.tool
def write_file(path, content):
    pathlib.Path(path).write_text(content)

with fr.run(principal="agt_release"):
    write_file("notes.md", read_file("plan.md"))
"""


@pytest.fixture(scope="module")
def jaeger():
    with backends.jaeger() as urls:
        yield urls


def test_a_real_agents_run_is_read_back_from_jaeger_with_its_manifest(jaeger, data, tmp_path):
    zipkin, query = jaeger
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "plan.md").write_text("the private plan")

    def whole_trace():
        traces = plain_http.get(f"{query}/api/traces?service=writer&operation=read_manifest").json()["data"]
        spans = {span["operationName"]: span for trace in traces or () for span in trace["spans"]}
        return spans if "execute_tool write_file" in spans else None

    with Server(data, config=f'{SEAL_AT_ONCE}[[destination]]\ntype = "zipkin"\nurl = "{zipkin}"') as server:
        environment = server.agent_environment(OTEL_SERVICE_NAME="writer")
        command = [BIN / "opentelemetry-instrument", "python", "agent.py"]
        subprocess.run(command, env=environment, cwd=tmp_path, check=True)
        spans = wait_for(whole_trace, "the trace")
    tags = {tag["key"]: tag["value"] for tag in spans["read_manifest"]["tags"]}
    [entry] = json.loads(tags["flight_recorder.reads"])
    assert entry["path"].endswith("plan.md")
    assert entry["sha256"] == f"sha256:{sha256(b'the private plan').hexdigest()}"
    assert len({span["traceID"] for span in spans.values()}) == 1 and "private plan" not in json.dumps(spans)


def test_jaeger_shows_a_runs_intent_approval_and_manifest(jaeger, run):
    zipkin, query = jaeger
    with pytest.raises(Hold, match="HTML page"):
        forward(run, f'type = "otlp"\nurl = "{query}"')
    assert not forward(run, f'type = "zipkin"\nurl = "{zipkin}"').set_aside()

    def whole_trace():
        found = plain_http.get(f"{query}/api/traces/{TRACE.hex()}").json()["data"]
        return found and len(found[0]["spans"]) == 10 and found[0]["spans"]

    spans = {span["operationName"]: span for span in wait_for(whole_trace, "the trace")}
    tags = {name: {tag["key"]: tag["value"] for tag in span["tags"]} for name, span in spans.items()}
    reads = json.loads(tags["read_manifest"]["flight_recorder.reads"])
    assert [entry["path"] for entry in reads] == ["https://example.com/page", "docs/plan.md"]
    assert tags["gate_decision allow"]["flight_recorder.decision.by"] == "usr_42"
    assert json.loads(tags["intent write_file notes.md"]["flight_recorder.expected_writes"]) == [
        {"path": "notes.md"}
    ]
    assert spans["read_manifest"]["references"][0]["spanID"] == ROOT_SPAN.hex()


def test_the_collectors_receiver_accepts_spans_facts_and_logs(run):
    with HttpStub() as behind, collector(exporting_to(behind.url)) as front:
        otlp.ingest(run, otlp.log("text"))
        for name, url in front.urls.items():
            cursor = forward(run, f'type = "otlp"\nname = "{name}"\nurl = "{url}"')
            assert (cursor.position(), cursor.set_aside()) == (run.writer.size, [])
        wait_for(
            lambda: sorted(seqs_of(behind.spans)) == sorted([*range(1, 11)] * 2), "every span, both ways"
        )


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_rotel_accepts_and_passes_on_everything(run, transport):
    otlp.ingest(run, otlp.log("text"))
    with HttpStub() as behind, backends.rotel(behind.url) as urls:
        assert not forward(run, f'type = "otlp"\nurl = "{urls[transport]}"').set_aside()
        wait_for(lambda: set(seqs_of(behind.spans)) == set(range(1, 11)), "the spans")
        wait_for(lambda: any(request.path == "/v1/logs" for request in behind.taken), "the log event")


@pytest.mark.parametrize(("format", "secure"), [("ocsf", False), ("cef", False), ("ocsf", True)])
def test_rsyslog_holds_every_record_and_no_forged_one(data, tmp_path, certificate, format, secure):
    """The manifest is far larger than rsyslog's limit, past which it would start a new message."""
    with (
        recorded_run(data, paths=[FORGERY, *MANY_PATHS], purpose=FORGERY) as run,
        backends.rsyslog(tmp_path, certificate if secure else None) as (url, file),
    ):
        trust = f'ca_file = "{certificate[0]}"' if secure else ""
        forward(run, f'type = "syslog"\nurl = "{url}"\nformat = "{format}"\n{trust}')
        wait_for(lambda: all(file.read_text().count(f'"{path}"') == 2 for path in MANY_PATHS[-3:]), "the end")
    lines = [line.split("|", 2) for line in file.read_text().splitlines()]
    assert {app for app, _, _ in lines} == {"flight-recorder"}
    if format == "cef":
        assert all(text.startswith("CEF:0|Flight Recorder|") and text.endswith("}") for _, _, text in lines)
        seqs = {int(text.split(" externalId=")[1].split()[0]) for _, _, text in lines}
    else:
        events = [json.loads(text) for _, _, text in lines]
        seqs = {event["metadata"]["sequence"] for event in events}
        parts = [event for event in events if event["metadata"]["event_code"] == "manifest"]
        assert [part["unmapped"]["part"] for part in parts] == list(
            range(1, parts[0]["unmapped"]["parts"] + 1)
        )
        names = [resource["name"] for part in parts for resource in part["resources"]]
        assert sorted(names) == sorted(["https://example.com/page", FORGERY, *MANY_PATHS])
    assert seqs == set(range(11))


@pytest.fixture(scope="module")
def opensearch():
    with backends.opensearch() as url, plain_http.client(base_url=url) as client:
        yield client


def sequences(opensearch, index):
    opensearch.post(f"/{index}/_refresh").raise_for_status()
    hits = opensearch.get(f"/{index}/_search?size=1000").json()["hits"]["hits"]
    return sorted(hit["_source"]["metadata"]["sequence"] for hit in hits)


def test_opensearch_holds_every_record_once_after_a_replay(data, opensearch):
    table = f'type = "opensearch"\nurl = "{opensearch.base_url}"\ntimeout_seconds = 120'
    with recorded_run(data, purpose="2026-01-01") as run:
        # Left to dynamic mapping, each of these would make the index refuse the next.
        for value in (1, 2.5, True, {"a": 1}):
            otlp.ingest(run, otlp.span(attributes={"x": value, "x.y": 1, "flight_recorder.purpose": "text"}))
        assert not forward(run, table).set_aside()
        assert cli("destinations", "replay", "opensearch", "--from", 0, "--data", data).code == 0
        assert not forward(run, table).set_aside()
        assert sequences(opensearch, "flight-recorder") == list(range(run.writer.size))


def test_opensearch_refusing_a_document_sets_it_aside_but_a_closed_index_holds(run, opensearch):
    mapping = {"properties": {"unmapped.decision.rule": {"type": "long"}}}
    opensearch.put("/strict", json={"mappings": mapping}).raise_for_status()
    table = f'type = "opensearch"\nurl = "{opensearch.base_url}"\nindex = "strict"\ntimeout_seconds = 120'
    [denial] = forward(run, table).set_aside()
    assert (denial.first_seq, denial.last_seq) == (6, 6) and "mapper_parsing_exception" in denial.reason
    assert sequences(opensearch, "strict") == [seq for seq in range(11) if seq != 6]

    opensearch.post("/strict/_close").raise_for_status()
    otlp.ingest(run, otlp.span())
    with pytest.raises(Hold, match="closed"):
        forward(run, table)


def test_a_data_stream_takes_every_record_and_one_that_takes_none_holds_with_the_cause(run, opensearch):
    for name, field in (("stream", "@timestamp"), ("odd", "seen_at")):
        template = {"index_patterns": [name], "data_stream": {"timestamp_field": {"name": field}}}
        opensearch.put(f"/_index_template/{name}", json=template).raise_for_status()
    table = f'type = "opensearch"\nurl = "{opensearch.base_url}"\ntimeout_seconds = 120\n'
    assert not forward(run, f'{table}index = "stream"').set_aside()
    assert opensearch.get("/_data_stream/stream").json()["data_streams"]
    assert sequences(opensearch, "stream") == list(range(11))
    hits = opensearch.get("/stream/_search?sort=@timestamp").json()["hits"]["hits"]
    assert [hit["sort"] for hit in hits] == [[hit["_source"]["time"]] for hit in hits]

    with forwarder_for(run, f'{table}index = "odd"\nname = "odd"') as forwarder:
        with pytest.raises(Hold, match=r"seen_at.*, which led to mapper_parsing_exception"):
            forwarder.deliver()
        assert (forwarder.cursor.position(), forwarder.cursor.set_aside()) == (0, [])


def test_a_wrong_tenant_holds_behind_a_collector_that_takes_no_logs(recorder):
    for _ in range(3):
        otlp.ingest(recorder, otlp.span())
        otlp.ingest(recorder, otlp.log("text"))
    direct = {"sending_queue": {"enabled": False}, "retry_on_failure": {"enabled": False}}
    stub = HttpStub(lambda request: (400, b"invalid tenant id", {}))
    with stub, collector(exporting_to(stub.url, ["traces"], **direct)) as between:
        for name, url in between.urls.items():
            with forwarder_for(recorder, f'type = "otlp"\nname = "{name}"\nurl = "{url}"') as forwarder:
                assert keep_trying(forwarder, 10) == (0, []) and "400" in forwarder.failure.reason


def test_a_wrong_tenant_behind_the_collector_holds_and_a_bad_span_does_not(run):
    """The Collector answers an empty request itself, and passes on what its backend says to the rest."""
    tenant = []

    def backend(request):
        if not tenant:
            return 400, b"invalid tenant id", {}
        return (500, b"", {}) if 1 in seqs_of(spans_in([request.body])) else None

    direct = {"sending_queue": {"enabled": False}, "retry_on_failure": {"enabled": False}}
    with HttpStub(backend) as stub, collector(exporting_to(stub.url, **direct)) as between:
        for name, url in between.urls.items():
            tenant.clear()
            table = f'type = "otlp"\nname = "{name}"\nurl = "{url}"'
            with forwarder_for(run, table) as forwarder:
                assert keep_trying(forwarder, 3) == (0, []) and "400" in forwarder.failure.reason
            tenant.append("right")
            stub.taken.clear()
            with forwarder_for(run, table) as forwarder:
                assert keep_trying(forwarder) == (11, [1])
            assert seqs_of(stub.spans) == list(range(2, 11))
