"""The shared loop and OTLP, against destinations that misbehave on request."""

import dataclasses
import logging
import time
from unittest import mock

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from prometheus_client import generate_latest

from flight_recorder_processor.base.callers import LOCAL_SENDER
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.metrics import REGISTRY
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.doctor.destinations import checks
from flight_recorder_processor.export.forwarding.cursors import positions
from flight_recorder_processor.export.forwarding.interface import Hold
from flight_recorder_processor.export.forwarding.jobs import jobs
from flight_recorder_processor.export.forwarding.operations import with_forwards
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.ingest.outcome import Outcome
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.sealing.sealer import Sealer
from flight_recorder_proto.record_pb2 import Record
from tests.support import otlp
from tests.support.certificates import make_identities
from tests.support.cli import cli
from tests.support.destinations import (
    QUERY,
    ROOT_SPAN,
    RUN,
    SEAL_AT_ONCE,
    TRACE,
    GrpcStub,
    HttpStub,
    configure,
    forward,
    forwarder_for,
    recorded_run,
    seqs_of,
    spans_in,
)
from tests.support.environment import free_port, shared_data

EVERY_SPAN = list(range(1, 11))
PROTOBUF = otlp.PROTOBUF


def to(stub, extra=""):
    return f'type = "otlp"\nurl = "{stub.url}"\n{extra}'


@pytest.mark.parametrize("kind", [HttpStub, GrpcStub])
def test_a_span_keeps_its_ids_resource_and_scope_and_gains_its_place_in_the_log(recorder, kind):
    sent = otlp.request(otlp.span("work", {"gen_ai.usage.input_tokens": 7}, parent_span_id=b"p" * 8))
    sent.resource_spans[0].scope_spans[0].scope.name = "their.library"
    [stored] = otlp.ingest(recorder, sent)
    with kind() as stub:
        forward(recorder, to(stub))
    received = ExportTraceServiceRequest.FromString(getattr(stub.taken[0], "body", stub.taken[0]))
    span = received.resource_spans[0].scope_spans[0].spans[0]
    assert otlp.plain(span.attributes[1:]) == {
        "flight_recorder.seq": 1,
        "flight_recorder.hash": f"sha256:{stored.hash.hex()}",
        "flight_recorder.prev_hash": f"sha256:{stored.record.prev_hash.hex()}",
        "flight_recorder.log": stored.log.origin,
    }
    del span.attributes[1:]
    assert received == sent


def test_facts_and_the_manifest_are_spans_of_the_runs_trace(run):
    with HttpStub() as stub:
        forward(run, to(stub, 'kinds = ["facts", "manifest"]'))
    assert seqs_of(stub.spans) == EVERY_SPAN[1:]
    assert {(span.trace_id, span.parent_span_id) for span in stub.spans} == {(TRACE, ROOT_SPAN)}
    assert len({span.span_id for span in stub.spans} - {ROOT_SPAN}) == 9
    assert stub.spans[-1].name == "read_manifest"
    assert otlp.plain(stub.spans[-1].attributes)["flight_recorder.complete"] is True


def test_a_large_manifest_is_split_into_spans_that_fit(data):
    paths = [f"src/{number}.py" for number in range(300)]
    with recorded_run(data, paths=paths) as run, HttpStub() as stub:
        forward(run, to(stub, 'kinds = ["manifest"]\nmax_record_bytes = 8000'))
    assert len({span.span_id for span in stub.spans}) == len(stub.spans) > 5
    assert all(span.ByteSize() <= 8000 for span in stub.spans)
    listed = "".join(otlp.plain(span.attributes)["flight_recorder.reads"] for span in stub.spans)
    assert all(listed.count(f'"{path}"') == 1 for path in paths)


@pytest.mark.parametrize("asks", [False, True])
def test_erasable_text_goes_only_where_it_is_asked_for(run, asks):
    with HttpStub() as stub:
        forward(run, to(stub, f"erasable = {str(asks).lower()}"))
    assert (QUERY.encode() in stub.taken[0].body) is asks


@pytest.mark.parametrize("name", ["otel-genai-langchain.pb", "pydantic-ai.pb"])
def test_no_canary_of_the_corpus_is_forwarded(recorder, name):
    sent = shared_data(f"corpus/{name}").read_bytes()
    otlp.ingest(recorder, ExportTraceServiceRequest.FromString(sent))
    with HttpStub() as stub:
        forward(recorder, to(stub))
    assert b"canary" in sent.lower() and len(stub.spans) == len(spans_in([sent]))
    assert b"canary" not in b"".join(request.body for request in stub.taken).lower()


