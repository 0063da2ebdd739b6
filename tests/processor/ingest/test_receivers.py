"""The OTLP protocol, against the real server."""

import gzip
import http.client
import json
import ssl
import threading
import zlib
from contextlib import ExitStack, closing
from unittest import mock

import cramjam
import grpc
import httpx
import msgspec
import pytest
import zstandard
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.testclient import TestClient

from flight_recorder_processor.access.authentication import Authenticator
from flight_recorder_processor.base.callers import LOCAL_SENDER
from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.server.grpc_receiver import serving_grpc
from flight_recorder_processor.web.app import build_app
from flight_recorder_proto.record_pb2 import KIND_INTENT, FactBatch, FactReceipts
from tests.support import otlp
from tests.support.certificates import make_identities
from tests.support.environment import shared_data, wait_for
from tests.support.otlp import JSON, PROTOBUF, as_json, records_in, request, span, stored_in
from tests.support.server import ADMIN_TOKEN, Server

TRACES = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
LOGS = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
LIMITS = (
    "[limits]\nrequest_bytes = 20000\nbytes_in_flight = 30000\nitems_per_request = 5\nconcurrent_requests = 2"
)

http_client = httpx.Client(timeout=60)


def post(server, body, headers=PROTOBUF, signal="traces"):
    return http_client.post(f"{server.url}/v1/{signal}", content=body, headers=headers)


def call(address, body, method=TRACES, credentials=None, **options):
    with (
        grpc.secure_channel(address, credentials)
        if credentials
        else grpc.insecure_channel(address) as channel
    ):
        return channel.unary_unary(method)(body, timeout=60, **options)


def refused_call(*arguments, **options):
    with pytest.raises(grpc.RpcError) as refusal:
        call(*arguments, **options)
    return refusal.value


def body_of(*items):
    return request(*items).SerializeToString()


def times_stored(server, item):
    return sum(record.span_id == item.span_id for record in records_in(server.data))


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("limited") / "data", config=LIMITS) as server:
        yield server


def test_every_encoding_of_a_span_is_the_same_span(live):
    item = span(attributes={"n": 2**53 + 1, "text": "é"})
    body, text = body_of(item), json.dumps(as_json(request(item))).encode()
    halves = zstandard.compress(body[:20]) + zstandard.compress(body[20:])
    answers = [
        post(live, body),
        post(live, iter([body[:9], body[9:]])),
        post(live, gzip.compress(body), PROTOBUF | {"Content-Encoding": "gzip"}),
        post(live, zlib.compress(body), PROTOBUF | {"Content-Encoding": "deflate"}),
        post(live, bytes(cramjam.snappy.compress(body)), PROTOBUF | {"Content-Encoding": "snappy"}),
        post(live, halves, PROTOBUF | {"Content-Encoding": "zstd"}),
    ]
    assert {(a.status_code, a.headers["content-type"], a.content) for a in answers} == {
        (200, "application/x-protobuf", b"")
    }
    answer = post(live, text, {"Content-Type": "Application/JSON; charset=utf-8"})
    assert (answer.status_code, answer.headers["content-type"], answer.json()) == (
        200,
        "application/json",
        {},
    )
    assert (
        call(live.grpc_address, body)
        == call(live.grpc_address, body, compression=grpc.Compression.Gzip)
        == b""
    )
    assert times_stored(live, item) == 1


def test_an_offer_to_upgrade_does_not_cost_the_body(live):
    """Java's HTTP client makes this offer with every first request."""
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    assert post(live, body_of(item := span()), PROTOBUF | offer).status_code == 200
    assert times_stored(live, item) == 1


def test_empty_requests_succeed(live):
    assert post(live, b"").status_code == post(live, b"{}", JSON).status_code == 200
    assert call(live.grpc_address, b"") == b""


def test_a_bad_span_is_a_partial_success(live):
    good = span()
    sent = request(span(trace_id=b"short"), good)
    for answer in (
        post(live, sent.SerializeToString()).content,
        call(live.grpc_address, sent.SerializeToString()),
    ):
        partial = ExportTraceServiceResponse.FromString(answer).partial_success
        assert partial.rejected_spans == 1 and "trace id must be 16 bytes" in partial.error_message
    assert post(live, json.dumps(as_json(sent)), JSON).json()["partialSuccess"]["rejectedSpans"] == "1"
    assert times_stored(live, good) == 1


