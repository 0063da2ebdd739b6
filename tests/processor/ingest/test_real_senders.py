import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from flight_recorder_proto.record_pb2 import KIND_LOG
from tests.support.cli import cli
from tests.support.environment import (
    BIN,
    clean_environment,
    free_port,
    require_program,
    require_tool,
    wait_for,
)
from tests.support.otlp import PROTOBUF, plain, records_in, request, tool_span

SENDERS = Path(__file__).parent / "senders"


def reads_of(server, path):
    return [record for record in records_in(server.data) if [read.path for read in record.reads] == [path]]


def run(*command, **variables):
    done = subprocess.run(command, env=clean_environment(**variables), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@contextmanager
def listening(port, *command):
    def is_up():
        assert process.poll() is None, f"{command[0]} exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=clean_environment()) as process:
        try:
            wait_for(is_up)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_the_python_sdk_exports_every_signal_without_complaint(live, protocol):
    run(
        *(BIN / "opentelemetry-instrument", sys.executable, SENDERS / "python_sdk.py", f"python/{protocol}"),
        OTEL_EXPORTER_OTLP_PROTOCOL=protocol,
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://{live.grpc_address}" if protocol == "grpc" else live.url,
        OTEL_EXPORTER_OTLP_TIMEOUT=60,
        OTEL_PYTHON_DISABLED_INSTRUMENTATIONS="flight_recorder",
    )
    [call] = reads_of(live, f"python/{protocol}")
    [event] = [r for r in records_in(live.data) if r.kind == KIND_LOG and r.trace_id == call.trace_id]
    assert b"private words" not in event.otlp.log and "metrics are acknowledged" in live.output


def test_our_facts_and_another_instrumentors_spans_count_a_call_once(live, tmp_path):
    (tmp_path / "plan.md").write_text("plan")
    command = [BIN / "opentelemetry-instrument", sys.executable, SENDERS / "instrumented_twice.py"]
    environment = live.agent_environment(OTEL_EXPORTER_OTLP_TIMEOUT=60)
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    run_id = done.stdout.strip()
    theirs = [record for record in records_in(live.data) if record.dialect.name == "openinference"]
    assert len(theirs) == 6

    manifest = cli("manifest", run_id, "--data", live.data, "--json").json
    [entry] = manifest["entries"]
    assert manifest["complete"] and entry["path"].endswith("plan.md")
    assert (entry["origin"], entry["count"]) == ("observed", 2)
    runs = cli("runs", "--data", live.data, "--json").json["runs"]
    assert [listed["writes"] for listed in runs if listed["run"] == run_id] == [2]
    blind_spots = cli("audit", "--data", live.data, "--json").json["blind_spots"]
    assert [(spot["query"], spot["count"]) for spot in blind_spots] == [("rollback", 2)]


def test_the_js_exporters(live):
    modules = require_tool("otel-js/node_modules")
    run(
        require_program("node"),
        SENDERS / "js_exporters.cjs",
        live.url,
        f"http://{live.grpc_address}",
        NODE_PATH=modules,
    )
    for protocol in ("http", "proto", "grpc"):
        [call] = reads_of(live, f"js/{protocol}.md")
        assert plain(Span.FromString(call.otlp.span).attributes)["gen_ai.usage.input_tokens"] == 7


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_the_go_exporter(live, protocol):
    port = free_port()
    flags = [
        f"--entrypoints.traefik.address=127.0.0.1:{port}",
        "--ping=true",
        "--global.checknewversion=false",
    ]
    flags += ["--tracing.addinternals=true", f"--tracing.servicename=go-{protocol}"]
    if protocol == "grpc":
        flags += [f"--tracing.otlp.grpc.endpoint={live.grpc_address}", "--tracing.otlp.grpc.insecure=true"]
    else:
        flags += [f"--tracing.otlp.http.endpoint={live.url}/v1/traces"]

    def pinged():
        client.get("/ping?who=private")
        return [r for r in records_in(live.data) if r.provenance.service == f"go-{protocol}"]

    with (
        listening(port, "env", "OTEL_BSP_SCHEDULE_DELAY=50", require_program("traefik"), *flags) as url,
        httpx.Client(base_url=url) as client,
    ):
        records = wait_for(pinged, "Traefik's spans")
    kept = [plain(Span.FromString(record.otlp.span).attributes) for record in records]
    assert any(attributes.get("url.query") == "who=REDACTED" for attributes in kept)


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_a_collector_in_front(live, protocol):
    port = free_port()
    flags = ["--otlp-grpc-endpoint", f"127.0.0.1:{free_port()}", "--otlp-http-endpoint", f"127.0.0.1:{port}"]
    flags += ["--otlp-exporter-protocol", protocol, "--otlp-exporter-endpoint"]
    flags += [f"http://{live.grpc_address}" if protocol == "grpc" else live.url]
    body = request(tool_span("read_file", {"path": f"rotel/{protocol}"})).SerializeToString()
    with listening(port, require_program("rotel-agent"), "start", *flags) as url:
        httpx.post(f"{url}/v1/traces", content=body, headers=PROTOBUF).raise_for_status()
        [call] = wait_for(lambda: reads_of(live, f"rotel/{protocol}"), "the collector to pass it on")
    httpx.post(f"{live.url}/v1/traces", content=body, headers=PROTOBUF).raise_for_status()
    assert reads_of(live, f"rotel/{protocol}") == [call]