def test_log_events_go_as_logs(recorder):
    otlp.ingest(recorder, otlp.log("text", severity_number=9))
    with HttpStub() as stub:
        forward(recorder, f'type = "otlp"\nurl = "{stub.url}/otlp/v1/traces"')
    [request] = stub.taken
    [log] = ExportLogsServiceRequest.FromString(request.body).resource_logs[0].scope_logs[0].log_records
    assert (request.path, log.severity_number, seqs_of([log])) == ("/otlp/v1/logs", 9, [1])


def test_a_backend_without_logs_still_gets_the_traces(recorder):
    for item in (otlp.span(), otlp.log("text"), otlp.span()):
        otlp.ingest(recorder, item)
    with GrpcStub() as stub:
        [entry] = forward(recorder, to(stub)).set_aside()
    assert seqs_of(stub.spans) == [1, 3]
    assert entry[:3] == (2, 2, 1) and "no logs" in entry.reason


def pass_on(source, target):
    """Seals and forwards what `source` has, and returns what `target` made of it."""
    while Sealer(source).step():
        pass
    outcome = Outcome()
    with HttpStub() as stub:
        forward(source, to(stub))
    for request in stub.taken:
        outcome = Intake(target).accept_otlp("traces", LOCAL_SENDER, request.body)
    return outcome


def test_a_recorder_refuses_what_it_forwarded_itself(run):
    size, outcome = run.writer.size, pass_on(run, run)
    assert [("leads back to it" in reason, count) for reason, count in outcome.reasons.items()] == [
        (True, 10)
    ]
    assert run.writer.size == size


def test_a_second_recorder_does_not_take_a_run_with_a_gap_for_complete(recorder, tmp_path):
    fact = Record(
        kind="KIND_READS", run=RUN, reads=[{"path": "a.md"}], gaps=[{"reason": "REASON_SUBPROCESS"}]
    )
    recorder.writer.append([NewRecord(fact.SerializeToString())])
    with open_recorder(load_config(data=tmp_path / "other")) as other:
        pass_on(recorder, other)
    manifest = cli("manifest", RUN, "--data", tmp_path / "other", "--json").json
    assert not manifest["complete"] and "dropped_attributes" in [gap["reason"] for gap in manifest["gaps"]]


def test_two_recorders_that_forward_to_each_other_come_to_rest(run, tmp_path):
    (tmp_path / "other.toml").write_text(SEAL_AT_ONCE)
    with open_recorder(load_config(tmp_path / "other.toml", tmp_path / "other")) as other:
        assert pass_on(run, other).accepted == 10
        entries = cli("manifest", RUN, "--data", other.config.data, "--json").json["entries"]
        assert {entry["path"] for entry in entries} == {"https://example.com/page", "docs/plan.md"}
        added = [pass_on(other, run).accepted + pass_on(run, other).accepted for _ in range(5)]
    assert added[-2:] == [0, 0]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ((401, b"", {}), "credentials"),
        ((404, b"", {}), "address"),
        ((302, b"", {"Location": "/login"}), "Redirects"),
        ((500, b"", {}), "500"),
        ((400, b"Client sent an HTTP request to an HTTPS server.", {}), "HTTPS server"),
        ((413, b"", {}), "unless it takes others"),
        ((200, b"<!DOCTYPE html><p>Sign in", {"Content-Type": "text/html"}), "HTML page"),
        ((200, b"<html></html>", PROTOBUF), "HTML page"),
        ((200, b"welcome", {"Content-Type": "text/plain"}), "not a delivery"),
        ((200, b"\xff\xff", PROTOBUF), "not OTLP"),
    ],
)
def test_a_fault_of_the_destination_holds_the_cursor(run, reply, reason):
    with HttpStub(lambda request: reply) as stub:
        with pytest.raises(Hold, match=reason):
            forward(run, to(stub))
        [status] = cli("destinations", "--data", run.config.data, "--json").json["destinations"]
        assert status["cursor"] <= 1 and reason in status["error"] and not status["set_aside"]
        stub.answer, stub.taken = lambda request: None, []
        assert forward(run, to(stub)).failure() is None
    assert seqs_of(stub.spans) == EVERY_SPAN


@pytest.mark.parametrize(
    "code", ["UNAVAILABLE", "UNAUTHENTICATED", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "INTERNAL"]
)
def test_a_grpc_fault_holds_the_cursor(run, code):
    stub = GrpcStub(lambda body, context: context.abort(grpc.StatusCode[code], "not now"))
    with stub, pytest.raises(Hold, match=code):
        forward(run, to(stub))


