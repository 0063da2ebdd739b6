"""Floods, slow clients and compression bombs, against a server with a cap on its memory."""

import gzip
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import pytest
import zstandard

from tests.support.cli import cli
from tests.support.environment import wait_for
from tests.support.load import PROTOBUF, SOAK, WORKERS, agent_acts, post
from tests.support.server import Server
from tests.support.workload import Workload

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is capped and read through Linux")

MEGABYTE = 1 << 20
CONFIG = (
    f"[limits]\nconcurrent_requests = 8\nrequest_bytes = {16 * MEGABYTE}\nbytes_in_flight = {32 * MEGABYTE}\n"
)
# The cap counts the threads' untouched stacks too; what is resident is checked on its own.
CAP, MOST_RESIDENT = 1024 * MEGABYTE, 300 * MEGABYTE


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("overload") / "data", *WORKERS, config=CONFIG) as started:
        psutil.Process(started.process.pid).rlimit(psutil.RLIMIT_DATA, (CAP, CAP))
        yield started
        for process in (started.process, *started.workers()):
            status = Path(f"/proc/{process.pid}/status").read_text()
            assert int(status.partition("VmHWM:")[2].split()[0]) * 1024 < MOST_RESIDENT
    assert cli("verify", "--data", started.data).code == 0


def test_a_flood_is_refused_retryably_and_intents_get_through(server, tmp_path):
    body = Workload().batch(32).SerializeToString()

    def send(_):
        try:
            response = post(f"{server.url}/v1/traces", body)
        except httpx.TransportError:
            return "closed"
        return response.status_code, "Retry-After" in response.headers

    with ThreadPoolExecutor(32) as threads:
        answers = threads.map(send, range(3000 if SOAK else 120))
        assert agent_acts(server, tmp_path / "acted.txt")
        assert set(answers) - {"closed"} == {(200, False), (503, True)}


@pytest.mark.parametrize("path", ["/v1/traces", "/api/v1/facts"])
def test_clients_that_stall_do_not_keep_intents_out(server, tmp_path, path):
    host, port = server.http_address.split(":")
    head = f"POST {path} HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/x-protobuf\r\n"
    with ExitStack() as connections:
        for number in range(200):
            stalled = connections.enter_context(socket.create_connection((host, int(port))))
            stalled.sendall((head + "Content-Length: 1000\r\n\r\nabc" if number % 2 else head).encode())

        assert agent_acts(server, tmp_path / "acted.txt", timeout=10)
    wait_for(lambda: post(f"{server.url}/v1/traces", b"").status_code == 200, "the places to be freed")


@pytest.mark.parametrize("path", ["/v1/traces", "/api/v1/facts"])
def test_a_compression_bomb_is_refused_for_good(server, path):
    compressor = zstandard.ZstdCompressor().compressobj()
    bombs = {
        "gzip": gzip.compress(bytes(4 * MEGABYTE)) * 1024,
        "zstd": b"".join(compressor.compress(bytes(4 * MEGABYTE)) for _ in range(512)) + compressor.flush(),
    }

    def send(encoding):
        headers = PROTOBUF | {"Content-Encoding": encoding}
        return httpx.post(
            server.url + path, content=bombs[encoding], headers=headers, timeout=60, verify=False
        )

    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(send, list(bombs) * (100 if SOAK else 4)))

    assert {answer.status_code for answer in answers} == {413}
    assert all(b"request_bytes" in answer.content for answer in answers)


def test_a_connection_whose_headers_never_end_is_closed(data):
    with Server(data, config="[limits]\nread_seconds = 0.1") as impatient:
        host, port = impatient.http_address.split(":")
        with socket.create_connection((host, int(port)), timeout=60) as stalled:
            stalled.sendall(b"POST /v1/traces HTTP/1.1\r\n")

            assert stalled.recv(1) == b""
