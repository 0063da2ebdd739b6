"""A connection that nothing accounts for is a gap, and no other connection is."""

import asyncio
import http.client
import json
import logging.handlers
import select
import socket
import ssl
import subprocess
import threading
import urllib.request
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import ThreadingHTTPServer
from urllib.parse import urlsplit

import aiohttp
import httpx
import httpx2
import psycopg
import pytest
import requests
import uvloop
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import flight_recorder as fr
from flight_recorder.testing import capture
from tests.instrumentation.agent.conftest import PROGRAMS
from tests.support.certificates import make_identities
from tests.support.environment import free_port
from tests.support.frameworks import python_command
from tests.support.scripted_model import Loopback, QuietHandler


class Site(QuietHandler):
    """A web site, a model, a collector and a proxy."""

    def do_GET(self):
        self.send_response(302 if self.path.endswith("/moved") else 200)
        self.send_header("Location", "/page")
        self.send_header("Content-Length", "4")
        self.end_headers()
        self.wfile.write(b"page")

    def do_POST(self):
        self.body()
        self.answer(b"", "text/plain")

    def do_CONNECT(self):
        with socket.create_connection(address_of(f"//{self.path}")) as far, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)


def address_of(url):
    return "127.0.0.1", urlsplit(url).port


@pytest.fixture(scope="module")
def plain():
    with closing(Loopback(Site)) as server:
        yield server.url


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """Its URL, and the certificate that vouches for it."""
    authority, identity = make_identities(tmp_path_factory.mktemp("tls"), "site")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*identity)
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}", str(authority)
        server.shutdown()


@pytest.fixture(autouse=True)
def no_ambient_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def gaps(recording):
    return [(fact.record.run, gap.detail) for fact in recording.facts for gap in fact.record.gaps]


def with_socket(address):
    socket.create_connection(address).close()


def with_connect_ex(address):
    with socket.socket() as connection:
        connection.connect_ex(address)


async def with_streams(address):
    _, writer = await asyncio.open_connection(*address)
    writer.close()
    await writer.wait_closed()


def in_thread(address):
    thread = threading.Thread(target=with_socket, args=(address,))
    thread.start()
    thread.join()


@pytest.mark.parametrize(
    "connect",
    [
        with_socket,
        with_connect_ex,
        in_thread,
        lambda address: asyncio.run(with_streams(address)),
        lambda address: uvloop.run(with_streams(address)),
    ],
)
def test_a_tools_own_connection_is_a_gap(recording, plain, connect):
    with fr.run() as run:
        connect(address_of(plain))
        assert gaps(recording) == []
        fr.tool(connect, name="get_order")(address_of(plain))
    assert (gaps(recording), recording.gaps) == ([(run.id, "get_order")], {"unobserved"})


def test_a_request_in_flight_does_not_account_for_another_connection(recording, plain):
    @fr.tool
    async def get_both():
        async with httpx.AsyncClient(verify=False) as client:
            await asyncio.gather(client.get(plain), with_streams(address_of(plain)))

    @fr.tool
    async def get_in_turn():
        async with httpx.AsyncClient(verify=False) as client:
            await client.get(plain)
        await with_streams(address_of(plain))

    asyncio.run(get_both())
    asyncio.run(get_in_turn())
    assert {detail for _, detail in gaps(recording)} == {"get_both", "get_in_turn"}


def test_a_kept_connection_is_a_gap_in_later_runs_until_it_is_closed(recording, secure):
    url, authority = secure
    pool = []

    @fr.tool
    def get_cached():
        if not pool:
            connection = socket.create_connection(address_of(url))
            context = ssl.create_default_context(cafile=authority)
            pool.append(context.wrap_socket(connection, server_hostname="127.0.0.1"))

    for name in ("first", "second", "third"):
        with fr.run(id=name):
            get_cached()
        if name == "second":
            pool[0].close()
    assert {run for run, _ in gaps(recording)} == {"first", "second"}


def test_psycopg_is_a_gap_although_it_connected_before_the_call(recording, postgres):
    async def count_async():
        async with await psycopg.AsyncConnection.connect(postgres.url()) as connection:
            return await (await fr.tool(connection.execute, name="get_async")("select 2")).fetchone()

    with psycopg.connect(postgres.url()) as connection, fr.run():
        connection.execute("select 0")
        assert gaps(recording) == []
        assert fr.tool(connection.execute, name="get_sync")("select 1").fetchone() == (1,)
        assert asyncio.run(count_async()) == (2,)
    assert {detail for _, detail in gaps(recording)} == {"get_sync", "get_async"}