def test_the_wait_that_a_destination_asks_for_is_kept(run):
    def slow_down(body, context):
        status = Status()
        status.details.add().Pack(RetryInfo(retry_delay={"seconds": 200}))
        context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "message too large for now")

    with GrpcStub(slow_down) as stub, pytest.raises(Hold) as held:
        forward(run, to(stub))
    assert held.value.retry_after_seconds == 200

    stub = HttpStub(lambda request: (429, b"", {"Retry-After": "200"}))
    with stub, forwarder_for(run, to(stub)) as forwarder:
        forwarder.step()
        for seconds, attempts in ((100, 1), (201, 2)):
            with mock.patch("time.monotonic", return_value=time.monotonic() + seconds):
                forwarder.step()
            assert stub.attempts == attempts


def state_of(recorder):
    """What `destinations` says, and the count that a newly started server would publish."""
    [status] = cli("destinations", "--data", recorder.config.data, "--json").json["destinations"]
    jobs(dataclasses.replace(recorder, config=load_config(data=recorder.config.data)))
    gauge = REGISTRY.get_sample_value(
        "flight_recorder_destination_set_aside_records", {"destination": "otlp"}
    )
    return status["state"], gauge


def test_a_refused_record_is_set_aside_visibly_and_can_be_replayed(run):
    data, refusal = run.config.data, (400, Status(message="no denials").SerializeToString(), PROTOBUF)
    with HttpStub(lambda request: refusal if b"no-deletes" in request.body else None) as stub:
        forward(run, to(stub))
        assert seqs_of(stub.spans) == [seq for seq in EVERY_SPAN if seq != 6]
        assert "set aside seq 6: " in (shown := cli("destinations", "--data", data).stdout)
        assert "no denials" in shown and "1 record set aside" in shown and "up to date" not in shown
        assert state_of(run) == ("set_aside", 1)
        [check] = checks(configure(run, to(stub)), run.store)
        assert check.level == "warning" and "replay otlp --from 6" in check.fix

        stub.answer, stub.taken = lambda request: None, []
        assert cli("destinations", "replay", "otlp", "--from", 6, "--data", data).code == 0
        assert state_of(run) == ("behind", 0)
        assert forward(run, to(stub)).set_aside() == []
        assert state_of(run) == ("up_to_date", 0)
    assert seqs_of(stub.spans) == [6, 7, 8, 9, 10]


def test_a_partial_success_is_noted_and_never_sent_again(run):
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "too old"})
    with HttpStub(lambda request: (200, partial.SerializeToString(), PROTOBUF)) as stub:
        cursor = forward(run, to(stub))
    assert stub.attempts == 1 and cursor.set_aside()[0][:4] == (1, 10, 2, "too old")
    assert cli("destinations", "dismiss", "otlp", "--data", run.config.data).code == 0
    assert cursor.set_aside() == []


def test_batches_are_cut_by_bytes(recorder):
    otlp.ingest(recorder, *(otlp.span() for _ in range(200)))
    with HttpStub() as stub:
        forward(recorder, to(stub, "max_batch_bytes = 8192"))
    assert len(stub.spans) == 200 and all(len(request.body) < 8192 * 1.05 for request in stub.taken)


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_a_batch_refused_for_its_size_is_split(recorder, transport):
    otlp.ingest(recorder, *(otlp.span() for _ in range(200)))
    http = transport == "http"
    stub = (
        HttpStub(lambda r: (413, b"", {}) if len(r.body) > 5000 else None)
        if http
        else GrpcStub(max_bytes=5000)
    )
    with stub:
        assert forward(recorder, to(stub)).set_aside() == []
    assert seqs_of(stub.spans) == list(range(1, 201))


def test_a_replay_wins_over_a_delivery_that_is_under_way(run):
    with HttpStub() as stub:
        forward(run, to(stub))
        otlp.ingest(run, otlp.span())
        with forwarder_for(run, to(stub)) as forwarder:
            stub.answer = lambda request: forwarder.cursor.move(3)
            forwarder.deliver()
            assert forwarder.cursor.position() == 3


@pytest.mark.parametrize("kind", [HttpStub, GrpcStub])
def test_tls_and_secret_headers(run, kind, certificate, tmp_path):
    (tmp_path / "token").write_text("\ufeffBearer opened\r\n")
    seen = []

    def remember(request, context=None):
        seen.append(dict(context.invocation_metadata() if context else request.headers)["authorization"])

    with kind(remember, tls=certificate) as stub:
        headers = f'headers.Authorization = {{ file = "{tmp_path}/token" }}\n'
        with pytest.raises(Hold, match=r"(?i)certificate"):
            forward(run, to(stub, headers))
        forward(run, to(stub, f'{headers}ca_file = "{certificate[0]}"'))
    assert seen == ["Bearer opened"]


