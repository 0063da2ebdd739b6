"""The official Collector in front of the recorder, with the configurations in deploy/."""

import json
import re
import ssl
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
import yaml

from tests.support import otlp, plain_http
from tests.support.certificates import make_identities
from tests.support.cli import cli
from tests.support.collector import collector, search
from tests.support.environment import ROOT, clean_environment, wait_for
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer, create_token

DEPLOY = ROOT / "deploy"
SHIPPED = DEPLOY / "collector/flight-recorder.yaml"
EXPORTER = "otlp_http/flight_recorder"
QUICK_RETRIES = {"retry_on_failure": {"initial_interval": "50ms", "max_interval": "200ms"}}
COMPRESSIONS = {
    "otlp_http": ("none", "gzip", "zstd", "zlib", "deflate", "snappy", "x-snappy-framed", "lz4"),
    "otlp_grpc": ("none", "gzip"),
}


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """A recorder that wants TLS, a client certificate and a token."""
    folder = tmp_path_factory.mktemp("secure")
    authority, own, client = make_identities(folder, "recorder", "collector")
    config = f"""
        access = {{ require_ingest_token = true, hosts = ["console.example.com"] }}
        tls = {{ cert = "{own.cert}", key = "{own.key}", client_ca = "{authority}" }}
    """
    with Server(folder / "data", config=config) as server:
        server.client_tls = {
            "ca_file": str(authority),
            "cert_file": str(client.cert),
            "key_file": str(client.key),
        }
        server.token = create_token(server.data, "collector", "ingest")
        yield server


def exporter_for(server, kind, **settings):
    """The shipped exporter's settings, as this kind of exporter, aimed at this recorder."""
    shipped = yaml.safe_load(SHIPPED.read_text())["exporters"][EXPORTER]
    shipped["retry_on_failure"] |= QUICK_RETRIES["retry_on_failure"]
    if kind == "otlp_grpc":
        return shipped | {"endpoint": server.grpc_address, "tls": server.client_tls} | settings
    # As in a container network, it asks for a name that `hosts` does not list.
    shipped["headers"]["Host"] = "flight-recorder:4318"
    return shipped | {"endpoint": server.url, "tls": getattr(server, "client_tls", {})} | settings


def shipped_collector(queue, token, exporters):
    overrides = {
        "extensions": {"file_storage/flight_recorder": {"directory": str(queue)}},
        "exporters": exporters,
        "service": {
            "pipelines": {
                f"{name}/flight_recorder": {"exporters": [*exporters]} for name in ("traces", "logs")
            }
        },
    }
    return collector(SHIPPED, overrides, FLIGHT_RECORDER_TOKEN=token)


def send(front, *items, service="tests"):
    signal = "traces" if hasattr(items[0], "name") else "logs"
    body = otlp.request(*items, resource={"service.name": service}).SerializeToString()
    plain_http.post(
        f"{front.urls['http']}/v1/{signal}", content=body, headers=otlp.PROTOBUF
    ).raise_for_status()
    return [item.span_id for item in items]


def stored(server):
    return Counter(record.span_id for record in otlp.records_in(server.data))


@contextmanager
def load(front, service="tests"):
    """Yields the ids of the spans that the Collector has acknowledged so far."""
    sent, stopping = [], threading.Event()

    def keep_sending():
        while not stopping.wait(0.05):
            trace_id = otlp.span().trace_id
            sent.extend(send(front, *(otlp.span(trace_id=trace_id) for _ in range(20)), service=service))

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(keep_sending)
        try:
            yield sent
        finally:
            stopping.set()
    sending.result()


def wait_for_more(front, metric):
    before = front.count(metric)
    wait_for(lambda: front.count(metric) >= before + 60, f"more {metric}")


def test_every_compression_arrives_with_tls_and_a_token(secure, tmp_path):
    exporters = {
        f"{kind}/{name}": exporter_for(secure, kind, compression=name)
        for kind, names in COMPRESSIONS.items()
        for name in names
    }
    exporters["otlp_http/json"] = exporter_for(secure, "otlp_http", encoding="json")
    context = ssl.create_default_context(cafile=secure.client_tls["ca_file"])
    context.load_cert_chain(secure.client_tls["cert_file"], secure.client_tls["key_file"])
    # Several of snappy's frames.
    span, event = otlp.span(attributes={"gen_ai.prompt": "words " * 50_000}), otlp.log("text")
    with shipped_collector(tmp_path, secure.token, exporters) as front:
        send(front, span), send(front, event)
        for metric in ("exporter_sent_spans", "exporter_sent_log_records"):
            wait_for(lambda metric=metric: front.count(metric) == len(exporters), metric)
        assert re.findall(r".*\t(?:warn|error)\t.*", front.log.read_text()) == []
    metrics = httpx.get(f"{secure.url}/metrics", headers=bearer(ADMIN_TOKEN), verify=context, trust_env=False)
    assert f'duplicates_total{{signal="traces"}} {len(exporters) - 1}.0' in metrics.text
    assert stored(secure)[span.span_id] == 1


@pytest.mark.parametrize("compression", ["zstd", "snappy"])
def test_grpc_refuses_other_compressions_and_names_the_cause(secure, tmp_path, compression):
    exporters = {"otlp_grpc": exporter_for(secure, "otlp_grpc", compression=compression)}
    with shipped_collector(tmp_path, secure.token, exporters) as front:
        [span_id] = send(front, otlp.span())
        wait_for(lambda: "Dropping data" in front.log.read_text(), "the refusal")
        assert "grpc-encoding" in front.log.read_text().partition("Dropping data")[2]
    assert span_id not in stored(secure)