def test_logs_are_chained_and_can_partly_succeed(live):
    event = otlp.log("private words", trace_id=b"t" * 16, span_id=b"logevent")
    body = body_of(event, otlp.log(attributes={str(n): n for n in range(10_001)}))
    partial = ExportLogsServiceResponse.FromString(call(live.grpc_address, body, LOGS)).partial_success
    assert partial.rejected_log_records == 1 and "limits.attributes_per_item" in partial.error_message
    assert times_stored(live, event) == 1


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"\x0a\x05ab", PROTOBUF, 400, "not an OTLP export request"),
        (b'{"resourceSpans": [', JSON, 400, "not valid JSON"),
        (b'{"resourceSpans": 5}', JSON, 400, "`resourceSpans` must be an array"),
        (b'{"resourceLogs": []}', JSON, 400, "send it to /v1/logs"),
        (b"[" * 100_000, JSON, 400, "nested too deeply"),
        (gzip.compress(b"{}")[:-6], JSON | {"Content-Encoding": "gzip"}, 400, "not valid gzip"),
        (zstandard.compress(b"{}" * 99)[:-2], PROTOBUF | {"Content-Encoding": "zstd"}, 400, "not valid zstd"),
        (b"\x09\x00", PROTOBUF | {"Content-Encoding": "snappy"}, 400, "not valid snappy"),
        (bytes(cramjam.lz4.compress(b"{}"))[:-6], JSON | {"Content-Encoding": "lz4"}, 400, "not valid lz4"),
        (b"{}", JSON | {"Content-Encoding": "br"}, 415, "Content-Encoding"),
        (b"{}", {"Content-Type": "application/xml"}, 415, "Content-Type"),
        (b"", PROTOBUF | {"Authorization": "Bearer wrong"}, 401, "token"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_a_status_that_names_the_cause(live, body, headers, status, cause):
    answer = post(live, body, headers)
    in_protobuf = headers["Content-Type"] == PROTOBUF["Content-Type"]
    assert answer.status_code == status
    assert cause in (Status.FromString(answer.content).message if in_protobuf else answer.json()["message"])


def test_grpc_refusals(live):
    assert refused_call(live.grpc_address, b"\x0a\x05ab").code() == grpc.StatusCode.INVALID_ARGUMENT
    wrong = [("authorization", "Bearer wrong")]
    assert refused_call(live.grpc_address, b"", metadata=wrong).code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_ten_megabyte_grpc_request(live):
    item = span(attributes={"gen_ai.prompt": "x" * (10 << 20)})
    assert call(live.grpc_address, body_of(item)) == b"" and times_stored(live, item) == 1


def test_the_specifications_examples_and_one_warning_for_metrics(live):
    before = len(records_in(live.data))
    names = {"trace": "traces", "logs": "logs", "events": "logs"}
    for name, signal in [*names.items(), ("metrics", "metrics"), ("metrics", "metrics")]:
        assert post(live, shared_data(f"vectors/otlp/{name}.json").read_bytes(), JSON, signal).json() == {}
    added = records_in(live.data)[before:]
    assert len(added) == 3 and added[0].trace_id.hex() == "5b8efff798038103d269b633813fc60c"
    assert live.output.count("metrics are acknowledged") == 1
    counted = http_client.get(f"{live.url}/metrics", headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}).text
    assert "flight_recorder_metric_points_dropped_total 8.0" in counted


def test_requests_past_a_size_limit_are_refused_for_good(limited):
    before = records_in(limited.data)
    large, many = body_of(span(attributes={"text": "x" * 30_000})), body_of(*(span() for _ in range(6)))
    for body, encoding in (
        (large, ""),
        (iter([large]), ""),
        (gzip.compress(large), "gzip"),
        (zstandard.compress(large), "zstd"),
        (bytes(cramjam.snappy.compress_raw(large)), "snappy"),
        (bytes(cramjam.snappy.compress(large)), "x-snappy-framed"),
        (bytes(cramjam.lz4.compress(large)), "lz4"),
        (many, ""),
    ):
        answer = post(limited, body, PROTOBUF | {"Content-Encoding": encoding})
        assert answer.status_code == 413 and "limits." in Status.FromString(answer.content).message
    for body, compression in ((large, None), (large, grpc.Compression.Gzip), (many, None)):
        assert (
            refused_call(limited.grpc_address, body, compression=compression).code()
            == grpc.StatusCode.RESOURCE_EXHAUSTED
        )
    assert records_in(limited.data) == before


def stalled_upload(server, sent):
    connection = http.client.HTTPConnection(server.http_address, timeout=60)
    connection.putrequest("POST", "/v1/traces")
    for header in (*PROTOBUF.items(), ("Content-Length", "20000")):
        connection.putheader(*header)
    connection.endheaders(b"x" * sent)
    return closing(connection)


def retry_delay(refusal):
    status, retry = (
        Status.FromString(dict(refusal.trailing_metadata())["grpc-status-details-bin"]),
        RetryInfo(),
    )
    assert refusal.code() == grpc.StatusCode.UNAVAILABLE and status.details[0].Unpack(retry)
    return retry.retry_delay.seconds