@pytest.mark.parametrize("reads", [["db://orders"], []])
def test_declared_reads_answer_for_a_tools_connections(work, plain, monkeypatch, reads):
    (work / "rules.toml").write_text(f"[tools.get_order]\nreads = {json.dumps(reads)}")
    monkeypatch.setenv("FLIGHT_RECORDER_CONFIG", "rules.toml")

    @fr.tool
    def get_order():
        with closing(http.client.HTTPConnection(*address_of(plain))) as connection:
            connection.request("GET", "/")
            return connection.getresponse().read()

    with capture() as recording:
        assert get_order() == b"page"
    assert (recording.read_paths, recording.gaps) == (set(reads), set())


def with_urllib(url, authority, proxy):
    opener = urllib.request.build_opener(
        urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authority)),
        urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy else {}),
    )
    with opener.open(url) as response:
        return response.read()


def with_requests(url, authority, proxy):
    return requests.get(url, verify=authority, proxies={"all": proxy} if proxy else {}).content


def with_httpx(module):
    def get(url, authority, proxy):
        context = ssl.create_default_context(cafile=authority)
        with module.stream("GET", url, verify=context, proxy=proxy, follow_redirects=True) as response:
            return response.read()

    return get


def with_async_httpx(module, run):
    async def get(url, authority, proxy):
        context = ssl.create_default_context(cafile=authority)
        async with module.AsyncClient(verify=context, proxy=proxy, follow_redirects=True) as client:
            return (await client.get(url)).content

    return lambda *arguments: run(get(*arguments))


def with_aiohttp(run):
    async def get(url, authority, proxy):
        context = ssl.create_default_context(cafile=authority)
        async with aiohttp.ClientSession() as session, session.get(url, ssl=context, proxy=proxy) as response:
            return await response.read()

    return lambda *arguments: run(get(*arguments))


CLIENTS = {
    "urllib": with_urllib,
    "requests": with_requests,
    "httpx": with_httpx(httpx),
    "httpx2": with_httpx(httpx2),
    "async httpx": with_async_httpx(httpx, asyncio.run),
    "async httpx2": with_async_httpx(httpx2, asyncio.run),
    "httpx on uvloop": with_async_httpx(httpx, uvloop.run),
    "aiohttp": with_aiohttp(asyncio.run),
    "aiohttp on uvloop": with_aiohttp(uvloop.run),
}


@contextmanager
def two_addresses(monkeypatch):
    """`localhost` gets a first address that refuses, so that a client must try the next."""
    resolve, refusing = socket.getaddrinfo, free_port()

    def getaddrinfo(host, port, *args, **kwargs):
        return [each for number in (refusing, port) for each in resolve("127.0.0.1", number, *args, **kwargs)]

    with monkeypatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", getaddrinfo)
        yield


@pytest.mark.parametrize("client", CLIENTS)
def test_an_observed_client_leaves_no_gap(recording, plain, secure, client, monkeypatch):
    get, (secure_url, authority) = fr.tool(CLIENTS[client], name="get_page"), secure
    for url in (plain, secure_url):
        for proxy in (None, plain):
            assert get(f"{url}/moved", authority, proxy) == b"page"
    with two_addresses(monkeypatch):
        assert get(plain.replace("127.0.0.1", "localhost"), authority, None) == b"page"
    with pytest.raises((OSError, httpx.ConnectError, httpx2.ConnectError)):
        get(f"http://127.0.0.1:{free_port()}", authority, None)
    assert recording.read_paths >= {f"{plain}/page", f"{secure_url}/page"}
    assert gaps(recording) == []


def test_models_exporters_log_handlers_and_event_loops_leave_no_gap(recording, plain):
    chat, request = f"{plain}/v1/chat/completions", {"model": "m", "messages": []}
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{plain}/v1/traces")))

    async def ask():
        async with httpx.AsyncClient(verify=False) as client, aiohttp.ClientSession() as session:
            await client.post(chat, json=request)
            (await session.post(chat, json=request)).release()
        await asyncio.to_thread(requests.post, chat, json=request)

    @fr.tool
    def summarise():
        asyncio.run(ask())
        provider.get_tracer("test").start_span("step").end()
        handler.handle(logging.makeLogRecord({"msg": "hello"}))
        with socket.socket(type=socket.SOCK_DGRAM) as metrics:
            metrics.connect(collector.getsockname())
        with fr.intent("deploy"):
            fr.flush()

    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        collector = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        collector.bind(("127.0.0.1", 0))
        handler = stack.enter_context(closing(logging.handlers.SocketHandler(*listener.getsockname())))
        summarise()
        assert handler.sock is not None
    provider.shutdown()
    assert (recording.intents, recording.reads, gaps(recording)) == (["summarise", "deploy"], [], [])


def test_an_mcp_client_over_http_leaves_no_gap(work):
    command = python_command("main", PROGRAMS / "mcp_over_http.py", recorded=False)
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"answers": ["3", "3"], "gaps": [], "is_read": True}