def test_a_secret_that_is_echoed_reaches_no_log_or_store(run, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("KEY", "Basic opensesame")
    with HttpStub(lambda r: (401, f"no {r.headers['x-key'][6:]} {r.path}".encode(), {})) as stub:
        table = f'type = "otlp"\nurl = "{stub.url}/?code=opensesame2"\nheaders.x-key = {{ env = "KEY" }}'
        with forwarder_for(run, table) as forwarder:
            forwarder.step()
    assert "401" in caplog.text and "opensesame" not in caplog.text + forwarder.cursor.failure().reason

    monkeypatch.setenv("KEY", "opensesame\nx-other: 1")
    with pytest.raises(BadInput, match="x-key must be one line") as refused:
        forward(run, table)
    assert "opensesame" not in str(refused.value)


def test_a_secret_in_a_forward_url_is_shown_nowhere(data, caplog):
    caplog.set_level(logging.DEBUG)
    with HttpStub(lambda request: (404, f"Cannot POST {request.path}".encode(), {})) as stub:
        urls = [f"{stub.url}/hooks/sesame1?sesame%2B2", f"{stub.url}/hooks/sesame3?key=sesame4"]
        config = with_forwards(load_config(data=data), urls)
        with open_recorder(config) as recorder:
            otlp.ingest(recorder, otlp.span())
            for job in jobs(recorder):
                job.step()
            shown = [generate_latest(REGISTRY).decode(), str([*checks(config, recorder.store)]), caplog.text]
    shown.append(cli("destinations", "--data", data, "--json").stdout)
    assert len({destination.label for destination in config.destinations}) == 2
    assert all(f"{stub.url}/~" in text and "sesame" not in text for text in shown)


def test_a_port_of_another_protocol_holds_the_cursor_and_names_the_right_one(run):
    with HttpStub() as http, GrpcStub() as over_grpc:
        for stub, wrong, right in (
            (over_grpc, "http", "grpc"),
            (http, "grpc", "http"),
            (http, "https", "http"),
        ):
            with pytest.raises(Hold, match=f"use {right}://"):
                forward(run, f'type = "otlp"\nurl = "{wrong}://{stub.url.partition("://")[2]}"')


@pytest.mark.parametrize("kind", [HttpStub, GrpcStub])
def test_a_client_certificate_is_presented(run, kind, tmp_path):
    authority, server, client = make_identities(tmp_path, "server", "client")
    with kind(tls=server, client_ca=authority) as stub:
        trusting = to(stub, f'ca_file = "{authority}"\n')
        with pytest.raises(Hold):
            forward(run, trusting)
        forward(run, f'{trusting}cert_file = "{client.cert}"\nkey_file = "{client.key}"')
    assert seqs_of(stub.spans) == EVERY_SPAN


def test_what_prune_waits_for_includes_a_destination_that_never_ran(run):
    store, log = run.store, run.writer.log
    assert positions(run.config, store, log) == {}
    table = f'type = "otlp"\nurl = "http://127.0.0.1:{free_port()}"'
    assert positions(configure(run, table), store, log) == {"otlp": 0}
    assert forward(run, f'{table}\nstart = "now"').position() == 11
    assert positions(configure(run, table), store, log) == {"otlp": 11}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('url = "http://127.0.0.1:1"', "`type`"),
        ('type = "otlp"\nurl = "127.0.0.1:1"', "grpc://"),
        ('type = "otlp"\nurl = "http://me:hidden@127.0.0.1:1"', "credentials"),
        ('type = "otlp"\nurl = "http://127.0.0.1:1"\nkinds = ["spans"]', "'spans' is not a kind"),
        ('type = "syslog"\nurl = "udp://127.0.0.1:1"', "tcp:// or tls://"),
        ('type = "splunk"\nurl = "http://127.0.0.1:1"\ntoken = "hidden"', "token"),
        ('type = "splunk"\nurl = "http://127.0.0.1:1"\ntoken = { env = "UNSET" }', "UNSET is missing"),
        ('type = "otlp"\nurl = "https://127.0.0.1:1"\nca_file = "absent.pem"', "absent.pem"),
        ('type = "jsonl"\ndirectory = "a"\n[[destination]]\ntype = "jsonl"\ndirectory = "b"', "own `name`"),
    ],
)
def test_a_bad_destination_is_refused_with_its_cause(recorder, table, message):
    with pytest.raises(BadInput, match=message) as refused:
        forward(recorder, table)
    assert "hidden" not in str(refused.value)


def test_replay_refuses_what_makes_no_sense(run):
    configure(run, 'type = "jsonl"\ndirectory = "out"')
    unknown = cli("destinations", "replay", "nope", "--from", 0, "--data", run.config.data)
    ahead = cli("destinations", "replay", "jsonl", "--from", 5, "--data", run.config.data)
    assert (unknown.code, ahead.code) == (3, 2)
    assert "There are: jsonl" in unknown.stderr and "would skip" in ahead.stderr