def test_overload_is_retryable_and_spares_facts(limited):
    def overloaded():
        answer = post(limited, b"")
        return answer if answer.status_code == 503 else None

    with ExitStack() as uploads:
        # An upload that loses its place to a probe is refused, so more are started until the lane is full.
        answer = wait_for(lambda: uploads.enter_context(stalled_upload(limited, 1)) and overloaded())
        assert answer.headers["Retry-After"] == "1" and b"limits.concurrent_requests" in answer.content
        assert retry_delay(refused_call(limited.grpc_address, b"")) == 1
        facts = FactBatch(facts=[{"record": {"kind": KIND_INTENT, "fact_id": {"stream": b"s" * 16}}}])
        receipts = http_client.post(
            f"{limited.url}/api/v1/facts", content=facts.SerializeToString(), headers=PROTOBUF
        )
        assert len(FactReceipts.FromString(receipts.content).receipts) == 1
    wait_for(lambda: not overloaded(), "the places to be given back")


def test_bytes_in_flight_are_bounded(limited):
    padded = b"{}".ljust(15_000)

    def refused_beside_an_upload():
        # An upload that arrives just after the probe is the one refused, so each try has its own.
        with stalled_upload(limited, 19_000):
            return any("limits.bytes_in_flight" in post(limited, padded, JSON).text for _ in range(5))

    wait_for(refused_beside_an_upload)
    wait_for(lambda: post(limited, padded, JSON).status_code == 200, "the bytes to be given back")


def test_a_sender_that_stalls_loses_its_place(data):
    with Server(data, config="[limits]\nread_seconds = 0.2") as server:
        with stalled_upload(server, 1) as connection:
            answer = connection.getresponse()
            assert answer.status == 503 and b"limits.read_seconds" in answer.read()
        never = threading.Event()
        with grpc.insecure_channel(server.grpc_address) as channel, pytest.raises(grpc.RpcError) as refusal:
            channel.stream_unary(TRACES)(iter(never.wait, True), timeout=60)
        never.set()
        assert refusal.value.code() == grpc.StatusCode.CANCELLED


@pytest.mark.parametrize("fault", [Unavailable("The disk is full."), RuntimeError("a bug")])
def test_a_storage_fault_is_retryable_and_the_retry_is_recorded(data, fault):
    body = body_of(span())
    with (
        open_recorder(load_config(data=data, grpc="127.0.0.1:0")) as recorder,
        serving_grpc(recorder.config, Intake(recorder), lambda *_: LOCAL_SENDER) as port,
    ):
        client = TestClient(
            build_app(recorder, Authenticator(recorder), Intake(recorder)), "http://127.0.0.1"
        )
        with mock.patch.object(recorder.store.records, "append", side_effect=fault):
            answer = client.post("/v1/traces", content=body, headers=PROTOBUF)
            assert (answer.status_code, answer.headers["Retry-After"]) == (503, "1")
            assert retry_delay(refused_call(f"127.0.0.1:{port}", body)) == 1
        assert call(f"127.0.0.1:{port}", body) == b"" and len(stored_in(recorder.store)) == 1


def test_a_grpc_port_is_never_shared(live, recorder):
    config = msgspec.structs.replace(recorder.config, grpc=live.grpc_address)
    with (
        pytest.raises(OSError, match="port is in use"),
        serving_grpc(config, Intake(recorder), lambda *_: LOCAL_SENDER),
    ):
        pass


@pytest.mark.parametrize("mutual", [False, True])
def test_tls(data, tmp_path, mutual):
    authority, own, sender = make_identities(tmp_path, "recorder", "sender")
    config = f'[tls]\ncert = "{own.cert}"\nkey = "{own.key}"\n' + f'client_ca = "{authority}"' * mutual

    def send(server, identity):
        context = ssl.create_default_context(cafile=authority)
        if identity:
            context.load_cert_chain(*identity)
        files = (authority, identity.key, identity.cert) if identity else (authority,)
        with ExitStack() as stack:
            stack.enter_context(pytest.raises(httpx.TransportError)) if mutual and not identity else None
            httpx.post(f"{server.url}/v1/traces", content=body_of(span()), headers=PROTOBUF, verify=context)
        credentials = grpc.ssl_channel_credentials(*(file.read_bytes() for file in files))
        (refused_call if mutual and not identity else call)(
            server.grpc_address, body_of(span()), credentials=credentials
        )

    with Server(data, config=config) as server:
        send(server, None)
        send(server, sender)
        assert refused_call(server.grpc_address, body_of(span())).code() == grpc.StatusCode.UNAVAILABLE
    assert len(records_in(data)) == (2 if mutual else 4)