def test_the_probes_pass_under_tls_and_fail_with_no_recorder(secure, tmp_path):
    commands = {("sh", "-c", re.search("HEALTHCHECK .* CMD (.*)", (DEPLOY / "Dockerfile").read_text())[1])}
    for file in DEPLOY.glob("kubernetes/recorder*.yaml"):
        [workload] = [each for each in yaml.safe_load_all(file.read_text()) if each["kind"] == "StatefulSet"]
        [container] = workload["spec"]["template"]["spec"]["containers"]
        commands.add(tuple(container["readinessProbe"]["exec"]["command"]))
        assert "tcpSocket" in container["livenessProbe"].keys() & container["startupProbe"].keys()
    for command in commands:
        for data, passes in ((secure.data, True), (tmp_path, False)):
            done = subprocess.run(
                command, env=clean_environment(FLIGHT_RECORDER_DATA=data), capture_output=True
            )
            assert (done.returncode == 0) == passes, done.stderr


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_a_recorder_killed_under_load_loses_and_doubles_nothing(secure, jaeger, tmp_path, transport):
    (urls, query), service = jaeger, f"killed-{transport}"
    token = create_token(data := tmp_path / "data", "collector", "ingest")
    config = (secure.data / "config.toml").read_text()
    with Server(data, "--forward", urls[transport], config=config) as server:
        server.client_tls = secure.client_tls
        exporters = {f"otlp_{transport}": exporter_for(server, f"otlp_{transport}")}
        with shipped_collector(tmp_path / "queue", token, exporters) as front:
            with load(front, service) as sent:
                for _ in range(2):
                    wait_for_more(front, "exporter_sent_spans")
                    server.kill()
                    wait_for_more(front, "receiver_accepted_spans")
                    server.start()
            wait_for(lambda: front.count("exporter_sent_spans") == len(sent), "the queue to empty")

        def in_jaeger():
            ids = [
                bytes.fromhex(span.id) for spans in search(query, service=service).values() for span in spans
            ]
            return len(ids) >= len(sent) and ids

        assert Counter(wait_for(in_jaeger, "every span")) == stored(server) == Counter(sent)
    assert cli("verify", "--data", data).code == 0


@pytest.mark.parametrize(("role", "status"), [("ingest", "401"), ("read", "403")])
def test_the_collector_drops_what_is_refused_for_its_token(secure, tmp_path, role, status):
    """That is why the manual has a procedure for rotating one."""
    token = create_token(secure.data, f"refused-{role}", role)
    if role == "ingest":
        cli("token", "revoke", "refused-ingest", "--data", secure.data)
    exporters = {EXPORTER: exporter_for(secure, "otlp_http")}
    with shipped_collector(tmp_path, token, exporters) as front:
        [dropped] = send(front, otlp.span())
        wait_for(lambda: front.count("exporter_send_failed_spans"), "the refusal")
        wait_for(lambda: not front.count("exporter_queue_size"), "the queue to empty")
        assert re.search(f"Dropping data.*{status}", front.log.read_text())
    assert dropped not in stored(secure)


def test_a_token_in_the_environment_is_rotated_with_a_full_queue(secure, tmp_path):
    old, new = (create_token(secure.data, name, "ingest") for name in ("collector-1", "collector-2"))
    with shipped_collector(tmp_path, old, {EXPORTER: exporter_for(secure, "otlp_http")}) as front:
        secure.stop()
        queued = [span_id for _ in range(30) for span_id in send(front, otlp.span())]
        front.process.terminate()
        front.process.wait()
    secure.start()
    assert cli("token", "revoke", "collector-1", "--data", secure.data).code == 0
    with shipped_collector(tmp_path, new, {EXPORTER: exporter_for(secure, "otlp_http")}):
        wait_for(lambda: stored(secure) >= Counter(queued), "the queued spans")


def test_a_token_in_a_file_is_rotated_under_load_with_no_restart(secure, tmp_path):
    (file := tmp_path / "ingest").write_text(create_token(secure.data, "compose-1", "ingest"))
    overrides = {
        "extensions": {
            "file_storage": {"directory": str(tmp_path)},
            "bearertokenauth": {"filename": str(file)},
        },
        "exporters": {EXPORTER: {"endpoint": secure.url, "tls": secure.client_tls}},
    }

    def latest_token():
        lines = cli("export", "--kind", "span", "--since", "1m", "--data", secure.data).stdout.splitlines()
        return [line["source"]["token"] for line in map(json.loads, lines) if "source" in line][-1]

    with collector(DEPLOY / "compose/collector.yaml", overrides) as front:
        with load(front) as sent:
            wait_for_more(front, "exporter_sent_spans")
            (tmp_path / "next").write_text(create_token(secure.data, "compose-2", "ingest") + "\n")
            (tmp_path / "next").replace(file)
            wait_for(lambda: latest_token() == "compose-2", "the new token to be used")
            assert cli("token", "revoke", "compose-1", "--data", secure.data).code == 0
            wait_for_more(front, "exporter_sent_spans")
        wait_for(lambda: front.count("exporter_sent_spans") == len(sent), "the queue to empty")
    assert stored(secure) >= Counter(sent)
